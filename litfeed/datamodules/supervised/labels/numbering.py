"""Mapping the labels stored for one source to class numbers."""

import difflib
from dataclasses import dataclass

import numpy as np

from litfeed.datamodules.supervised.labels.cleaning import is_number, may_mean_no_label, no_label_values, spelling_key
from litfeed.datamodules.supervised.labels.reading import FLAG_NAMES
from litfeed.datamodules.supervised.labels.stored import KEYS, LABEL_WEIGHTS, VALUE, declared_in, names_in
from litfeed.datamodules.supervised.labels.vocabulary import MULTI_LABEL, Labels
from litfeed.errors import DataError, excerpt
from litfeed.kinds import IGNORE
from litfeed.layouts.missing import DASH, GAP_WORDS, NO_LABEL_NUMBERS
from litfeed.ragged import Array
from litfeed.store import Store


@dataclass(frozen=True)
class Numbering:
    """A lookup table from the stored hash of a label's name to its class number."""

    keys: Array
    """The hashes, ascending."""
    numbers: Array
    """Each key's class number, or `IGNORE` if it means "no label"."""
    guesses: list[str]
    """What was assumed about the labels, for the log."""
    two_flags: bool = False
    """Whether a row such as [1, 0] holds a flag for each of two classes, and not the numbers of its classes."""

    def lookup(self, keys: Array) -> Array:
        """Return the class number of each key."""
        return self.numbers[self.keys.searchsorted(keys)]


def number_classes(labels: Labels, store: Store, examples: Array) -> Numbering:
    """Give a class number to each label of these examples. A label that matches no class is a `DataError`."""
    exact = {name: number for number, name in enumerate(labels.names)}
    by_position = labels.numbers_are_indices and not any(name.isdecimal() for name in exact)
    if by_position:
        exact |= {str(number): number for number in range(len(labels.names))}
    by_spelling = {spelling_key(name): number for number, name in enumerate(labels.names)}
    if len(by_spelling) < len(labels.names):  # two classes differ only in spelling, so names must match exactly
        by_spelling = {}
    found = names_in(store, examples)
    two_flags = labels.problem_type == MULTI_LABEL and len(labels.names) == 2 and _holds_two_flags(store)
    by_name = {}
    guesses = []
    # In the order of the examples, so that an error names the first bad row.
    for name, example in sorted(found.values(), key=lambda pair: pair[1]):
        number = exact.get(name, by_spelling.get(spelling_key(name)))
        if two_flags and name in FLAG_NAMES:
            number = FLAG_NAMES[name]
        elif number is None:
            if not _means_no_label(name, labels, by_position):
                raise _unknown_label_error(store.place(store.rows[example]), name, labels.names)
            if by_position and name == "-1":
                _refuse_shifted_positions(labels, store)
            if labels.problem_type == MULTI_LABEL and "0" in declared_in(store):
                place = store.place(store.rows[example])
                raise DataError(f"{place}: the label has {name} among its flags; expected a number from 0 to 1.")
            number = IGNORE
            guesses.append(f'the label {excerpt(name)} is taken for "no label"')
        elif name not in exact:
            guesses.append(f"the label {excerpt(name)} is taken for {excerpt(labels.names[number])}")
        elif may_mean_no_label(name) and not labels.numbers_are_indices:
            guesses.append(f"the label {excerpt(name)} is taken for a class")
        by_name[name] = number
    in_key_order = np.array([by_name[name] for name, _ in found.values()], np.int64)
    if two_flags:
        guesses.append("each label is taken for a flag for each of two classes")
    return Numbering(np.array(list(found), np.uint64), in_key_order, guesses, two_flags)


def unlabelled_scores(labels: Labels, store: Store) -> tuple[Array, list[str]]:
    """For regression, return a mask of the examples whose value means "no label", and the markers that were found."""
    values = store.examples.numbers(VALUE)
    may_be_marker = np.isin(values, [float(number) for number in NO_LABEL_NUMBERS])
    scores = values[np.isfinite(values) & ~may_be_marker]
    suspects = names_in(store, np.flatnonzero(may_be_marker | np.isnan(values)))
    key_by_name = {name: key for key, (name, _) in suspects.items()}
    # The lowest and the highest score stand in for all the real values of the column.
    bounds = [str(scores.min()), str(scores.max())] if len(scores) else []
    markers = no_label_values([*filter(may_mean_no_label, key_by_name), *bounds])
    if labels.is_signed and len(scores):
        markers -= set(NO_LABEL_NUMBERS)
    keys = store.examples.ragged(KEYS)
    is_marker = np.isin(keys.values, np.array([key_by_name[name] for name in markers], np.uint64))
    return keys.with_values(is_marker).reduce(np.add) > 0, sorted(markers)


def _means_no_label(name: str, labels: Labels, by_position: bool) -> bool:
    if name in (*NO_LABEL_NUMBERS, DASH) or name.lower() in GAP_WORDS:
        return True
    # Among names, a word such as "none" may be a class that training lacks, unless the user has listed the classes.
    is_numeric = all(is_number(known) or known in FLAG_NAMES for known in labels.names)
    return may_mean_no_label(name) and (is_numeric or by_position)


def _holds_two_flags(store: Store) -> bool:
    """Return whether every label, soft ones aside, is a list of exactly two flags."""
    keys = store.examples.ragged(KEYS)
    hard = np.flatnonzero((keys.lengths > 0) & (store.examples.ragged(LABEL_WEIGHTS).lengths == 0))
    if not len(hard) or (keys.lengths[hard] != 2).any():
        return False
    return all(name in FLAG_NAMES for name, _ in names_in(store, hard).values())


def _refuse_shifted_positions(labels: Labels, store: Store) -> None:
    """Raise if -1 is probably a class and not "no label": there are as many names as numbers, such as -1, 0 and 1."""
    numbers = [name for name, _ in names_in(store).values() if is_number(name)]
    if len(numbers) == len(labels.names) and "-100" not in numbers:
        raise DataError(
            f"{store.source}: the labels are {', '.join(sorted(numbers, key=float))}, and label_names counts "
            "from 0, so -1 has no name. Map the numbers to the names with `transform`, or drop the rows of -1 with it."
        )


def _unknown_label_error(place: str, name: str, names: list[str]) -> DataError:
    close = "".join(f" Did you mean {excerpt(match)}?" for match in difflib.get_close_matches(name, names, 1))
    return DataError(
        f"{place}: the label {excerpt(name)} is not among the {len(names)} classes of training, {excerpt(names)}."
        f"{close} Fix the row, map or drop it with `transform`, or list every class in label_names."
    )

"""The number of each label that one source holds."""

import difflib
from dataclasses import dataclass

import numpy as np

from litfeed.datamodules.supervised.labels.plausible import is_number, may_mean_no_label, no_label_values, spelling_key
from litfeed.datamodules.supervised.labels.reading import FLAG_NAMES
from litfeed.datamodules.supervised.labels.stored import KEYS, VALUE, declared_in, names_in
from litfeed.datamodules.supervised.labels.vocabulary import MULTI_LABEL, Labels
from litfeed.errors import DataError, excerpt
from litfeed.examples import IGNORE, LABEL_WEIGHTS
from litfeed.layouts.missing import DASH, GAP_WORDS, NO_LABEL_NUMBERS
from litfeed.ragged import Array
from litfeed.store import Store


@dataclass(frozen=True)
class Numbering:
    keys: Array
    """Ascending."""
    numbers: Array
    """Each key's class; `IGNORE` for one that means "no label"."""
    guesses: list[str]
    two_flags: bool = False
    """Whether a row such as [1, 0] holds a flag for each of two classes, and not the numbers of its classes."""

    def of(self, keys: Array) -> Array:
        return self.numbers[self.keys.searchsorted(keys)]


def number_classes(labels: Labels, store: Store, examples: Array) -> Numbering:
    exact = {name: number for number, name in enumerate(labels.names)}
    by_position = labels.explain_numbers and not any(name.isdecimal() for name in exact)
    if by_position:
        exact |= {str(number): number for number in range(len(labels.names))}
    keys = list(map(spelling_key, labels.names))
    loose = {key: number for number, key in enumerate(keys)} if len(set(keys)) == len(keys) else {}
    found = names_in(store, examples)
    two_flags = labels.problem_type == MULTI_LABEL and len(labels.names) == 2 and _holds_two_flags(store)
    by_name, guesses = {}, []
    for name, example in sorted(found.values(), key=lambda pair: pair[1]):
        number = exact.get(name, loose.get(spelling_key(name)))
        if two_flags and name in FLAG_NAMES:
            number = FLAG_NAMES[name]
        elif number is None:
            if not _means_no_label(name, labels, by_position):
                raise _unknown(store.place(store.rows[example]), name, labels.names)
            if by_position and name == "-1":
                _refuse_shifted_positions(labels, store)
            if labels.problem_type == MULTI_LABEL and "0" in declared_in(store):
                place = store.place(store.rows[example])
                raise DataError(f"{place}: the label has {name} among its flags; expected a number from 0 to 1.")
            number = IGNORE
            guesses.append(f'the label {excerpt(name)} is taken for "no label"')
        elif name not in exact:
            guesses.append(f"the label {excerpt(name)} is taken for {excerpt(labels.names[number])}")
        elif may_mean_no_label(name) and not labels.explain_numbers:
            guesses.append(f"the label {excerpt(name)} is taken for a class")
        by_name[name] = number
    in_key_order = np.array([by_name[name] for name, _ in found.values()], np.int64)
    guesses += ["each label is taken for a flag for each of two classes"] if two_flags else []
    return Numbering(np.array(list(found), np.uint64), in_key_order, guesses, two_flags)


def unlabelled_scores(labels: Labels, store: Store) -> tuple[Array, list[str]]:
    """For regression: per example, whether its value means "no label"; and those values."""
    values = store.examples.numbers(VALUE)
    marks = np.isin(values, [float(number) for number in NO_LABEL_NUMBERS])
    scores = values[np.isfinite(values) & ~marks]
    suspects = {name: key for key, (name, _) in names_in(store, np.flatnonzero(marks | np.isnan(values))).items()}
    bounds = [str(scores.min()), str(scores.max())] if len(scores) else []
    gaps = no_label_values([*filter(may_mean_no_label, suspects), *bounds])
    gaps -= set(NO_LABEL_NUMBERS) if labels.is_signed and len(scores) else set()
    keys = store.examples.ragged(KEYS)
    is_gap = np.isin(keys.values, np.array([suspects[name] for name in gaps], np.uint64))
    return keys.with_values(is_gap).reduce(np.add) > 0, sorted(gaps)


def _means_no_label(name: str, labels: Labels, by_position: bool) -> bool:
    if name in (*NO_LABEL_NUMBERS, DASH) or name.lower() in GAP_WORDS:
        return True
    # Among names, a word such as "none" may be a class that training lacks, unless the user has listed the classes.
    is_numeric = all(is_number(known) or known in FLAG_NAMES for known in labels.names)
    return may_mean_no_label(name) and (is_numeric or by_position)


def _holds_two_flags(store: Store) -> bool:
    keys = store.examples.ragged(KEYS)
    hard = np.flatnonzero((keys.lengths > 0) & (store.examples.ragged(LABEL_WEIGHTS).lengths == 0))
    if not len(hard) or (keys.lengths[hard] != 2).any():
        return False
    return all(name in FLAG_NAMES for name, _ in names_in(store, hard).values())


def _refuse_shifted_positions(labels: Labels, store: Store) -> None:
    """With as many numbers as names, such as -1, 0 and 1 for three, the names may well be meant for those numbers."""
    held = [name for name, _ in names_in(store).values() if is_number(name)]
    if len(held) == len(labels.names) and "-100" not in held:
        raise DataError(
            f"{store.manifest.source}: the labels are {', '.join(sorted(held, key=float))}, and label_names counts "
            "from 0, so -1 has no name. Map the numbers to the names with `transform`, or drop the rows of -1 with it."
        )


def _unknown(place: str, name: str, names: list[str]) -> DataError:
    close = "".join(f" Did you mean {excerpt(match)}?" for match in difflib.get_close_matches(name, names, 1))
    return DataError(
        f"{place}: the label {excerpt(name)} is not among the {len(names)} classes of training, {excerpt(names)}."
        f"{close} Fix the row, map or drop it with `transform`, or list every class in label_names."
    )

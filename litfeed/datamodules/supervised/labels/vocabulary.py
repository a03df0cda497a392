"""Finding a task's classes, their order and its problem type."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from litfeed.datamodules.supervised.labels import cleaning
from litfeed.datamodules.supervised.labels.cleaning import spelling_key
from litfeed.datamodules.supervised.labels.reading import FLAG_NAMES, class_name
from litfeed.datamodules.supervised.labels.stored import IS_LIST, KEYS, VALUE, counts_in, declared_in, names_in
from litfeed.errors import DataError, excerpt
from litfeed.store import Store

# As `transformers` names them.
SINGLE_LABEL = "single_label_classification"
MULTI_LABEL = "multi_label_classification"
REGRESSION = "regression"

_TAG = re.compile(r"([BIESLU])[-_](.+)")
_DIGITS_AND_COMMAS = re.compile(r"-?\d+(,\d+)*")
# A quick test: a column with more distinct values than this among its first labels has real classes.
_LABELS_SAMPLED = 1000
_MAX_NO_LABEL_MARKERS = 8


@dataclass(frozen=True)
class Labels:
    """The classes of a task, and how its label column is to be read."""

    names: list[str]
    """The classes, in order. For regression, the one name of the value."""
    problem_type: str
    numbers_are_indices: bool = False
    """Whether a whole number in the data is an index into `names`. True if the user or the data gave their order."""
    is_signed: bool = False
    """For regression: whether training has negative values, so that -1 is a value and does not mean "no label"."""

    @classmethod
    def find(
        cls, stores: Sequence[Store], given: Sequence[Any] | None, problem_type: str | None, *, tags: bool = False
    ) -> "Labels":
        """Find the classes: those given, or else those that the data declares followed by its others, sorted.

        Args:
            stores: The prepared training sources.
            given: The user's `label_names`, if set.
            problem_type: The user's `problem_type`, if set.
            tags: Whether the labels are tags, one for each word.
        """
        kind = SINGLE_LABEL if tags else problem_type or guess_problem_type(stores)
        # Two or more given names mean classes, even if the labels look like scores.
        if kind == REGRESSION and (problem_type or len(given or ()) < 2):
            values = np.concatenate([[], *(store.examples.numbers(VALUE) for store in stores)])
            is_signed = bool(((values < 0) & (values != -1) & (values != -100)).any())
            return cls([str(given[0]) if given else "value"], kind, is_signed=is_signed)
        kind = SINGLE_LABEL if kind == REGRESSION else kind
        declared = [name for store in stores for name in declared_in(store)]
        if given is None:
            found = _undeclared_classes(stores, declared, type_is_given=problem_type is not None, tags=tags)
            names = list(dict.fromkeys(declared + sorted(found, key=tag_order if tags else class_order)))
        else:
            names = list(map(class_name, given))
            if len(set(names)) < len(names) or not all(names):
                raise DataError(f"label_names is {excerpt(given)}; expected each class once.")
        if len(names) < 2:
            raise DataError(f"The classes are {names}, and a classifier needs two. List them all in label_names.")
        return cls(names, kind, numbers_are_indices=bool(given or declared))


def _undeclared_classes(stores: Sequence[Store], declared: list[str], *, type_is_given: bool, tags: bool) -> list[str]:
    """Return the classes that occur in the data but are not declared.

    Args:
        type_is_given: Whether the user has set `problem_type`, and so has said that the values are classes.
    """
    counts: Counter[str] = Counter()
    for store in stores:
        counts.update(counts_in(store))
    known = set(map(spelling_key, declared))
    markers = cleaning.no_label_values([*counts, *declared])
    found = {name: count for name, count in counts.items() if name not in markers and spelling_key(name) not in known}
    source = stores[0].source
    has_lists = not tags and any(store.examples.numbers(IS_LIST).any() for store in stores)
    if has_lists and set(found) <= set(FLAG_NAMES):
        return [] if declared else ["0", "1"]  # two flags, or two class numbers
    if not found and not declared:
        raise DataError(f'{source}: every label is {min(counts)}, which means "no label". Give it as predict_source.')
    cleaning.refuse_ambiguous_minus_one(source, found)
    if type_is_given:
        return cleaning.merged_spellings(found)
    if not tags and "," in "".join(found) and all(map(_DIGITS_AND_COMMAS.fullmatch, found)):
        raise DataError(
            f"{source}: a label such as {excerpt(max(found, key=len))} may be a number or "
            'several classes. Write numbers with a point, or set label_separator="," or problem_type.'
        )
    if stray := cleaning.stray_text(found):
        places = (
            store.place(store.rows[example])
            for store in stores
            for name, example in names_in(store).values()
            if name == stray
        )
        remedy = "list every tag in label_names" if tags else f'set problem_type="{guess_problem_type(stores)}"'
        raise cleaning.stray_text_error(next(places), stray, remedy)
    return cleaning.merged_spellings(found)


def has_only_no_label_markers(store: Store, classes: Callable[[], Sequence[str]]) -> bool:
    """Return whether every label is a "no label" marker such as -1, as in a test split whose labels are hidden."""
    keys = store.examples.ragged(KEYS).values
    if not len(keys) or len(np.unique(keys[:_LABELS_SAMPLED])) > _MAX_NO_LABEL_MARKERS:
        return False
    found = [name for name, _ in names_in(store).values()]
    return all(map(cleaning.may_mean_no_label, found)) and set(found).isdisjoint(classes())


def guess_problem_type(stores: Sequence[Store]) -> str:
    """Guess the problem type: multi-label for lists, and regression for mostly numbers, some with a fraction."""
    if any(store.examples.numbers(IS_LIST).any() for store in stores):
        return MULTI_LABEL
    numbers = labelled = fractions = 0
    for store in stores:
        values = store.examples.numbers(VALUE)
        values = values[np.isfinite(values)]
        numbers += len(values)
        fractions += int(np.count_nonzero(values % 1))
        labelled += len(store.examples.ragged(KEYS).values)
        if fractions:  # markers such as "NA" do not count against regression
            texts = np.flatnonzero(np.isnan(store.examples.numbers(VALUE)))
            keys = [key for key, (name, _) in names_in(store, texts).items() if cleaning.may_mean_no_label(name)]
            labelled -= int(np.isin(store.examples.ragged(KEYS).values, np.array(keys, np.uint64)).sum())
    return REGRESSION if fractions and 2 * numbers > labelled else SINGLE_LABEL


def class_order(name: str) -> tuple[Any, ...]:
    """Return a sort key that puts whole numbers first, by value, and then names."""
    return (0, int(name), name) if re.fullmatch(r"-?\d{1,18}", name) else (1, 0, name)


def tag_order(name: str) -> tuple[Any, ...]:
    """Return a sort key that puts O first, and keeps the tags of each entity type together."""
    prefix, kind = split_tag(name)
    return name != "O", class_order(kind), prefix, name


def split_tag(name: str) -> tuple[str, str]:
    """Split "B-person" into "B" and "person". The prefix is empty for a tag that has none."""
    match = _TAG.fullmatch(name)
    return (match[1], match[2]) if match else ("", name)

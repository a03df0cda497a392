"""Which classes there are, in which order, and the number of each."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from litfeed.datamodules.supervised.labels import plausible
from litfeed.datamodules.supervised.labels.plausible import spelling_key
from litfeed.datamodules.supervised.labels.reading import FLAG_NAMES, class_name
from litfeed.datamodules.supervised.labels.stored import IS_LIST, KEYS, VALUE, counts_in, declared_in, names_in
from litfeed.errors import DataError, excerpt
from litfeed.store import Store

# As `transformers` names them.
SINGLE_LABEL, MULTI_LABEL, REGRESSION = "single_label_classification", "multi_label_classification", "regression"

_TAG = re.compile(r"([BIESLU])[-_](.+)")
_WITH_COMMA = re.compile(r"-?\d+(,\d+)*")
_KEYS_TRIED = 1000
_MOST_GAP_SPELLINGS = 8


@dataclass(frozen=True)
class Labels:
    names: list[str]
    problem_type: str
    explain_numbers: bool = False
    """Whether a whole number in the data is a position among the names. It is not if we chose their order."""
    is_signed: bool = False
    """For regression: whether training has negative values, so that -1 is one of them."""

    @classmethod
    def find(
        cls, stores: Sequence[Store], given: Sequence[Any] | None, problem_type: str | None, *, tags: bool = False
    ) -> "Labels":
        """The classes that are given; else those that the data declares, then the others that it holds, sorted."""
        kind = SINGLE_LABEL if tags else problem_type or problem_type_of(stores)
        if kind == REGRESSION and (problem_type or len(given or ()) < 2):
            values = np.concatenate([[], *(store.examples.numbers(VALUE) for store in stores)])
            is_signed = bool(((values < 0) & (values != -1) & (values != -100)).any())
            return cls([str(given[0]) if given else "value"], kind, is_signed=is_signed)
        kind = SINGLE_LABEL if kind == REGRESSION else kind
        declared = [name for store in stores for name in declared_in(store)]
        if given is None:
            held = _classes_held(stores, declared, is_chosen=problem_type is not None, tags=tags)
            names = list(dict.fromkeys(declared + sorted(held, key=tag_order if tags else class_order)))
        elif len(set(names := list(map(class_name, given)))) < len(names) or not all(names):
            raise DataError(f"label_names is {excerpt(given)}; expected each class once.")
        if len(names) < 2:
            raise DataError(f"The classes are {names}, and a classifier needs two. List them all in label_names.")
        return cls(names, kind, bool(given or declared))


def _classes_held(stores: Sequence[Store], declared: list[str], *, is_chosen: bool, tags: bool) -> list[str]:
    """The classes beyond the declared ones.

    Args:
        is_chosen: Whether the user has set `problem_type`, and so has said that the values are classes.
    """
    counts: Counter[str] = Counter()
    for store in stores:
        counts.update(counts_in(store))
    known, gaps = set(map(spelling_key, declared)), plausible.no_label_values([*counts, *declared])
    held = {name: count for name, count in counts.items() if name not in gaps and spelling_key(name) not in known}
    source = stores[0].manifest.source
    has_lists = not tags and any(store.examples.numbers(IS_LIST).any() for store in stores)
    if has_lists and set(held) <= set(FLAG_NAMES):
        return [] if declared else ["0", "1"]  # two flags, or two class numbers
    if not held and not declared:
        raise DataError(f'{source}: every label is {min(counts)}, which means "no label". Give it as predict_source.')
    plausible.refuse_doubtful_minus_one(source, held)
    if is_chosen:
        return plausible.merged_spellings(held)
    if not tags and "," in "".join(held) and all(map(_WITH_COMMA.fullmatch, held)):
        raise DataError(
            f"{source}: a label such as {excerpt(max(held, key=len))} may be a number or "
            'several classes. Write numbers with a point, or set label_separator="," or problem_type.'
        )
    if stray := plausible.stray_text(held):
        places = (s.place(s.rows[at]) for s in stores for name, at in names_in(s).values() if name == stray)
        remedy = "list every tag in label_names" if tags else f'set problem_type="{problem_type_of(stores)}"'
        raise plausible.stray_error(next(places), stray, remedy)
    return plausible.merged_spellings(held)


def holds_only_gaps(store: Store, classes: Callable[[], Sequence[str]]) -> bool:
    """Whether every label is a value such as -1, as in a test split whose labels are kept secret."""
    keys = store.examples.ragged(KEYS).values
    if not len(keys) or len(np.unique(keys[:_KEYS_TRIED])) > _MOST_GAP_SPELLINGS:
        return False
    held = [name for name, _ in names_in(store).values()]
    return all(map(plausible.may_mean_no_label, held)) and set(held).isdisjoint(classes())


def problem_type_of(stores: Sequence[Store]) -> str:
    """Lists mean several classes. Mostly numbers, some with a fraction, mean regression."""
    if any(store.examples.numbers(IS_LIST).any() for store in stores):
        return MULTI_LABEL
    numbers = labelled = fractions = 0
    for store in stores:
        values = store.examples.numbers(VALUE)
        values = values[np.isfinite(values)]
        numbers, fractions = numbers + len(values), fractions + int(np.count_nonzero(values % 1))
        labelled += len(store.examples.ragged(KEYS).values)
        if fractions:
            gaps = np.flatnonzero(np.isnan(store.examples.numbers(VALUE)))
            keys = [key for key, (name, _) in names_in(store, gaps).items() if plausible.may_mean_no_label(name)]
            labelled -= int(np.isin(store.examples.ragged(KEYS).values, np.array(keys, np.uint64)).sum())
    return REGRESSION if fractions and 2 * numbers > labelled else SINGLE_LABEL


def class_order(name: str) -> tuple[Any, ...]:
    """Numbers by value, then names."""
    return (0, int(name), name) if re.fullmatch(r"-?\d{1,18}", name) else (1, 0, name)


def tag_order(name: str) -> tuple[Any, ...]:
    """O, then the tags of each kind of entity together."""
    prefix, kind = split_tag(name)
    return name != "O", class_order(kind), prefix, name


def split_tag(name: str) -> tuple[str, str]:
    """The prefix, if any, and the rest: B and person for B-person."""
    return (found[1], found[2]) if (found := _TAG.fullmatch(name)) else ("", name)

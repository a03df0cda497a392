"""Which classes there are, in which order, and the number of each."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.labels.reading import class_name
from litfeed.labels.stored import IS_LIST, KEYS, VALUE, declared_in, names_in
from litfeed.ragged import Array
from litfeed.store import Store

# As `transformers` names them.
SINGLE_LABEL, MULTI_LABEL, REGRESSION = "single_label_classification", "multi_label_classification", "regression"

_TAG = re.compile(r"([BIESLU])[-_](.+)")
_WITH_COMMA = re.compile(r"-?\d+(,\d+)*")


@dataclass(frozen=True)
class Labels:
    names: list[str]
    problem_type: str
    explain_numbers: bool = False
    """Whether a whole number in the data is a position among the names. It is not if we chose their order."""

    @classmethod
    def find(
        cls, stores: Sequence[Store], given: Sequence[Any] | None, problem_type: str | None, order: Callable[[str], Any]
    ) -> "Labels":
        """The classes that are given; else those that the data declares, then the others that it holds, sorted."""
        kind = problem_type or problem_type_of(stores)
        if kind == REGRESSION and (problem_type or len(given or ()) < 2):
            return cls([str(given[0]) if given else "value"], kind)
        kind = SINGLE_LABEL if kind == REGRESSION else kind
        declared = [name for store in stores for name in declared_in(store)]
        if given is None:
            held = sorted({name for store in stores for name, _ in names_in(store).values()}, key=order)
            names = list(dict.fromkeys(declared + held))
            if not problem_type and "," in "".join(held) and all(map(_WITH_COMMA.fullmatch, held)):
                raise DataError(
                    f"{stores[0].manifest.source}: a label such as {excerpt(max(held, key=len))} may be a number or "
                    'several classes. Write numbers with a point, or set label_separator="," or problem_type.'
                )
        elif len(set(names := list(map(class_name, given)))) < len(names) or not all(names):
            raise DataError(f"label_names is {excerpt(given)}; expected each class once.")
        if len(names) < 2:
            raise DataError(f"The classes are {names}, and a classifier needs two. List them all in label_names.")
        return cls(names, kind, bool(given or declared))

    def numbering(self, store: Store, examples: Array) -> tuple[Array, Array]:
        """The keys that the examples hold, ascending, and the number of each."""
        numbers = {name: number for number, name in enumerate(self.names)}
        if self.explain_numbers and not any(name.isdecimal() for name in numbers):
            numbers |= {str(number): number for number in range(len(self.names))}
        found = names_in(store, examples)
        if unknown := [(example, name) for name, example in found.values() if name not in numbers]:
            first, name = min(unknown)
            close = "".join(f" Did you mean {excerpt(m)}?" for m in difflib.get_close_matches(name, self.names, 1))
            raise DataError(
                f"{store.place(store.rows[first])}: the label {excerpt(name)} is not among the {len(self.names)} "
                f"classes of training, {excerpt(self.names)}.{close} Fix the row, map or drop it with `transform`, "
                "or list every class in label_names."
            )
        return np.array(list(found), np.uint64), np.array([numbers[name] for name, _ in found.values()], np.int64)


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

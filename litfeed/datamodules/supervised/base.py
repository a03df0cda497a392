"""What classification, tagging and seq2seq share: rows that may lack labels, and one numbering of the classes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from litfeed.datamodules.base import DataModule
from litfeed.datamodules.supervised.labels import Labels
from litfeed.datamodules.supervised.labels.vocabulary import holds_only_gaps
from litfeed.datamodules.supervised.views import LABELLED, InputView
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.preparation.advice import listed
from litfeed.ragged import Array
from litfeed.sources import Part, Row, Source
from litfeed.sources.labelled import LabelledPart
from litfeed.splits import Selection, Split, View
from litfeed.store import Store

_NO_COLUMN = "no label column among "


def absence(row: Row, field: str) -> str:
    """A note for a row that lacks the label's column altogether, kept for the error if no row has it."""
    return "" if field in row else _NO_COLUMN + listed(row)


def settle_overflow(examples: Examples, long: Array, cause: str, overflow: str, events: RowEvents) -> Examples:
    """The examples are cut already. Count those that were too long, and take their rows out if that is asked."""
    rows = np.unique(examples.numbers(ROW)[long])
    for row in rows.tolist():
        if overflow == "truncate":
            events.cut(row, cause)
        else:
            events.reject(row, Drop(cause) if overflow == "drop" else DataError(f'{cause}, and overflow is "error".'))
    if overflow == "truncate" or not len(rows):
        return examples
    return examples.take(np.flatnonzero(~np.isin(examples.numbers(ROW), rows)))


@dataclass(kw_only=True, eq=False, repr=False)
class SupervisedDataModule(DataModule):
    """One cache entry serves training and predicting, so both see the same test split."""

    overflows: ClassVar[tuple[str, ...]] = ("truncate", "drop", "error")
    label_field: ClassVar[str]
    label_advice: ClassVar[str] = ""

    def make_labelled_view(self, selection: Selection) -> View:
        raise NotImplementedError

    def make_parts(self, source: Source, split: str, parts: list[Part]) -> Sequence[Part]:
        return list(map(LabelledPart, parts))

    def make_view(self, selection: Selection, split: str) -> View:
        if LABELLED not in selection.store.examples.columns:  # a user's own Encoder made the labels
            return super().make_view(selection, split)
        if split == "predict" or (split == "test" and not self.has_labels(selection.store)):
            return InputView(selection)
        self.require_labels(selection.store)
        return self.make_labelled_view(selection)

    def has_labels(self, store: Store) -> bool:
        return is_labelled(store)

    def require_labels(self, store: Store) -> None:
        if not is_labelled(store):
            causes = (event.cause for event in store.manifest.events if event.cause.startswith(_NO_COLUMN))
            raise DataError(
                f'{store.manifest.source}: no row has a value for "{self.label_field}" '
                f"({next(causes, 'the column is empty')}). Name its column with "
                f'columns={{"{self.label_field}": "<column>"}}{self.label_advice}, or give the rows as predict_source.'
            )


class _Found:
    """An option that, once the object is made, reads as what was found in the data."""

    def __init__(self, find: Callable[[Labels], Any]) -> None:
        self.find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, data: Any, owner: type) -> Any:
        return None if data is None else self.find(data.labels)

    def __set__(self, data: Any, value: Any) -> None:
        vars(data).setdefault("given", {})[self.name] = value
        vars(data).pop("labels", None)


def found(find: Callable[[Labels], Any]) -> Any:
    return _Found(find)


@dataclass(kw_only=True, eq=False, repr=False)
class ClassesDataModule(SupervisedDataModule):
    """The classes are those of the training source before it is split, so no seed or size changes them."""

    given: ClassVar[dict[str, Any]]
    """What the user set of the options that are otherwise found."""

    label_names: list[str | int] | None = found(lambda labels: list(labels.names))  # noqa: RUF009
    """The classes, in order. By default those that the data declares, or else those of the training source, sorted."""

    def find_labels(self, stores: list[Store]) -> Labels:
        raise NotImplementedError

    @cached_property
    def labels(self) -> Labels:
        """Asking before setup prepares the training source."""
        if None not in self.given.values():
            return self.find_labels([])
        if self.given["label_names"] is not None:
            return self.find_labels([store for store in self.stores("train") if is_labelled(store)])
        if not (stores := self.stores("train")):
            raise DataError("There is no training source to take the classes from. List them in label_names.")
        for store in stores:
            self.require_labels(store)
        return self.find_labels(stores)

    def has_labels(self, store: Store) -> bool:
        return is_labelled(store) and not holds_only_gaps(store, lambda: self.labels.names if self.knows_labels else ())

    @property
    def knows_labels(self) -> bool:
        return self.given["label_names"] is not None or any(map(is_labelled, self.stores("train")))

    @property
    def num_labels(self) -> int:
        return len(self.labels.names)

    def model_arguments(self) -> dict[str, Any]:
        """What the CLI gives to a model that has parameters of these names."""
        return {name: getattr(self, name) for name in (*self.given, "num_labels")}

    def remarks(self, train: Split) -> Iterable[str]:
        if self.knows_labels:
            yield f"{self.labels.problem_type}; num_labels: {self.num_labels}, {excerpt(self.labels.names)}"


def is_labelled(store: Store) -> bool:
    return LABELLED in store.examples.columns and bool(store.examples.numbers(LABELLED).any())

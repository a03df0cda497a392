"""What classification, tagging and seq2seq share: rows that may lack labels, and one numbering of the classes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from litfeed.datamodules.base import DataModule
from litfeed.datamodules.supervised.labels import Labels
from litfeed.datamodules.supervised.labels.vocabulary import has_only_no_label_markers
from litfeed.datamodules.supervised.views import LABELLED, InputView
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvents
from litfeed.preparation import Encoder
from litfeed.preparation.advice import listed
from litfeed.sources import ReadOptions, Row
from litfeed.splits import Selection, Split, View
from litfeed.store import Store

_NO_LABEL_COLUMN = "no_label_column"


@dataclass
class SupervisedEncoder(Encoder):
    """The base of the Encoders whose rows may lack a label."""

    def read_options(self) -> ReadOptions:
        return replace(super().read_options(), class_names=True)

    def columns_if_lacking(self, row: Row, field: str) -> str:
        """Return nothing if the row has the field's column, and otherwise a remark that lists the columns it has."""
        return "" if field in row else f"no label column among {listed(row)}"

    def remark_on_lacking(self, records: list[Any], events: RowEvents) -> None:
        """Keep those remarks, for the error in case no row at all has a label."""
        for index, record in enumerate(records):
            if record.lacking:
                events.remark(index, record.lacking, _NO_LABEL_COLUMN)


class SupervisedDataModule(DataModule):
    """A task whose rows may lack labels. One cache entry serves training and predicting, so both see the same splits.

    Args:
        overflow: How to handle examples over `max_length`: `truncate` (the default), `drop` or `error`.
    """

    overflows: ClassVar[tuple[str, ...]] = ("truncate", "drop", "error")
    label_field: ClassVar[str]
    """The field that holds the label, for messages."""
    label_advice: ClassVar[str] = ""
    """A further way to supply labels, for the same messages."""

    def make_labelled_view(self, selection: Selection) -> View:
        raise NotImplementedError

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
            causes = (event.cause for event in store.row_events() if event.code == _NO_LABEL_COLUMN)
            raise DataError(
                f'{store.source}: no row has a value for "{self.label_field}" '
                f"({next(causes, 'the column is empty')}). Name its column with "
                f'columns={{"{self.label_field}": "<column>"}}{self.label_advice}, or give the rows as predict_source.',
                "no_labels",
            )


class _FoundInData:
    """An option that, when it is read, gives what was found in the data. `ClassesDataModule.given` has what was set."""

    def __init__(self, find: Callable[[Labels], Any]) -> None:
        self.find = find

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, data: "ClassesDataModule | None", owner: type) -> Any:
        return None if data is None else self.find(data.labels)  # None is the option's default

    def __set__(self, data: "ClassesDataModule", value: Any) -> None:
        vars(data)[self.name] = value


def found_in_data(find: Callable[[Labels], Any]) -> Any:
    return _FoundInData(find)


class ClassesDataModule(SupervisedDataModule):
    """A task with classes. They are those of the training source before it is split, so no seed or size changes them.

    Args:
        label_names: The classes, in order. By default those that the data declares, or else those of the training
            source, sorted. Reading it gives the classes in use.
    """

    found_options: ClassVar[tuple[str, ...]] = ("label_names",)

    label_names: list[str | int] | None = found_in_data(lambda labels: list(labels.names))

    @property
    def given(self) -> dict[str, Any]:
        """What the user set of the options that are otherwise found in the data."""
        return {name: vars(self)[name] for name in self.found_options}

    def find_labels(self, stores: list[Store]) -> Labels:
        raise NotImplementedError

    @cached_property
    def labels(self) -> Labels:
        """The classes and the kind of problem. Asking for them before setup prepares the training source."""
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
        return is_labelled(store) and not has_only_no_label_markers(
            store, lambda: self.labels.names if self.knows_labels else ()
        )

    @property
    def knows_labels(self) -> bool:
        return self.given["label_names"] is not None or any(map(is_labelled, self.stores("train")))

    @property
    def num_labels(self) -> int:
        return len(self.labels.names)

    def model_arguments(self) -> dict[str, Any]:
        """Return what the CLI gives to a model that has parameters of these names."""
        return {name: getattr(self, name) for name in (*self.given, "num_labels")}

    def remarks(self, train: Split) -> Iterable[str]:
        if self.knows_labels:
            yield f"{self.labels.problem_type}; num_labels: {self.num_labels}, {excerpt(self.labels.names)}"


def is_labelled(store: Store) -> bool:
    return LABELLED in store.examples.columns and bool(store.examples.numbers(LABELLED).any())

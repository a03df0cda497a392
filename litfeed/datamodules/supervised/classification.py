"""A text or a pair, with a class, several classes or a number."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from litfeed.datamodules.supervised.base import ClassesDataModule, absence, found, settle_overflow
from litfeed.datamodules.supervised.labels import (
    MULTI_LABEL,
    REGRESSION,
    SINGLE_LABEL,
    Label,
    Labels,
    label_columns,
    read_label,
)
from litfeed.datamodules.supervised.labels.stored import KEYS
from litfeed.datamodules.supervised.labels.vocabulary import problem_type_of
from litfeed.datamodules.supervised.views import LABELLED, ClassView
from litfeed.errors import check_choice
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.layouts.columns import CLASSIFICATION
from litfeed.layouts.values import as_text
from litfeed.preparation import Encoder, text_field
from litfeed.ragged import Array
from litfeed.sources import ReadOptions, Row
from litfeed.splits import Selection, View
from litfeed.splits.selection import Splitter
from litfeed.store import Store
from litfeed.tokenization.inputs import Inputs, call_settings
from litfeed.tokenization.literals import TYPED


class Item(NamedTuple):
    text: str
    pair: str
    label: Label | None
    absence: str


@dataclass
class ClassificationEncoder(Encoder):
    schema = CLASSIFICATION

    limit: int | None = None
    overflow: str = "truncate"
    label_separator: str | None = None
    tokenizer_settings: Any = None

    @cached_property
    def singles(self) -> Inputs:
        return Inputs(self.engine, self.limit)

    @cached_property
    def pairs(self) -> Inputs:
        return Inputs(self.engine, self.limit, parts=2)

    def reading(self) -> ReadOptions:
        return ReadOptions(super().reading().names, documents="line")

    def optional_fields(self) -> tuple[str, ...]:
        return ("label",)

    def read(self, row: Row) -> Item:
        text = text_field(row, "text")
        pair = as_text(row["text_pair"], "text_pair", lists=True) if "text_pair" in row else ""
        if not text.strip() and not pair.strip():
            raise Drop("empty text", "empty")
        if "text_pair" in row and not (text.strip() and pair.strip()):
            self.leftovers.guess("a pair that lacks one of its texts is kept")
        missing = absence(row, "label")
        label = None if missing else read_label(row["label"], self.label_separator)
        return Item(text, pair, label, missing)

    def key(self, record: Item) -> bytes:
        """Without the label, so that a text that is labelled twice is not both trained and tested on."""
        return f"{record.text}\0{record.pair}".encode()

    def encode(self, records: list[Item], events: RowEvents) -> Examples:
        is_pair = np.array([bool(record.pair) for record in records])
        pieces = [self._encode(records, rows, events) for rows in map(np.flatnonzero, (~is_pair, is_pair)) if len(rows)]
        for index, record in enumerate(records):
            if record.absence:
                events.remark(index, record.absence)
        examples = pieces[0] if len(pieces) == 1 else Examples.concatenate(pieces)
        labels = [records[row].label for row in examples.numbers(ROW).tolist()]
        labelled = np.array([label is not None for label in labels])
        return Examples(examples.columns | label_columns(labels) | {LABELLED: labelled})

    def _encode(self, records: list[Item], rows: Array, events: RowEvents) -> Examples:
        chosen = [records[row] for row in rows.tolist()]
        texts, pairs = [record.text for record in chosen], [record.pair for record in chosen]
        inputs, parts = (self.pairs, [texts, pairs]) if pairs[0] else (self.singles, [texts])
        marked = [inputs.mark_typed(part, "input") for part in parts]
        for row in rows[[index for _, typed in marked for index in typed]].tolist():
            events.remark(row, TYPED, "typed_token")
        examples, lost = inputs.encode(*(part for part, _ in marked))
        examples.columns[ROW] = rows
        return settle_overflow(examples, lost > 0, f"longer than max_length={self.limit}", self.overflow, events)


@dataclass(kw_only=True, eq=False, repr=False)
class ClassificationDataModule(ClassesDataModule):
    """The tokenizer's own inputs for a text or a pair, and `labels` as a `transformers` classifier takes them."""

    label_field = "label"

    problem_type: str | None = found(lambda labels: labels.problem_type)
    """`single_label_classification`, `multi_label_classification` or `regression`. By default the labels tell."""
    label_separator: str | None = None
    """What parts several classes that are written as one text."""
    stratify: bool = True
    """Split every class in the same proportion."""

    def check_options(self) -> None:
        super().check_options()
        check_choice("problem_type", self.given["problem_type"], None, SINGLE_LABEL, MULTI_LABEL, REGRESSION)

    def make_encoder(self) -> Encoder:
        overflow = self.overflow or self.overflows[0]
        return ClassificationEncoder(self.length_limit, overflow, self.label_separator, call_settings(self.engine))

    def find_labels(self, stores: list[Store]) -> Labels:
        return Labels.find(stores, self.given["label_names"], self.given["problem_type"])

    def make_labelled_view(self, selection: Selection) -> View:
        return ClassView(selection, self.labels)

    def make_splitter(self) -> Splitter:
        return Splitter(self.split_seed, self.shuffle_split, self._strata if self.stratify else None)

    def _strata(self, store: Store, rows: Array) -> Array:
        """Rows with no single class make one stratum."""
        if (
            KEYS not in store.examples.columns
            or (self.given["problem_type"] or problem_type_of([store])) != SINGLE_LABEL
        ):
            return np.zeros(len(rows), np.uint64)
        return store.examples.ragged(KEYS).reduce(np.maximum, np.uint64)[store.rows.searchsorted(rows)]

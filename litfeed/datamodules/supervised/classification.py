"""A text or a pair, with a class, several classes or a number."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from litfeed.collators import Collator, PaddingCollator
from litfeed.datamodules.supervised.base import ClassesDataModule, SupervisedEncoder, found_in_data
from litfeed.datamodules.supervised.collator import ClassificationCollator, padding_side
from litfeed.datamodules.supervised.labels import (
    MULTI_LABEL,
    REGRESSION,
    SINGLE_LABEL,
    Label,
    Labels,
    label_columns,
    read_label,
)
from litfeed.datamodules.supervised.labels.stored import KEYS, LABEL_KINDS
from litfeed.datamodules.supervised.labels.vocabulary import guess_problem_type
from litfeed.datamodules.supervised.views import LABELLED, ClassView
from litfeed.errors import check_choice
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.layouts.columns import CLASSIFICATION
from litfeed.layouts.values import as_text
from litfeed.preparation import Encoder, encode_by_group, text_field
from litfeed.ragged import Array
from litfeed.sources import ReadOptions, Row
from litfeed.splits import LengthLimit, Selection, Split, View
from litfeed.splits.selection import Splitter
from litfeed.store import Store
from litfeed.tokenization.control_tokens import TYPED_TOKEN_REMARK
from litfeed.tokenization.inputs import InputEncoder, call_settings


class Item(NamedTuple):
    text: str
    pair: str
    label: Label | None
    lacking: str
    """See `SupervisedEncoder.columns_if_lacking`."""


@dataclass
class ClassificationEncoder(SupervisedEncoder):
    schema = CLASSIFICATION

    outputs = LABEL_KINDS

    limit: LengthLimit
    label_separator: str | None = None
    tokenizer_settings: tuple[Any, ...] = ()
    """Only for the cache key."""

    @cached_property
    def singles(self) -> InputEncoder:
        return InputEncoder(self.engine, self.limit.max_length)

    @cached_property
    def pairs(self) -> InputEncoder:
        return InputEncoder(self.engine, self.limit.max_length, parts=2)

    def read_options(self) -> ReadOptions:
        return replace(super().read_options(), documents="line")

    def optional_fields(self) -> tuple[str, ...]:
        return ("label",)

    def read(self, row: Row) -> Item:
        text = text_field(row, "text")
        pair = as_text(row["text_pair"], "text_pair", lists=True) if "text_pair" in row else ""
        if not text.strip() and not pair.strip():
            raise Drop("empty text", "empty")
        if "text_pair" in row and not (text.strip() and pair.strip()):
            self.leftovers.guess("a pair that lacks one of its texts is kept")
        missing = self.columns_if_lacking(row, "label")
        label = None if missing else read_label(row["label"], self.label_separator)
        return Item(text, pair, label, missing)

    def key(self, record: Item) -> bytes:
        """Leave out the label, so that a text that is labelled twice is not both trained and tested on."""
        return f"{record.text}\0{record.pair}".encode()

    def encode(self, records: list[Item], events: RowEvents) -> Examples:
        self.remark_on_lacking(records, events)
        examples = encode_by_group(records, [bool(record.pair) for record in records], self._encode, events)
        if not len(examples):
            return examples
        labels = [records[row].label for row in examples.numbers(ROW).tolist()]
        labelled = np.array([label is not None for label in labels])
        return examples.with_columns(label_columns(labels) | {LABELLED: labelled})

    def _encode(self, is_pair: bool, records: list[Item], events: RowEvents) -> Examples:
        inputs, parts = self.singles, [[record.text for record in records]]
        if is_pair:
            inputs, parts = self.pairs, [*parts, [record.pair for record in records]]
        marked = [inputs.mark_typed(part, "input") for part in parts]
        for _, typed in marked:
            for index in typed:
                events.remark(index, TYPED_TOKEN_REMARK, "typed_token")
        examples, lost = inputs.encode(*(part for part, _ in marked))
        examples.columns[ROW] = np.arange(len(records))
        return self.limit.apply_to_cut(examples, lost > 0, events)


class ClassificationDataModule(ClassesDataModule):
    """The tokenizer's own inputs for a text or a pair, and `labels` as a `transformers` classifier takes them.

    Args:
        problem_type: `single_label_classification`, `multi_label_classification` or `regression`. By default it follows
            from the labels.
        label_separator: Delimiter of multi-label strings, such as `","`.
        stratify: Split every class in the same proportion.

    Example:
        data = ClassificationDataModule("intents.csv", "distilbert/distilbert-base-uncased", val_size=0.1)
        model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=data.num_labels)
    """

    label_field = "label"
    found_options = ("label_names", "problem_type")
    loss_per_example = True

    problem_type: str | None = found_in_data(lambda labels: labels.problem_type)
    label_separator: str | None = None
    stratify: bool = True

    def check_options(self) -> None:
        super().check_options()
        check_choice("problem_type", self.given["problem_type"], None, SINGLE_LABEL, MULTI_LABEL, REGRESSION)

    def make_encoder(self) -> Encoder:
        return ClassificationEncoder(self.overflow_policy, self.label_separator, call_settings(self.engine))

    def find_labels(self, stores: list[Store]) -> Labels:
        return Labels.find(stores, self.given["label_names"], self.given["problem_type"])

    def make_labelled_view(self, selection: Selection) -> View:
        return ClassView(selection, self.labels)

    def make_splitter(self) -> Splitter:
        strata = partial(_class_of_rows, self.given["problem_type"]) if self.stratify else None
        return Splitter(self.split_seed, self.shuffle_split, strata)

    def collator_for(self, split: str) -> Collator:
        given = super().collator_for(split)
        if type(given) is not PaddingCollator or given.as_tuple:
            return given
        return ClassificationCollator(
            side=given.side, multiple_of=given.multiple_of, length=given.length, pad_token_id=given.pad_token_id
        )

    def remarks(self, train: Split) -> Iterable[str]:
        yield from super().remarks(train)
        tokenizer = self.engine.tokenizer
        if self.collator is None and (side := padding_side(tokenizer)) != tokenizer.padding_side:
            yield f"padding on the {side}, as the tokenizer's own side would displace {tokenizer.cls_token}"


def _class_of_rows(problem_type: str | None, store: Store, rows: Array) -> Array:
    """Return each row's class, as a hash. Rows with no single class all get 0."""
    if KEYS not in store.examples.columns or (problem_type or guess_problem_type([store])) != SINGLE_LABEL:
        return np.zeros(len(rows), np.uint64)
    return store.examples.ragged(KEYS).reduce(np.maximum, np.uint64)[store.rows.searchsorted(rows)]

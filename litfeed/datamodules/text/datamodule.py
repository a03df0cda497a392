"""Plain text, for pretraining."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from litfeed.collators import Collator, PaddingCollator
from litfeed.collators.masked_lm import MaskedLMCollator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.text.framed import FramedView
from litfeed.errors import DataError, check_choice, check_count, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import CONTINUES, ROW, Examples
from litfeed.layouts.columns import BOOKKEEPING, TEXT, is_own_key
from litfeed.layouts.missing import is_missing
from litfeed.layouts.values import folded, is_chat, is_prose
from litfeed.preparation import Encoder, text_field
from litfeed.samplers import Sampler
from litfeed.sources import Fragment, ReadOptions, Row
from litfeed.splits import Selection, View, WindowView
from litfeed.tokenization import Engine, encode_pairs
from litfeed.tokenization.literals import CUT, TYPED

_DEFAULT_WINDOW = 2048
_READY = "_ready"


@dataclass
class TextEncoder(Encoder):
    """A record is a text, or a dict of numbers for a row that is already tokenized."""

    schema = TEXT

    documents: Literal["file", "line", "paragraph"] = "file"
    add_bos: bool = True
    add_eos: bool = True
    separator_id: int | None = None
    """What ends a document, if not EOS."""

    def reading(self) -> ReadOptions:
        return dataclasses.replace(super().reading(), documents=self.documents, fragments=True)

    def guess_columns(self, rows: list[Row]) -> dict[str, Any]:
        """The only column of text, if nothing else in the rows could be what is meant."""
        strings = {name for row in rows for name, value in row.items() if isinstance(value, str)}
        strings = {name for name in strings if not is_own_key(name) and not _is_bookkeeping(name)}
        if len(strings) != 1:
            return {}
        [column] = strings
        others = (value for row in rows for name, value in row.items() if name != column)
        if any(is_prose(value) or _holds_objects(value) for value in others if isinstance(value, list | dict)):
            return {}
        return {} if any(is_chat(row.get(column)) for row in rows) else {"text": column}

    def read(self, row: Row) -> str | Row:
        if "input_ids" in row:
            return self._read_ids(row)
        if not (text := text_field(row, "text")) or (text.isspace() and not isinstance(text, Fragment)):
            raise Drop("empty text", "empty")
        return text

    def key(self, record: Any) -> bytes:
        if isinstance(record, str):
            return (record.document if isinstance(record, Fragment) else record).encode()
        return super().key(record["input_ids"])

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        rows = np.arange(len(records))
        if not any(isinstance(record, str) for record in records):
            examples = Examples.from_dicts(records)
            examples.columns["input_ids"] = examples.ids.with_values(examples.ids.values.astype(self.engine.dtype))
            return Examples(examples.columns | {ROW: rows, _READY: np.ones(len(rows), bool)})
        if not all(isinstance(record, str) for record in records):
            raise DataError('Some rows have "input_ids" and others only "text". Make them two sources.')
        continues, ends = np.zeros(len(rows), bool), np.ones(len(rows), bool)
        texts = self._with_tokens_marked(records, events)
        if any(isinstance(record, Fragment) for record in records):
            befores = [getattr(record, "before", "") for record in records]
            continues, ends = np.array(befores) != "", np.array([getattr(record, "last", True) for record in records])
            ids = encode_pairs(self.control_tokens, befores, list(map(str, texts)))[1]
        else:
            ids = self.control_tokens.encode(texts)
        if self.add_bos and (bos := self.engine.bos_id) is not None:
            ids = ids.prepend(bos, ~continues & ~ids.opens_with(bos))
        if self.add_eos:
            eos = self.engine.eos_id if self.separator_id is None else self.separator_id
            ids = ids.append(eos, ends & ~ids.closes_with(eos))
        return Examples({"input_ids": ids, ROW: rows, CONTINUES: continues})

    def _with_tokens_marked(self, records: list[str], events: RowEvents) -> list[str]:
        control, texts = self.control_tokens, list(records)
        for index in control.holders(records):
            record = records[index]
            if not control.is_ready_made(record.opening if isinstance(record, Fragment) else record):
                texts[index] = control.mark_text(record, "document")
                if CUT in texts[index]:
                    events.remark(index, TYPED, "typed_token")
        return texts

    def _read_ids(self, row: Row) -> Row:
        row = {name: _as_python(value) for name, value in row.items()}
        if is_missing(ids := row["input_ids"]):
            raise Drop("empty text", "empty")
        if not isinstance(ids, list) or not set(map(type, ids)) <= {int}:
            raise DataError(f'"input_ids" is {excerpt(ids)}; expected a list of whole numbers.')
        if ids and not 0 <= min(ids) <= max(ids) < self.engine.size:
            raise DataError(f'"input_ids" holds ids outside the tokenizer\'s range of 0 to {self.engine.size - 1}.')
        numbers = {name: value for name, value in row.items() if _is_numeric(value)} | {"input_ids": ids}
        for name in ("labels", "attention_mask"):
            if row.get(name) is not None and name not in numbers:
                raise DataError(f'"{name}" is {excerpt(row[name])}; expected numbers.')
            if isinstance(numbers.get(name), list) and len(numbers[name]) != len(ids):
                raise DataError(f'"{name}" has {len(numbers[name])} values, and "input_ids" {len(ids)}.')
        if not all(mask := numbers.pop("attention_mask", ())):  # the row was stored padded
            for name, values in numbers.items():
                if isinstance(values, list) and len(values) == len(mask):
                    numbers[name] = [value for value, is_real in zip(values, mask, strict=True) if is_real]
        if not numbers["input_ids"]:
            raise Drop("empty text", "empty")
        return numbers


def _is_bookkeeping(name: Any) -> bool:
    return folded(name).rpartition("_")[2] in BOOKKEEPING


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _as_python(value: Any) -> Any:
    """An array, a tensor or a tuple as a list."""
    if isinstance(value, tuple) or (isinstance(value, list) and value and hasattr(value[0], "tolist")):
        return list(map(_as_python, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _is_numeric(value: Any) -> bool:
    return all(isinstance(item, int | float) for item in (value if isinstance(value, list) else [value]))


def _closing_id(engine: Engine) -> int | None:
    """The token that the tokenizer puts after a text, if it puts one."""
    encoded = engine.tokenizer("a", return_special_tokens_mask=True)
    return encoded["input_ids"][-1] if encoded["special_tokens_mask"][-1] else None


@dataclass(kw_only=True, eq=False, repr=False)
class TextDataModule(DataModule):
    """Documents joined with EOS and cut into windows of `max_length`. No token is lost.

    With a `MaskedLMCollator`, each window is framed as the tokenizer frames a text: `[CLS] … [SEP]`.
    """

    causal = True
    overflows = ()

    documents: Literal["file", "line", "paragraph"] = "file"
    """What makes one document of a text file."""
    join: bool | None = None
    """Whether windows run across documents. By default text is joined, and rows of `input_ids` are not."""
    stride: int | None = None
    """How far each window of validation and test moves on, for perplexity with context. A token is scored once."""
    add_bos: bool = True
    """Start each document with BOS, where the tokenizer adds one."""
    add_eos: bool = True
    """End each document with EOS."""

    def check_options(self) -> None:
        super().check_options()
        check_choice("documents", self.documents, "file", "line", "paragraph")
        check_count("stride", self.stride)

    @property
    def length_limit(self) -> int:
        return self.max_length or min(_DEFAULT_WINDOW, self.engine.limit or _DEFAULT_WINDOW)

    @property
    def window(self) -> int:
        return self.length_limit

    @property
    def is_masked(self) -> bool:
        return isinstance(self.collator, MaskedLMCollator)

    def make_encoder(self) -> Encoder:
        if self.is_masked:
            return TextEncoder(self.documents, False, self.add_eos, _closing_id(self.engine))
        return TextEncoder(self.documents, self.add_bos, self.add_eos)

    def make_prompt_encoder(self) -> Encoder | None:
        return None if self.is_masked else TextEncoder(self.documents, self.add_bos, add_eos=False)

    def make_view(self, selection: Selection, split: str) -> View:
        if self.stride and self.stride > self.window:
            raise DataError(f"stride={self.stride} would skip tokens between windows of {self.window}. Lower it.")
        ready, predicting = _READY in selection.store.examples.columns, split == "predict"
        joined = not predicting and (not ready if self.join is None else self.join)
        stride = None if split in ("train", "predict") else self.stride
        if not self.is_masked:
            return WindowView(selection, self.window, stride, joined, labelled=not predicting)
        if self.window < 3:
            raise DataError(f"max_length={self.window} leaves no room between a window's special tokens. Raise it.")
        frame = self.engine.bos_id if self.add_bos else None, _closing_id(self.engine)
        return FramedView(selection, self.window, stride, joined, frame, opened=ready)

    def make_collator(self, sampler: Sampler) -> Collator:
        if self.is_masked:  # asked only when a packing sampler has no use for the given collator
            raise DataError("Masked-LM batches cannot be packed. Use TokenBudgetSampler or BucketSampler.")
        return super().make_collator(sampler)

    def make_prompt_collator(self) -> Collator | None:
        return PaddingCollator() if self.is_masked else super().make_prompt_collator()

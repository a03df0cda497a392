"""Rows of text, or of ready token ids, to documents."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import CONTINUES, ROW, Examples
from litfeed.layouts.columns import BOOKKEEPING, TEXT, is_internal_key
from litfeed.layouts.missing import is_missing
from litfeed.layouts.values import is_chat, is_prose, normalize_name
from litfeed.preparation import Encoder, text_field
from litfeed.sources import Fragment, ReadOptions, Row
from litfeed.tokenization import encode_pairs
from litfeed.tokenization.control_tokens import CUT, TYPED_TOKEN_REMARK

TOKENIZED = "_ready"
"""Marks the examples of a source whose rows came as token ids."""


@dataclass
class TextEncoder(Encoder):
    """A record is a text, or a dict of numbers for a row that is already tokenized."""

    schema = TEXT

    documents: Literal["file", "line", "paragraph"] = "file"
    add_bos: bool = True
    add_eos: bool = True
    separator_id: int | None = None
    """What ends a document, if not EOS."""

    def read_options(self) -> ReadOptions:
        return dataclasses.replace(super().read_options(), documents=self.documents, fragments=True)

    def guess_columns(self, rows: list[Row]) -> dict[str, Any]:
        """Return the only column of text, if nothing else in the rows could be what is meant."""
        strings = {name for row in rows for name, value in row.items() if isinstance(value, str)}
        strings = {name for name in strings if not is_internal_key(name) and not _is_bookkeeping(name)}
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
        text = text_field(row, "text")
        if not text or (text.isspace() and not isinstance(text, Fragment)):
            raise Drop("empty text", "empty")
        return text

    def key(self, record: Any) -> bytes:
        if isinstance(record, str):
            return (record.document if isinstance(record, Fragment) else record).encode()
        return super().key(record["input_ids"])

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        rows = np.arange(len(records))
        if not any(isinstance(record, str) for record in records):
            try:
                examples = Examples.from_dicts(records)
            except DataError:  # the default `encode` finds the rows at fault
                examples = super().encode(records, events)
                if not len(examples):
                    return examples
                rows = examples.numbers(ROW)
            ids = examples.ids.with_values(examples.ids.values.astype(self.engine.dtype))
            return examples.with_columns({"input_ids": ids, ROW: rows, TOKENIZED: np.ones(len(rows), bool)})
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

    def encode_row(self, record: Row) -> Row:
        return record

    def _with_tokens_marked(self, records: list[str], events: RowEvents) -> list[str]:
        """Return the texts with the control tokens that are to stay text marked as such."""
        control, texts = self.control_tokens, list(records)
        for index in control.indices_with_tokens(records):
            record = records[index]
            if not control.is_preformatted(record.opening if isinstance(record, Fragment) else record):
                texts[index] = control.mark_text(record, "document")
                if CUT in texts[index]:
                    events.remark(index, TYPED_TOKEN_REMARK, "typed_token")
        return texts

    def _read_ids(self, row: Row) -> Row:
        """Return the numeric columns of a row that comes tokenized, without any padding that it was stored with."""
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
    return normalize_name(name).rpartition("_")[2] in BOOKKEEPING


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _as_python(value: Any) -> Any:
    """Return an array, a tensor or a tuple as a list."""
    if isinstance(value, tuple) or (isinstance(value, list) and value and hasattr(value[0], "tolist")):
        return list(map(_as_python, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _is_numeric(value: Any) -> bool:
    return all(isinstance(item, int | float) for item in (value if isinstance(value, list) else [value]))

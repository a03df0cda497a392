"""Rows of any format as plain token ids, each through its own task's Encoder."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.chat import ChatOptions, ChatReader, ChatTokenizer, WholeChatTokenizer
from litfeed.chat.rows import QUESTION_FIELDS, read_question
from litfeed.datamodules.calibration.views import DECODER_ONLY
from litfeed.datamodules.chat import ChatEncoder
from litfeed.datamodules.instruction.encoder import InstructionEncoder
from litfeed.datamodules.instruction.styles import split_key
from litfeed.datamodules.text.encoder import TOKENIZED, TextEncoder
from litfeed.errors import DataError
from litfeed.events import RowEvents
from litfeed.examples import ROW, Examples
from litfeed.layouts.columns import CALIBRATION
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import is_chat
from litfeed.preparation import Encoder, encode_by_group, text_field
from litfeed.sources import ReadOptions, Row


class _WholeChatEncoder(ChatEncoder):
    @cached_property
    def chats(self) -> ChatTokenizer:
        return WholeChatTokenizer(self.engine, self.options)

    @cached_property
    def reader(self) -> ChatReader:
        return self.options.reader(self.engine, self.leftovers, untrained=True)


@dataclass
class CalibrationEncoder(Encoder):
    """A record is the name of a format, and the record of that format's Encoder."""

    schema = CALIBRATION

    chat: ChatOptions
    style: str | None = None
    special_tokens: bool = True
    joined: bool = False
    separator: str = ""

    def read_options(self) -> ReadOptions:
        return replace(super().read_options(), documents="line")

    def guess_columns(self, rows: list[Row]) -> dict[str, Any]:
        return self._encoders["text"].guess_columns(rows)

    def read(self, row: Row) -> tuple[str, Any]:
        """The schema has hidden the columns of all forms but the row's own."""
        if "input_ids" in row or "decoder_input_ids" in row:
            return "ids", self._read_ids(row)
        if "messages" in row:
            return "chat", self._encoders["chat"].read(row)
        if "text" not in row and not row.keys().isdisjoint(QUESTION_FIELDS):
            if not is_missing(row.get("completion")):
                return "instruction", self._encoders["instruction"].read(row)
            if is_chat(row.get("prompt")) or not all(is_empty(row.get(name)) for name in ("history", "tools")):
                return "chat", self._encoders["chat"].read(row | {"completion": None})
            row = {"text": "\n\n".join(filter(None, [text_field(row, "system", ""), *read_question(row)]))}
        return "text", self._encoders["text"].read({"text": text_field(row, "text")})

    def key(self, record: tuple[str, Any]) -> bytes:
        return super().key((record[0], split_key(record[1])))

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        return encode_by_group([record for _, record in records], [form for form, _ in records], self._encode, events)

    def _encode(self, form: str, records: list[Any], events: RowEvents) -> Examples:
        if form == "text" and self.separator:
            records = [text + self.separator for text in records]
        examples = self._encoders[form].encode(records, events)
        if not len(examples):
            return examples
        if form == "ids":  # rows that came tokenized keep their own columns
            return examples.without([TOKENIZED])
        if form == "instruction" and not self.special_tokens:
            examples = self._without_special_tokens(examples, records)
        return Examples({"input_ids": examples.ids, ROW: examples.numbers(ROW)})

    def _without_special_tokens(self, examples: Examples, records: list[Any]) -> Examples:
        """Take off BOS and EOS. Those that a chat template wrote are part of the text, and stay."""
        style_of, ids, bos = self._encoders["instruction"].style_of, examples.ids, self.engine.bos_id
        added = np.array([style_of(record) != "chat" for record in records])[examples.numbers(ROW)]
        start = 0 if bos is None else added & ids.opens_with(bos)
        return examples.cut(start, ids.lengths - (added & ids.closes_with(self.engine.eos_id)))

    def _read_ids(self, row: Row) -> Row:
        for name, value in row.items():
            if isinstance(value, list) and value and isinstance(value[0], list):
                raise DataError(
                    f'"{name}" has several dimensions, and only flat lists of numbers are kept. '
                    "Leave it out with `transform`, or pass a ready DataLoader as source."
                )
        if row.get("input_ids") is None:
            row = {name.removeprefix("decoder_"): value for name, value in row.items() if value is not None}
            row[DECODER_ONLY] = True
        return self._encoders["ids"].read(row)

    @cached_property
    def _encoders(self) -> dict[str, Any]:
        closes = self.joined or bool(self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"][-1])
        text = TextEncoder(add_bos=self.special_tokens, add_eos=self.special_tokens and closes)
        encoders = {
            "text": text,
            "ids": text,
            "chat": _WholeChatEncoder(self.chat),
            "instruction": InstructionEncoder(self.chat, self.style, train_on_prompt=True),
        }
        return {kind: encoder.bound(self.engine, self.leftovers) for kind, encoder in encoders.items()}

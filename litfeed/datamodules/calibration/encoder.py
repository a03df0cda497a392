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
from litfeed.datamodules.instruction.styles import identity
from litfeed.datamodules.text.datamodule import TextEncoder
from litfeed.errors import DataError
from litfeed.events import RowEvents
from litfeed.examples import ROW, Examples
from litfeed.layouts.columns import CALIBRATION
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import is_chat
from litfeed.preparation import Encoder, text_field
from litfeed.ragged import Array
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

    def reading(self) -> ReadOptions:
        return replace(super().reading(), documents="line")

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
        return super().key((record[0], identity(record[1])))

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        kinds, pieces = np.array([kind for kind, _ in records]), []
        for kind in dict.fromkeys(kinds.tolist()):
            rows = np.flatnonzero(kinds == kind)
            chosen = [records[row][1] for row in rows.tolist()]
            chosen = [text + self.separator for text in chosen] if kind == "text" and self.separator else chosen
            examples = self._encoders[kind].encode(chosen, inner_events := RowEvents())
            events += [(int(rows[index]), event) for index, event in inner_events]
            if len(examples) and kind == "instruction" and not self.special_tokens:
                examples = self._without_special_tokens(examples, chosen)
            if len(examples):
                pieces.append(self._plain(kind, examples, rows))
        return pieces[0] if len(pieces) == 1 else Examples.concatenate(pieces or [Examples({})])

    def _plain(self, kind: str, examples: Examples, rows: Array) -> Examples:
        """Without what only training needs. Rows that were tokenized already keep their own columns."""
        own = [name for name in examples.columns if name[0] != "_" or name == DECODER_ONLY]
        columns = {name: examples.columns[name] for name in (own if kind == "ids" else ["input_ids"])}
        return Examples(columns | {ROW: rows[examples.numbers(ROW)]})

    def _without_special_tokens(self, examples: Examples, records: list[Any]) -> Examples:
        """Those that a chat template wrote are part of the text, and stay."""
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

"""Rows of a pair of answers, or of one answer and a label, to examples."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from litfeed.chat import ChatOptions
from litfeed.chat.alternatives import SAME_ANSWERS, read_alternatives
from litfeed.chat.rows import CHAT_FIELDS, QUESTION_FIELDS, column_name_of, unwrap_requests
from litfeed.datamodules.chat import ChatEncoder
from litfeed.datamodules.instruction.encoder import InstructionEncoder
from litfeed.datamodules.instruction.styles import split_key
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, TRAINED, Examples
from litfeed.layouts.columns import PREFERENCE
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import as_number, as_text, is_chat, is_plain_text
from litfeed.preparation import Encoder, MissingField, encode_by_group
from litfeed.sources import Row

_UP_TO_LAST_GAP = re.compile(r"(.*\S)\s", re.DOTALL)
MIXED_KINDS = "Pairs and unpaired rows with a label cannot share a batch. Use one kind, or convert with `transform`."


class Preference(NamedTuple):
    form: Literal["chat", "instruction", "text"]
    sides: list[Any]
    """Chosen and rejected, or the one answer of an unpaired row, each with its prompt."""
    label: bool | None


@dataclass
class PreferenceEncoder(Encoder):
    """A pair gives two examples, the chosen one first."""

    schema = PREFERENCE

    chat: ChatOptions
    style: str | None = None
    separator: str | None = None

    @cached_property
    def encoders(self) -> dict[str, Any]:
        """The Encoder of each form. "text" is a pair of whole texts, whose shared start is the prompt."""
        encoders = {
            "chat": ChatEncoder(self.chat),
            "instruction": InstructionEncoder(self.chat, self.style, self.separator),
            "text": InstructionEncoder(self.chat, "plain"),
        }
        return {form: encoder.bound(self.engine, self.leftovers) for form, encoder in encoders.items()}

    def read(self, row: Row) -> Preference:
        prompt, chosen, rejected = map(row.get, ("prompt", "chosen", "rejected"))
        if len(row) == 3 and is_plain_text(prompt) and is_plain_text(chosen) and is_plain_text(rejected):
            return self._read_texts(row, [chosen, rejected], None)  # most rows, which need none of the checks below
        reader = self.encoders["chat"].reader
        if holds_chat := any(is_chat(row[field]) for field in CHAT_FIELDS if field in row):
            row = unwrap_requests(reader, row)
        is_pair = "label" not in row or "chosen" in row or "rejected" in row
        label = None if is_pair else _read_label(row["label"])
        fields = _answer_fields(row, is_pair)
        answers = [row[field] for field in fields]
        if "completion" in row and "completion" not in fields:
            self.leftovers.unread(excerpt(column_name_of(row, "completion")), row["completion"], answers)
        if holds_chat or not (is_empty(row.get("messages")) and is_empty(row.get("tools"))):
            rest = {name: value for name, value in row.items() if name not in fields}
            return Preference("chat", read_alternatives(reader, rest, answers), label)
        answers = list(map(as_text, answers, fields))
        if any(map(is_missing, answers)):
            raise Drop("empty answer", "empty")
        return self._read_texts(row, answers, label)

    def _read_texts(self, row: Row, answers: list[Any], label: bool | None) -> Preference:
        is_pair = label is None
        if is_pair and answers[0] == answers[1]:
            raise Drop(SAME_ANSWERS, "same_answers")
        form: Literal["instruction", "text"] = "instruction"
        if is_pair and all(map(is_missing, map(row.get, QUESTION_FIELDS))):
            form, prompt = "text", _shared_text(row, *answers)
            row, answers = row | {"prompt": prompt}, [answer[len(prompt) :] for answer in answers]
        return Preference(form, [self.encoders[form].read(row | {"completion": answer}) for answer in answers], label)

    def key(self, record: Preference) -> bytes:
        return super().key((record.form, list(map(split_key, record.sides)), record.label))

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        is_pair = records[0].label is None
        forms = [record.form if (record.label is None) == is_pair else None for record in records]
        examples = encode_by_group(records, forms, self._encode_form, events)
        if is_pair or not len(examples):
            return examples
        return examples.with_columns(
            {"label": np.array([bool(record.label) for record in records])[examples.numbers(ROW)]}
        )

    def _encode_form(self, form: str | None, records: list[Preference], events: RowEvents) -> Examples:
        """Encode every side with the Encoder of its form, and keep the records of which no side was lost."""
        if form is None:
            for index in range(len(records)):
                events.reject(index, DataError(f"the rows before it are of another kind. {MIXED_KINDS}"))
            return Examples({})
        sides_each, side_events = len(records[0].sides), RowEvents()
        sides = self.encoders[form].encode([side for record in records for side in record.sides], side_events)
        once_a_status = {(side // sides_each, event.status): event for side, event in side_events}
        events += [(index, event) for (index, _), event in once_a_status.items()]
        if not len(sides):
            return sides
        owners = sides.numbers(ROW) // sides_each
        examples = Examples({"input_ids": sides.ids, TRAINED: sides.ragged(TRAINED), ROW: owners})
        examples = examples.without_rows(owners[np.bincount(owners)[owners] != sides_each])
        return _without_equal_pairs(examples, events) if sides_each == 2 else examples


def _answer_fields(row: Row, is_pair: bool) -> list[str]:
    """Return the fields that hold the answers. In ms-swift's rows the ordinary answer is the chosen one."""
    ordinary = "messages" if is_missing(row.get("completion")) and "messages" in row else "completion"
    fields = [ordinary]
    if is_pair:
        fields = [ordinary if "chosen" not in row and "rejected" in row and ordinary in row else "chosen", "rejected"]
    if missing := [field for field in fields if field not in row]:
        raise MissingField(*missing)
    return fields


def _without_equal_pairs(examples: Examples, events: RowEvents) -> Examples:
    """Sides may differ only in what the template or the tokenizer leaves out."""
    ids = examples.ids
    as_long = np.flatnonzero(ids.lengths[::2] == ids.lengths[1::2])
    equal = 2 * as_long[ids.take(2 * as_long).starts_with(ids.take(2 * as_long + 1))]
    rows = examples.numbers(ROW)[equal]
    for row in rows.tolist():
        events.reject(row, Drop(SAME_ANSWERS, "same_answers"))
    return examples.without_rows(rows)


def _read_label(value: Any) -> bool:
    if is_missing(value):
        raise Drop("no label", "no_label")
    if (number := as_number(value)) not in (0, 1):
        raise DataError(f'"label" is {excerpt(value)}; expected true or false.')
    return bool(number)


def _shared_text(row: Row, chosen: str, rejected: str) -> str:
    """Return what both begin with, in whole words, so that each answer keeps its tokens in the full text."""
    shared = os.path.commonprefix([chosen, rejected])  # noqa: RUF071
    if not shared.strip():
        if not row.keys().isdisjoint(QUESTION_FIELDS):
            raise Drop("empty instruction", "empty")
        raise MissingField("prompt", lead="chosen and rejected do not begin alike, and ")
    words = _UP_TO_LAST_GAP.match(shared)
    return words[1] if words else shared

"""Answers that were preferred, and answers that were not."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from litfeed.chat import ChatOptions, TemplateOptions
from litfeed.chat.alternatives import SAME, read_alternatives
from litfeed.chat.rows import CHAT_FIELDS, QUESTION_FIELDS, found_as, without_envelopes
from litfeed.collators import Collator, PackingCollator, PaddingCollator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.chat import ChatEncoder
from litfeed.datamodules.instruction.encoder import InstructionEncoder
from litfeed.datamodules.instruction.styles import check_style, identity
from litfeed.datamodules.preference.collator import PairCollator
from litfeed.datamodules.preference.view import PairView
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, TRAINED, Examples
from litfeed.layouts.columns import PREFERENCE
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import as_number, as_text, is_chat, is_plain_text
from litfeed.preparation import Encoder, MissingField
from litfeed.samplers import Sampler
from litfeed.sources import Row
from litfeed.splits import Selection, View

_UP_TO_LAST_GAP = re.compile(r"(.*\S)\s", re.DOTALL)
_MIXED = "Pairs and unpaired rows with a label cannot share a batch. Use one kind, or convert with `transform`."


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
            row = without_envelopes(reader, row)
        is_pair = "label" not in row or "chosen" in row or "rejected" in row
        label = None if is_pair else _read_label(row["label"])
        fields = _answer_fields(row, is_pair)
        answers = [row[field] for field in fields]
        if "completion" in row and "completion" not in fields:
            self.leftovers.unread(excerpt(found_as(row, "completion")), row["completion"], answers)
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
            raise Drop(SAME, "same_answers")
        form: Literal["instruction", "text"] = "instruction"
        if is_pair and all(map(is_missing, map(row.get, QUESTION_FIELDS))):
            form, prompt = "text", _shared_text(row, *answers)
            row, answers = row | {"prompt": prompt}, [answer[len(prompt) :] for answer in answers]
        return Preference(form, [self.encoders[form].read(row | {"completion": answer}) for answer in answers], label)

    def key(self, record: Preference) -> bytes:
        return super().key((record.form, list(map(identity, record.sides)), record.label))

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        size, pieces = len(records[0].sides), []
        for index, record in enumerate(records):
            if len(record.sides) != size:
                events.reject(index, DataError(f"the rows before it are of another kind. {_MIXED}"))
        for form, encoder in self.encoders.items():
            rows = [index for index, record in enumerate(records) if record.form == form and len(record.sides) == size]
            if not rows:
                continue
            made = encoder.encode([side for row in rows for side in records[row].sides], inner_events := RowEvents())
            events += {
                (rows[side // size], event.status): (rows[side // size], event) for side, event in inner_events
            }.values()
            if len(made):
                owners = made.numbers(ROW) // size
                made = Examples({"input_ids": made.ids, TRAINED: made.ragged(TRAINED), ROW: np.array(rows)[owners]})
                whole = np.bincount(owners)[owners] == size
                made = made if whole.all() else made.take(np.flatnonzero(whole))
                pieces.append(_without_equal_pairs(made, events) if size == 2 else made)
        examples = pieces[0] if len(pieces) == 1 else Examples.concatenate(pieces or [Examples({})])
        if size == 1 and pieces:
            examples.columns["label"] = np.array([bool(record.label) for record in records])[examples.numbers(ROW)]
        return examples


def _answer_fields(row: Row, is_pair: bool) -> list[str]:
    """Where the answers are. In ms-swift's rows the ordinary answer or conversation is the chosen one."""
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
    for row in examples.numbers(ROW)[equal].tolist():
        events.reject(row, Drop(SAME, "same_answers"))
    return examples.take(np.delete(np.arange(len(ids)), [*equal, *(equal + 1)])) if len(equal) else examples


def _read_label(value: Any) -> bool:
    if is_missing(value):
        raise Drop("no label", "no_label")
    if (number := as_number(value)) not in (0, 1):
        raise DataError(f'"label" is {excerpt(value)}; expected true or false.')
    return bool(number)


def _shared_text(row: Row, chosen: str, rejected: str) -> str:
    """What both begin with, in whole words, so that each answer keeps the tokens that it has in the full text."""
    if not (shared := os.path.commonprefix([chosen, rejected])).strip():  # noqa: RUF071
        if not row.keys().isdisjoint(QUESTION_FIELDS):
            raise Drop("empty instruction", "empty")
        raise MissingField("prompt", lead="chosen and rejected do not begin alike, and ")
    return words[1] if (words := _UP_TO_LAST_GAP.match(shared)) else shared


@dataclass(kw_only=True, eq=False, repr=False)
class PreferenceDataModule(TemplateOptions, DataModule):
    """Batches of the chosen rows and then the rejected rows, with labels on the answers. A pair is never parted."""

    style: str | None = None
    """For rows of text: `chat`, `alpaca`, `plain` or a format string, as for instructions."""
    separator: str | None = None
    """What stands between prompt and answer in the plain style, as for instructions."""
    reasoning: Literal["keep", "drop"] = "keep"
    """Whether the reasoning in the answers is scored."""

    def check_options(self) -> None:
        super().check_options()
        check_style(self.style)
        self._is_paired: dict[tuple[str, int], bool] = {}

    def make_encoder(self) -> Encoder:
        chat = self.chat_options(history="single")  # a side is one sequence, also when its answer takes several turns
        return PreferenceEncoder(chat, self.style, self.separator)

    def make_view(self, selection: Selection, split: str) -> View:
        paired = self._is_paired[split, selection.source_id] = "label" not in selection.store.examples.columns
        if any(self._is_paired.get((split, earlier), paired) != paired for earlier in range(selection.source_id)):
            raise DataError(
                f"{selection.store.manifest.source} is of another kind than the sources before it. {_MIXED}"
            )
        if not paired:
            return super().make_view(selection, split)
        return PairView(selection, self.length_limit, self.overflow or self.overflows[0], self.sampler_for(split).packs)

    def make_collator(self, sampler: Sampler) -> Collator:
        return PackingCollator() if sampler.packs else PaddingCollator()

    def wrap_collator(self, collator: Collator) -> Collator:
        return PairCollator(collator)

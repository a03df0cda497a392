"""Answers that were preferred, and answers that were not."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from litfeed.chat import ChatOptions, TemplateOptions
from litfeed.chat.alternatives import SAME, is_chat, read_alternatives
from litfeed.collators import Collator, PackingCollator, PaddingCollator
from litfeed.collators.pairs import PairCollator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.chat import ChatEncoder
from litfeed.datamodules.instruction import InstructionEncoder, check_style
from litfeed.errors import DataError, excerpt
from litfeed.examples import ROW, TRAINED, Examples
from litfeed.preparation import Drop, Encoder, Notes
from litfeed.preparation.encoder import missing_field
from litfeed.samplers import Sampler
from litfeed.sources import Row
from litfeed.views import Selection, View
from litfeed.views.pairs import PairView

_LABELS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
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

    fields = {
        **InstructionEncoder.fields,
        **ChatEncoder.fields,
        "chosen": ("chosen_response", "preferred_output"),
        "rejected": ("rejected_response", "non_preferred_output"),
        "label": ("kto_tag",),
    }

    chat: ChatOptions
    style: str | None = None
    separator: str = ""

    @cached_property
    def encoders(self) -> dict[str, Encoder]:
        return {
            "chat": ChatEncoder(self.chat).bound(self.engine),
            "instruction": InstructionEncoder(self.chat, self.style, self.separator).bound(self.engine),
            "text": InstructionEncoder(self.chat, "plain").bound(self.engine),
        }

    def read(self, row: Row) -> Preference:
        if isinstance(row.get("input"), dict):  # OpenAI keeps the messages and tools there
            row = row | row["input"]
        is_pair = "label" not in row or row.get("chosen") is not None or row.get("rejected") is not None
        label = None if is_pair else _read_label(row["label"])
        is_whole = row.get("completion") is None and "messages" in row
        names = ("chosen", "rejected") if is_pair else ("messages" if is_whole else "completion",)
        for name in names:
            if name not in row:
                raise missing_field(row, name)
            if row[name] is None:
                raise DataError(f'"{name}" is null; expected text or messages.')
        answers = [row[name] for name in names]
        if any(map(is_chat, [*answers, row.get("prompt") or row.get("messages")])):
            return Preference("chat", read_alternatives(row, answers), label)
        if is_pair and answers[0] == answers[1]:
            raise Drop(SAME)
        form: Literal["instruction", "text"] = "instruction"
        if is_pair and row.get("prompt") is None and not row.get("input"):
            form, prompt = "text", _shared_text(row, *map(str, answers))
            row, answers = row | {"prompt": prompt}, [str(answer)[len(prompt) :] for answer in answers]
        return Preference(form, [self.encoders[form].read(row | {"completion": answer}) for answer in answers], label)

    def encode(self, records: list[Any], notes: Notes) -> Examples:
        size, pieces = len(records[0].sides), []
        for index, record in enumerate(records):
            if len(record.sides) != size:
                notes.reject(index, DataError(f"the rows before it are of another kind. {_MIXED}"))
        for form, encoder in self.encoders.items():
            rows = [index for index, record in enumerate(records) if record.form == form and len(record.sides) == size]
            if not rows:
                continue
            made = encoder.encode([side for row in rows for side in records[row].sides], noted := Notes())
            notes += {(rows[side // size], note.fate): (rows[side // size], note) for side, note in noted}.values()
            if len(made):
                owners = made.numbers(ROW) // size
                made = Examples({"input_ids": made.ids, TRAINED: made.ragged(TRAINED), ROW: np.array(rows)[owners]})
                whole = np.bincount(owners)[owners] == size
                pieces.append(made if whole.all() else made.take(np.flatnonzero(whole)))
        examples = pieces[0] if len(pieces) == 1 else Examples.concatenate(pieces or [Examples({})])
        if size == 1 and pieces:
            examples.columns["label"] = np.array([bool(record.label) for record in records])[examples.numbers(ROW)]
        return examples


def _read_label(value: Any) -> bool:
    if (label := _LABELS.get(str(value).strip().lower())) is None:
        raise DataError(f'"label" is {excerpt(value)}; expected true or false.')
    return label


def _shared_text(row: Row, chosen: str, rejected: str) -> str:
    """What both begin with, in whole words, so that each answer keeps the tokens that it has in the full text."""
    if not (shared := os.path.commonprefix([chosen, rejected])).strip():  # noqa: RUF071
        raise DataError(f"chosen and rejected do not begin alike, and {missing_field(row, 'prompt')}")
    return words[1] if (words := _UP_TO_LAST_GAP.match(shared)) else shared


@dataclass(kw_only=True, eq=False, repr=False)
class PreferenceDataModule(TemplateOptions, DataModule):
    """Batches of the chosen rows and then the rejected rows, with labels on the answers. A pair is never parted."""

    style: str | None = None
    """For rows of text: `chat`, `alpaca`, `plain` or a format string, as for instructions."""
    separator: str = ""
    """What stands between prompt and answer in the plain style."""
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

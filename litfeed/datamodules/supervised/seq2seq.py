"""A source text and its target, for encoder-decoder models."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from litfeed.chat.rows import accepted_answers, read_context
from litfeed.datamodules.supervised.base import SupervisedDataModule, absence, settle_overflow
from litfeed.datamodules.supervised.views import LABELLED, REPEAT, LabelledView
from litfeed.errors import DataError, check_count, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, TARGETS, Examples
from litfeed.layouts.columns import SEQ2SEQ
from litfeed.layouts.missing import is_missing
from litfeed.preparation import Encoder, MissingField, text_field
from litfeed.sources import ReadOptions, Row
from litfeed.splits import Selection, View
from litfeed.tokenization.inputs import Inputs, call_settings
from litfeed.tokenization.literals import CUT, TYPED

_LOST = "_lost"
"""How many tokens were cut from a target."""


class Pair(NamedTuple):
    source: str
    targets: list[str]
    absence: str
    is_ready_made: bool


@dataclass
class Seq2SeqEncoder(Encoder):
    schema = SEQ2SEQ

    prefix: str = ""
    limit: int | None = None
    target_limit: int | None = None
    overflow: str = "truncate"
    tokenizer_settings: Any = None

    @cached_property
    def sides(self) -> tuple[Inputs, Inputs]:
        return Inputs(self.engine, self.limit), Inputs(self.engine, self.target_limit, target=True)

    def reading(self) -> ReadOptions:
        return ReadOptions(super().reading().names, documents="line")

    def optional_fields(self) -> tuple[str, ...]:
        return ("target",)

    def read(self, row: Row) -> Pair:
        if "source" not in row and "context" not in row:
            raise MissingField("source", hint=_advice_for_languages(row.get("translation")))
        source = " ".join(_texts(row, "source"))
        if "context" in row:
            source = "\n\n".join(filter(None, [source, read_context(row, source)]))
        if is_missing(source):
            raise Drop("empty source", "empty")
        targets = list(dict.fromkeys(accepted_answers(row["target"]))) if "answers" in row else _texts(row, "target")
        return Pair(source, list(filter(str.strip, targets)), absence(row, "target"), "prompt" in row)

    def key(self, record: Pair) -> bytes:
        return super().key(record[:3])

    def encode(self, records: list[Pair], events: RowEvents) -> Examples:
        sources, typed = self.sides[0].mark_typed([record.source for record in records], "input")
        for row in typed:
            if records[row].is_ready_made:
                sources[row] = sources[row].replace(CUT, "")
            else:
                events.remark(row, TYPED, "typed_token")
        targets = [target for record in records for target in record.targets or [""]]
        targets, typed = self.sides[1].mark_typed(targets, "answer")
        inputs, cut = self.sides[0].encode([self.prefix + source for source in sources])
        outputs, lost = self.sides[1].encode(targets)
        counts = np.array([len(record.targets) for record in records])
        rows = np.arange(len(records)).repeat(np.maximum(counts, 1))
        for row in rows[typed].tolist():
            events.remark(row, TYPED, "typed_token")
        for row, record in enumerate(records):
            if record.absence or len(record.targets) > 1:
                events.remark(row, record.absence or "several targets, so an example for each")
        ids = inputs.ids if len(rows) == len(records) else inputs.ids.take(rows)
        own = {TARGETS: outputs.ids.lengths.astype(np.int32), _LOST: lost.astype(np.int32), LABELLED: counts[rows] > 0}
        repeats = np.diff(rows, prepend=-1) == 0
        examples = Examples({"input_ids": ids, "labels": outputs.ids, ROW: rows, REPEAT: repeats} | own)
        cause = f"source longer than max_length={self.limit}"
        examples = settle_overflow(examples, cut[rows] > 0, cause, self.overflow, events)
        cause = f"target longer than max_target_length={self.target_limit}"
        return settle_overflow(examples, examples.numbers(_LOST) > 0, cause, self.overflow, events)


def _advice_for_languages(translation: Any) -> str:
    if not isinstance(translation, dict) or len(translation) != 2:
        return ""
    source, target = (excerpt(f"translation.{language}") for language in translation)
    return f'Say which way to translate, as with columns={{"source": {source}, "target": {target}}}.'


def _texts(row: Row, field: str) -> list[str]:
    """The texts that are not blank, of a field that holds one or a list."""
    if type(value := row.get(field, "")) is str:
        return [] if is_missing(value) else [value]
    if not isinstance(value, list | tuple):
        value = [text_field(row, field, "")]
    elif not all(isinstance(item, str) for item in value):
        raise DataError(f'"{field}" is {excerpt(value)}; expected a text or a list of texts.')
    return [text for text in value if text and not text.isspace()]


@dataclass(kw_only=True, eq=False, repr=False)
class Seq2SeqDataModule(SupervisedDataModule):
    """`input_ids` for the encoder and `labels` for the decoder. Both count against a batch's budget."""

    label_field = "target"
    label_advice = ", its file with Source(..., aligned_with=...)"

    prefix: str = ""
    """Put before every source, such as `summarize: ` for T5."""
    max_target_length: int | None = None
    """The most tokens in a target. By default `max_length`."""

    def check_options(self) -> None:
        super().check_options()
        check_count("max_target_length", self.max_target_length)

    def make_encoder(self) -> Encoder:
        limits = self.length_limit, self.max_target_length or self.length_limit
        return Seq2SeqEncoder(self.prefix, *limits, self.overflow or self.overflows[0], call_settings(self.engine))

    def make_labelled_view(self, selection: Selection) -> View:
        view = LabelledView(selection, streams=("input_ids", "labels"))
        if self.max_target_length is None:  # no one asked for targets to be cut, so the loss is checked
            view.lost_targets = int(selection.store.examples.numbers(_LOST)[view.indices].sum())
        return view

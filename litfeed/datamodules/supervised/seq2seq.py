"""A source text and its target, for encoder-decoder models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from litfeed.chat.rows import accepted_answers, read_context
from litfeed.columns import Column
from litfeed.datamodules.supervised.base import SupervisedDataModule, SupervisedEncoder
from litfeed.datamodules.supervised.views import LABELLED, REPEAT, LabelledView
from litfeed.errors import DataError, check_count, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, TARGETS, Examples
from litfeed.kinds import IGNORE, Tokens
from litfeed.layouts.columns import SEQ2SEQ
from litfeed.layouts.missing import is_missing
from litfeed.preparation import Encoder, MissingField, text_field
from litfeed.samplers import EqualLabelsSampler, Sampler
from litfeed.sources import ReadOptions, Row
from litfeed.splits import LengthLimit, Selection, View
from litfeed.tokenization.control_tokens import CUT, TYPED_TOKEN_REMARK
from litfeed.tokenization.inputs import InputEncoder, call_settings

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

_LOST = "_lost"
"""How many tokens were cut from a target."""


class Pair(NamedTuple):
    source: str
    targets: list[str]
    lacking: str
    """See `SupervisedEncoder.columns_if_lacking`."""
    is_preformatted: bool


@dataclass
class Seq2SeqEncoder(SupervisedEncoder):
    schema = SEQ2SEQ

    outputs = {"labels": Tokens(pad=IGNORE, mask=False)}

    prefix: str
    source_limit: LengthLimit
    target_limit: LengthLimit
    tokenizer_settings: tuple[Any, ...] = ()
    """Only for the cache key."""

    @cached_property
    def sides(self) -> tuple[InputEncoder, InputEncoder]:
        return InputEncoder(self.engine, self.source_limit.max_length), InputEncoder(
            self.engine, self.target_limit.max_length, target=True
        )

    def read_options(self) -> ReadOptions:
        return replace(super().read_options(), documents="line")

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
        return Pair(source, list(filter(str.strip, targets)), self.columns_if_lacking(row, "target"), "prompt" in row)

    def key(self, record: Pair) -> bytes:
        return super().key(record[:3])

    def encode(self, records: list[Pair], events: RowEvents) -> Examples:
        sources, typed = self.sides[0].mark_typed([record.source for record in records], "input")
        for row in typed:
            if records[row].is_preformatted:
                sources[row] = sources[row].replace(CUT, "")
            else:
                events.remark(row, TYPED_TOKEN_REMARK, "typed_token")
        targets = [target for record in records for target in record.targets or [""]]
        targets, typed = self.sides[1].mark_typed(targets, "answer")
        inputs, cut = self.sides[0].encode([self.prefix + source for source in sources])
        outputs, lost = self.sides[1].encode(targets)
        counts = np.array([len(record.targets) for record in records])
        rows = np.arange(len(records)).repeat(np.maximum(counts, 1))
        for row in rows[typed].tolist():
            events.remark(row, TYPED_TOKEN_REMARK, "typed_token")
        self.remark_on_lacking(records, events)
        for row in np.flatnonzero(counts > 1).tolist():
            events.remark(row, "several targets, so an example for each", "several_targets")
        columns: dict[str, Column] = {
            "input_ids": inputs.ids if len(rows) == len(records) else inputs.ids.take(rows),
            "labels": outputs.ids,
            ROW: rows,
            REPEAT: np.diff(rows, prepend=-1) == 0,
            TARGETS: outputs.ids.lengths.astype(np.int32),
            LABELLED: counts[rows] > 0,
            _LOST: lost.astype(np.int32),
        }
        examples = self.source_limit.apply_to_cut(Examples(columns, self.outputs), cut[rows] > 0, events)
        return self.target_limit.apply_to_cut(examples, examples.numbers(_LOST) > 0, events)


def _advice_for_languages(translation: Any) -> str:
    if not isinstance(translation, dict) or len(translation) != 2:
        return ""
    source, target = (excerpt(f"translation.{language}") for language in translation)
    return f'Say which way to translate, as with columns={{"source": {source}, "target": {target}}}.'


def _require_target_language(tokenizer: "PreTrainedTokenizerBase") -> None:
    """Without one, the tokenizers of NLLB and mBART mark every target as being in the source's language."""
    if getattr(tokenizer, "src_lang", None) and not getattr(tokenizer, "tgt_lang", None):
        raise DataError(
            f"{type(tokenizer).__name__} marks each text with its language, and has no tgt_lang. As tokenizer, give "
            "AutoTokenizer.from_pretrained(name, src_lang=..., tgt_lang=...), or a folder that it was saved to."
        )


def _texts(row: Row, field: str) -> list[str]:
    """Return the texts that are not blank, of a field that holds one or a list."""
    value = row.get(field, "")
    if type(value) is str:
        return [] if is_missing(value) else [value]
    if not isinstance(value, list | tuple):
        value = [text_field(row, field, "")]
    elif not all(isinstance(item, str) for item in value):
        raise DataError(f'"{field}" is {excerpt(value)}; expected a text or a list of texts.')
    return [text for text in value if text and not text.isspace()]


class Seq2SeqDataModule(SupervisedDataModule):
    """`input_ids` for the encoder and `labels` for the decoder. Both count against a batch's budget.

    Args:
        max_length: The most tokens in a source. By default the tokenizer's own limit.
        prefix: Text to put before every source, such as `"summarize: "` for T5.
        max_target_length: The most tokens in a target. By default `max_length`.

    Example:
        data = Seq2SeqDataModule(Source("news.en", aligned_with="news.de"), "google-t5/t5-small")
    """

    label_field = "target"
    label_advice = ", its file with Source(..., aligned_with=...)"

    prefix: str = ""
    max_target_length: int | None = None

    def check_options(self) -> None:
        super().check_options()
        check_count("max_target_length", self.max_target_length)

    def make_encoder(self) -> Encoder:
        _require_target_language(self.engine.tokenizer)
        source_limit = self.overflow_policy.for_stream("source")
        target_limit = self.overflow_policy.for_stream(
            "target", "max_target_length", self.max_target_length or self.length_limit
        )
        return Seq2SeqEncoder(self.prefix, source_limit, target_limit, call_settings(self.engine))

    def budget_sampler(self, max_tokens: int | None) -> Sampler:
        return EqualLabelsSampler(max_tokens)

    def make_labelled_view(self, selection: Selection) -> View:
        view = LabelledView(selection)
        if len(view):
            view.targets = view.stream_lengths()["labels"]
        if self.max_target_length is None:  # no one asked for targets to be cut, so the loss is checked
            view.lost_targets = int(selection.store.examples.numbers(_LOST)[view.indices].sum())
        return view

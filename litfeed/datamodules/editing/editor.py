"""An editor text and a target text, for hypernetworks and model editing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from litfeed.collators import Collator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.editing.collator import EDITOR, TARGET, EditorCollator
from litfeed.errors import DataError, check_choice, check_count
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.kinds import IGNORE, Tokens
from litfeed.layouts.columns import EDITOR as EDITOR_ROWS
from litfeed.layouts.columns import Schema
from litfeed.preparation import Encoder, text_field
from litfeed.ragged import Array
from litfeed.samplers import Sampler
from litfeed.sources import Row
from litfeed.splits import ExampleView, LengthLimit, Selection, Split, View
from litfeed.tokenization.control_tokens import TYPED_TOKEN_REMARK, TextKind
from litfeed.tokenization.fast_backends import encode_distinct


class Edit(NamedTuple):
    editor: str
    target: str
    output: str | None = None


Limits = dict[str, LengthLimit]
"""The limit of each stream."""


@dataclass
class EditorEncoder(Encoder):
    """A dataset's own Encoder defines `read`, and `edits` if its records are not single edits."""

    schema: ClassVar[Schema | None] = EDITOR_ROWS

    outputs = {EDITOR: Tokens(), TARGET: Tokens(), "labels": Tokens(pad=IGNORE, mask=False)}

    limits: Limits

    def read(self, row: Row) -> Any:
        output = text_field(row, "output") if "output" in row else None
        edit = Edit(text_field(row, "editor"), text_field(row, "target"), output)
        for name, text in zip(Edit._fields, edit, strict=True):
            if text is not None and not text.strip():
                raise Drop(f"empty {name} text", "empty")
        return edit

    def edits(self, record: Any) -> list[Edit]:
        return [record]

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        return self.limited(self.tokenized(records, events), events)

    def tokenized(self, records: list[Any], events: RowEvents) -> Examples:
        made = [self.edits(record) for record in records]
        rows = np.arange(len(made)).repeat([len(edits) for edits in made])
        editors, targets, outputs = zip(*(edit for edits in made for edit in edits), strict=True)
        engine = self.engine

        def marked(texts: Sequence[str], kind: TextKind) -> list[str]:
            texts, typed = self.control_tokens.mark_all(texts, kind)
            for row in rows[typed].tolist():
                events.remark(row, TYPED_TOKEN_REMARK, "typed_token")
            return texts

        editor_ids = encode_distinct(self.control_tokens.encode, marked(editors, "input"))  # one serves many targets
        target_ids = self.control_tokens.encode(marked(targets, "input"))
        examples = Examples({EDITOR: editor_ids, TARGET: target_ids, ROW: rows}, self.outputs)
        if not any(outputs):
            return examples
        if (bos := self.bos_id) is not None:
            ids = examples.ragged(TARGET)
            examples.columns[TARGET] = ids.prepend(bos, ~ids.opens_with(bos))
        labels = self.control_tokens.encode(marked([output or "" for output in outputs], "answer"))
        examples.columns["labels"] = labels.append(engine.eos_id, ~labels.closes_with(engine.eos_id))
        lacking = DataError('the row has no "output", though other rows have one.')
        return reject_rows(examples, rows[[output is None for output in outputs]], lacking, events)

    def limited(self, examples: Examples, events: RowEvents) -> Examples:
        for stream, limit in self.limits.items():
            if stream in examples.columns:
                examples = limit.apply(examples, stream, events)
        return examples

    @property
    def bos_id(self) -> int | None:
        """The tokenizer's BOS, also where it does not add one by itself."""
        return self.tokenizer.bos_token_id if self.engine.bos_id is None else self.engine.bos_id


def reject_rows(examples: Examples, rows: Array, cause: Drop | DataError, events: RowEvents) -> Examples:
    """Reject these rows, and return the examples of the others."""
    for row in set(rows.tolist()):
        events.reject(row, cause)
    return examples.without_rows(rows)


class FixedWidthView(ExampleView):
    """For editor texts and targets that are padded to `width` together, all of which counts against the budget."""

    def __init__(self, selection: Selection, width: int) -> None:
        super().__init__(selection)
        self.lengths = self.stream_lengths().get("labels", np.zeros(len(self), np.int64)) + width

    def budgeted_streams(self) -> dict[str, Array]:
        return View.budgeted_streams(self)


class EditorDataModule(DataModule):
    """Batches of an editor text, a target text and, where the rows have an output, its `labels`.

    Args:
        max_length: The most tokens in each of the three. By default the tokenizer's own limit.
        overflow: How to handle a text over its limit: `truncate` (the default), `drop` or `error`.
        editor_max_length: The most tokens in an editor text. By default `max_length`.
        target_max_length: The most tokens in a target. By default `max_length`.
        editor_padding_side: The side on which editor texts are padded.
        target_padding_side: The side on which targets are padded. By default left if there is an output, and otherwise
            right.
        pad_to_max_length: Pad the editor text and the target to their limits, and not to the batch's longest.

    Example:
        data = EditorDataModule("edits.jsonl", "distilbert/distilgpt2", editor_max_length=64)
    """

    overflows = ("truncate", "drop", "error")
    loss_per_example = True

    editor_max_length: int | None = None
    target_max_length: int | None = None
    editor_padding_side: Literal["left", "right"] = "right"
    target_padding_side: Literal["left", "right"] | None = None
    pad_to_max_length: bool = False

    def check_options(self) -> None:
        check_count("editor_max_length", self.editor_max_length)
        check_count("target_max_length", self.target_max_length)
        check_choice("editor_padding_side", self.editor_padding_side, "left", "right")
        check_choice("target_padding_side", self.target_padding_side, None, "left", "right")
        if self.pad_to_max_length and not all(self._widths):
            raise DataError(
                "pad_to_max_length needs a width for each stream. Set editor_max_length and target_max_length."
            )
        super().check_options()

    @property
    def limits(self) -> Limits:
        common = self.overflow_policy
        return {
            EDITOR: common.for_stream("editor text", "editor_max_length", self.editor_max_length),
            TARGET: common.for_stream("target text", "target_max_length", self.target_max_length),
            "labels": common.for_stream("output text"),
        }

    @property
    def _widths(self) -> tuple[int, int]:
        """What the editor text and the target are padded to; 0 for the batch's longest."""
        if not self.pad_to_max_length:
            return 0, 0
        return self.editor_max_length or self.max_length or 0, self.target_max_length or self.max_length or 0

    def make_encoder(self) -> Encoder:
        return EditorEncoder(self.limits)

    def make_view(self, selection: Selection, split: str) -> View:
        # The Encoder has applied the limits.
        return FixedWidthView(selection, sum(self._widths)) if self.pad_to_max_length else ExampleView(selection)

    def make_splits(self, predicting: bool) -> dict[str, Split]:
        splits = super().make_splits(predicting)
        for name, split in splits.items():
            if len({"labels" in view.served.streams() for view in split.views}) > 1:
                raise DataError(
                    f'Only some sources of the {name} split have an "output". Give one to each, or to none.'
                )
        return splits

    def make_collator(self, sampler: Sampler) -> Collator:
        super().make_collator(sampler)  # refuses packing
        editor_length, target_length = self._widths
        return EditorCollator(
            editor_side=self.editor_padding_side,
            target_side=self.target_padding_side,
            editor_length=editor_length or None,
            target_length=target_length or None,
        )

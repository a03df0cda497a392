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
from litfeed.layouts.columns import EDITOR as EDITOR_ROWS
from litfeed.layouts.columns import Schema
from litfeed.preparation import Encoder, text_field
from litfeed.ragged import Array
from litfeed.samplers import Sampler
from litfeed.sources import Row
from litfeed.splits import ExampleView, Selection, View
from litfeed.tokenization.literals import TYPED, TextKind
from litfeed.tokenization.quick import encode_distinct


class Edit(NamedTuple):
    editor: str
    target: str
    output: str | None = None


class Limits(NamedTuple):
    editor: int | None = None
    target: int | None = None
    output: int | None = None
    overflow: str = "truncate"


@dataclass
class EditorEncoder(Encoder):
    """A dataset's own Encoder defines `read`, and `edits` if its records are not single edits."""

    schema: ClassVar[Schema | None] = EDITOR_ROWS

    limits: Limits

    def read(self, row: Row) -> Any:
        edit = Edit(*(text_field(row, name) for name in ("editor", "target", *{"output"} & row.keys())))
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
                events.remark(row, TYPED, "typed_token")
            return texts

        editor_ids = encode_distinct(self.control_tokens.encode, marked(editors, "input"))  # one serves many targets
        examples = Examples(
            {EDITOR: editor_ids, TARGET: self.control_tokens.encode(marked(targets, "input")), ROW: rows}
        )
        if not any(outputs):
            return examples
        if (bos := self.bos_id) is not None:
            ids = examples.ragged(TARGET)
            examples.columns[TARGET] = ids.prepend(bos, ~ids.opens_with(bos))
        labels = self.control_tokens.encode(marked([output or "" for output in outputs], "answer"))
        examples.columns["labels"] = labels.append(engine.eos_id, ~labels.closes_with(engine.eos_id))
        lacking = DataError('the row has no "output", though other rows have one.')
        return without(examples, rows[[output is None for output in outputs]], lacking, events)

    def limited(self, examples: Examples, events: RowEvents) -> Examples:
        for name, column, limit in zip(Edit._fields, (EDITOR, TARGET, "labels"), self.limits[:3], strict=True):
            if limit is None or column not in examples.columns:
                continue
            if not len(rows := examples.numbers(ROW)[examples.ragged(column).lengths > limit]):
                continue
            cause = f"{name} text longer than {limit} tokens"
            if self.limits.overflow == "truncate":
                examples.columns[column] = examples.ragged(column).cut(stop=limit)
                for row in set(rows.tolist()):
                    events.cut(row, cause)
            elif self.limits.overflow == "drop":
                examples = without(examples, rows, Drop(cause), events)
            else:
                examples = without(examples, rows, DataError(f"{cause}. Raise the limit, or set overflow."), events)
        return examples

    @property
    def bos_id(self) -> int | None:
        """The tokenizer's BOS, also where it does not add one by itself."""
        return self.tokenizer.bos_token_id if self.engine.bos_id is None else self.engine.bos_id


def without(examples: Examples, rows: Array, cause: Drop | DataError, events: RowEvents) -> Examples:
    """The examples of all other rows."""
    for row in set(rows.tolist()):
        events.reject(row, cause)
    return examples.take(np.flatnonzero(~np.isin(examples.numbers(ROW), rows))) if len(rows) else examples


@dataclass(kw_only=True, eq=False, repr=False)
class EditorDataModule(DataModule):
    """Batches of an editor text, a target text and, where the rows have an output, its `labels`."""

    overflows = ("truncate", "drop", "error")

    editor_max_length: int | None = None
    """The most tokens in an editor text. By default `max_length`."""
    target_max_length: int | None = None
    """The most tokens in a target. By default `max_length`."""
    editor_padding_side: Literal["left", "right"] = "right"
    """Where an editor text is padded."""
    target_padding_side: Literal["left", "right"] | None = None
    """Where a target is padded. By default left if there is an output, and else right."""
    pad_to_max_length: bool = False
    """Pad the editor text and the target to their limits, not to the batch's longest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._has_output: dict[tuple[str, int], bool] = {}

    def check_options(self) -> None:
        super().check_options()
        check_count("editor_max_length", self.editor_max_length)
        check_count("target_max_length", self.target_max_length)
        check_choice("editor_padding_side", self.editor_padding_side, "left", "right")
        check_choice("target_padding_side", self.target_padding_side, None, "left", "right")
        if self.pad_to_max_length and not all(self._widths):
            raise DataError(
                "pad_to_max_length needs a width for each stream. Set editor_max_length and target_max_length."
            )

    @property
    def limits(self) -> Limits:
        limit = self.length_limit
        return Limits(
            self.editor_max_length or limit, self.target_max_length or limit, limit, self.overflow or "truncate"
        )

    @property
    def _widths(self) -> tuple[int, int]:
        """What the editor text and the target are padded to; 0 for the batch's longest."""
        if not self.pad_to_max_length:
            return 0, 0
        return self.editor_max_length or self.max_length or 0, self.target_max_length or self.max_length or 0

    def make_encoder(self) -> Encoder:
        return EditorEncoder(self.limits)

    def make_view(self, selection: Selection, split: str) -> View:
        labels = ["labels"] if "labels" in selection.store.examples.columns else []
        self._has_output[split, selection.source_id] = bool(labels)
        if len({has for (other, _), has in self._has_output.items() if other == split}) > 1:
            raise DataError(f'Only some sources of the {split} split have an "output". Give one to each, or to none.')
        if not self.pad_to_max_length:
            return ExampleView(selection, streams=[EDITOR, TARGET, *labels])
        view = ExampleView(selection, streams=labels or [TARGET])
        view.lengths = view.lengths * len(labels) + sum(self._widths)  # the budget counts padding
        return view

    def make_collator(self, sampler: Sampler) -> Collator:
        super().make_collator(sampler)  # refuses packing
        editor_length, target_length = self._widths
        return EditorCollator(
            editor_side=self.editor_padding_side,
            target_side=self.target_padding_side,
            editor_length=editor_length or None,
            target_length=target_length or None,
        )

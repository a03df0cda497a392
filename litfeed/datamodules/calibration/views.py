"""Calibration examples. Nothing in them is trained, so every token counts alike."""

import numpy as np

from litfeed.errors import DataError
from litfeed.events import RowEvent
from litfeed.examples import Examples
from litfeed.ragged import Array
from litfeed.splits.selection import Selection
from litfeed.splits.view import View, with_labels
from litfeed.splits.windows import WindowView

SOURCE_ROW = "_source_row"
"""The row's number in its source, where the store holds only some of the rows."""
DECODER_ONLY = "_decoder_only"
"""The row has `decoder_input_ids` alone. They are stored as `input_ids`, which lengths and cuts go by."""


class RowView(View):
    """One example a row, cut at `max_length`.

    Args:
        longest: Keep only this many, the longest.
    """

    def __init__(self, selection: Selection, max_length: int | None, overflow: str, longest: int | None) -> None:
        super().__init__(selection)
        indices = selection.examples
        lengths = self.store.examples.ids.lengths[indices]
        limit = max_length or int(lengths.max(initial=0))
        over = lengths > limit
        kept = np.flatnonzero(~over) if overflow == "drop" else np.arange(len(indices))
        if longest is not None:
            kept = np.sort(kept[(-lengths[kept]).argsort(kind="stable")[:longest]])
        self.indices, self.lengths = indices[kept], lengths[kept].clip(max=limit)
        self.targets, self.rows = self.lengths, _source_rows(self, self.indices)
        if len(long := np.flatnonzero(over) if overflow == "drop" else kept[over[kept]]):
            rows, cause = self.store.rows[indices[long]], f"longer than max_length={max_length}"
            if overflow == "error":
                raise DataError(
                    f"{self.store.place(rows[0])}: the example has {lengths[long[0]]} tokens, more than "
                    f"max_length={max_length}; {len(long)} in all are. Raise max_length, or choose another overflow."
                )
            lost = int(lengths[kept].sum() - self.lengths.sum())
            event = (
                RowEvent("dropped", "other", cause)
                if overflow == "drop"
                else RowEvent("cut", "other", f"{cause}, losing {lost:,} tokens")
            )
            self.events = {event: np.unique(rows)}

    def take(self, indices: Array) -> Examples:
        return _named(self, with_labels(Examples(self._columns).take(self.indices[indices], self.lengths[indices])))


class ChunkView(WindowView):
    """Up to `count` chunks of exactly `width` tokens of the joined rows."""

    def __init__(self, selection: Selection, width: int, count: int | None) -> None:
        super().__init__(selection, width, labelled=False)
        if not len(self):
            return
        whole = int(np.count_nonzero(self.lengths[:count] == width))
        if left := int(self.lengths[whole:].sum()):
            self.events = {
                RowEvent("cut", "other", f"{left:,} tokens are left over after the last chunk"): self.rows[whole:][:1]
            }
        self.lengths = self.targets = self.lengths[:whole]
        self.rows = _source_rows(self, self._documents[:whole])

    def take(self, indices: Array) -> Examples:
        return _named(self, super().take(indices))


def _source_rows(view: View, indices: Array) -> Array:
    stored = view.store.examples
    return (stored.numbers(SOURCE_ROW) if SOURCE_ROW in stored.columns else view.store.rows)[indices]


def _named(view: View, examples: Examples) -> Examples:
    if DECODER_ONLY in view.store.examples.columns:
        examples.columns["decoder_input_ids"] = examples.columns.pop("input_ids")
    return examples

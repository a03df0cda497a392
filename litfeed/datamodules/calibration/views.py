"""Calibration examples. Nothing in them is trained, so every token counts alike."""

import numpy as np
from msgspec.structs import replace

from litfeed.events import RowEvent
from litfeed.examples import Examples
from litfeed.kinds import Tokens
from litfeed.ragged import Array
from litfeed.splits import ExampleView, LengthLimit, Selection, WindowView

DECODER_ONLY = "_decoder_only"
"""The row has `decoder_input_ids` alone. They are stored as `input_ids`, so that they can be joined into chunks."""


class RowView(ExampleView):
    """One example a row.

    Args:
        selection: The rows.
        limit: What happens to a long one.
        count: Keep only this many, the longest.
    """

    def __init__(self, selection: Selection, limit: LengthLimit, count: int | None) -> None:
        indices = selection.examples
        super().__init__(selection, limit, indices if count is None else _longest(selection, indices, limit, count))
        cut_event = limit.event("cut")
        if cut_event in self.events:
            cause = f"{cut_event.cause}, losing {self.lost_targets:,} tokens"
            self.events[cut_event._replace(cause=cause)] = self.events.pop(cut_event)
        self.lost_targets = 0  # none of them would have been trained

    def count_targets(self, indices: Array, lengths: dict[str, Array], *, is_cut: bool) -> Array:
        return np.sum(list(lengths.values()), axis=0)

    def take(self, indices: Array) -> Examples:
        return _with_own_name(super().take(indices), self.store.examples)


class ChunkView(WindowView):
    """Up to `count` chunks of exactly `width` tokens of the joined rows."""

    def __init__(self, selection: Selection, width: int, count: int | None) -> None:
        super().__init__(selection, width, labelled=False)
        whole = int(np.count_nonzero(self.lengths[:count] == width))
        if left := int(self.lengths[whole:].sum()):
            event = RowEvent("cut", "left_over", f"{left:,} tokens are left over after the last chunk")
            self.add_event(event, self.store.rows[self.documents[whole : whole + 1]])
        self.lengths = self.targets = self.lengths[:whole]
        self.rows = self.rows[:whole]

    def take(self, indices: Array) -> Examples:
        return _with_own_name(super().take(indices), self.store.examples)


def _longest(selection: Selection, indices: Array, limit: LengthLimit, count: int) -> Array:
    """Return the `count` longest examples. Those that the limit drops come on top, so that they are reported."""
    lengths = selection.store.examples.ids.lengths[indices]
    chosen = np.zeros(len(indices), bool)
    if limit.overflow == "drop":
        chosen[limit.exceeded_by(lengths)] = True
    others = np.flatnonzero(~chosen)
    chosen[others[(-lengths[others]).argsort(kind="stable")[:count]]] = True
    return indices[chosen]


def _with_own_name(examples: Examples, stored: Examples) -> Examples:
    if DECODER_ONLY not in stored.columns:
        return examples
    name = "decoder_input_ids"
    kinds = {other: replace(examples.kind(other), of=name) for other in examples.per_token() if other != "input_ids"}
    return examples.with_columns({name: examples.ids}, kinds | {name: Tokens()}).without(["input_ids"])

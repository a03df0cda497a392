"""One source's part of a split, as the examples that a model gets."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from litfeed.errors import DataError
from litfeed.events import RowEvent
from litfeed.examples import CUTS, IGNORE, TARGETS, TRAINED, Examples
from litfeed.ragged import Array, Ragged
from litfeed.splits.selection import Selection

_RECOUNTED_AT_ONCE = 1024


class View(ABC):
    lengths: Array
    """What each example takes of a batch's budget."""
    targets: Array
    """Each example's labels after the shift by one."""
    rows: Array
    """Each example's row in the source."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.store = selection.store
        self.events: dict[RowEvent, Array] = {}
        """The rows that the view itself dropped or cut."""
        self.guesses: list[str] = []
        """What the view itself decided about the data, to be named at setup."""
        self.lost_targets = 0
        stored = self.store.examples.columns
        self._columns = {name: column for name, column in stored.items() if name[0] != "_" or name == TRAINED}

    def __len__(self) -> int:
        return len(self.lengths)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_columns": list(self._columns)}  # the store maps its files again; they are not copied

    def __setstate__(self, state: dict[str, list[str]]) -> None:
        vars(self).update(state)
        self._columns = {name: self.store.examples.columns[name] for name in state["_columns"]}

    @abstractmethod
    def take(self, indices: Array) -> Examples:
        """The examples, with `labels` wherever the store says which tokens are trained."""


def with_labels(examples: Examples) -> Examples:
    if (trained := examples.columns.pop(TRAINED, None)) is not None:
        assert isinstance(trained, Ragged)
        examples.columns["labels"] = trained.with_values(
            np.where(trained.values, examples.ids.values, np.int64(IGNORE))
        )
    return examples


class ExampleView(View):
    """The stored examples, one for one, within a length limit.

    Args:
        overflow: For a longer example: "error", "truncate", "whole_turns", or anything else to drop it.
        streams: The columns that are each padded on their own, and so all count against a budget.
    """

    def __init__(
        self,
        selection: Selection,
        max_length: int | None = None,
        overflow: str = "drop",
        streams: Sequence[str] = ("input_ids",),
    ) -> None:
        super().__init__(selection)
        self.indices = selection.examples
        self._kept_lengths: Array | None = None
        stored = self.store.examples
        if not len(self.indices):
            self.lengths = self.targets = self.rows = self.indices
            return
        widths = [stored.ragged(name).lengths[self.indices] for name in streams]
        self.lengths = widths[0] if len(widths) == 1 else padded_bound(np.stack(widths, axis=1))
        self.targets = stored.numbers(TARGETS)[self.indices] if TARGETS in stored.columns else self.lengths
        if max_length is not None and self.lengths.max() > max_length:
            self._limit(max_length, overflow)
        self.rows = self.store.rows[self.indices]

    def take(self, indices: Array) -> Examples:
        kept = None if self._kept_lengths is None else self._kept_lengths[indices]
        return with_labels(Examples(self._columns).take(self.indices[indices], kept))

    def keep(self, kept: Array) -> None:
        """Leave out the examples that are not `kept`."""
        self.indices, self.rows = self.indices[kept], self.rows[kept]
        self.lengths, self.targets = self.lengths[kept], self.targets[kept]
        self._kept_lengths = None if self._kept_lengths is None else self.lengths

    def _limit(self, max_length: int, overflow: str) -> None:
        long = np.flatnonzero(self.lengths > max_length)
        rows = self.store.rows[self.indices[long]]
        if overflow == "error":
            raise DataError(
                f"{self.store.place(rows[0])}: the example has {self.lengths[long[0]]} tokens, more than "
                f"max_length={max_length}; {len(long)} in all are. Raise max_length, or choose another overflow."
            )
        lengths = np.full(len(long), max_length if overflow == "truncate" else 0)
        if overflow == "whole_turns" and CUTS in self.store.examples.columns:  # a prompt has no turn to end on
            cuts = self.store.examples.ragged(CUTS).take(self.indices[long])
            lengths = cuts.with_values(cuts.values * (cuts.values <= max_length)).reduce(np.maximum)
        targets = self._count_targets(self.indices[long], lengths)
        self.lost_targets = int(self.targets[long].sum() - targets.sum())
        self.lengths[long], self.targets = lengths, self.targets.copy()
        self.targets[long] = targets
        events = {
            RowEvent("cut", "other", f"longer than max_length={max_length}"): rows[targets > 0],
            RowEvent("dropped", "other", f"longer than max_length={max_length}"): rows[targets == 0],
        }
        self.events = {event: np.unique(inner_events) for event, inner_events in events.items() if len(inner_events)}
        kept = np.delete(np.arange(len(self.indices)), long[targets == 0])
        self.indices, self.lengths, self.targets = self.indices[kept], self.lengths[kept], self.targets[kept]
        self._kept_lengths = self.lengths if targets.any() else None

    def _count_targets(self, indices: Array, lengths: Array) -> Array:
        stored = Examples(self._columns)
        blocks = [slice(start, start + _RECOUNTED_AT_ONCE) for start in range(0, len(indices), _RECOUNTED_AT_ONCE)]
        return np.concatenate([stored.take(indices[block], lengths[block]).count_targets() for block in blocks])


def padded_bound(widths: Array) -> Array:
    """One length for examples of several streams, such that a batch's padded streams never exceed rows x its longest.

    Each example counts, in every stream, as much as the widest example that is no longer than it overall.
    """
    order = widths.sum(axis=1).argsort(kind="stable")
    bound = np.empty(len(widths), np.int64)
    bound[order] = np.maximum.accumulate(widths[order], axis=0).sum(axis=1)
    return bound

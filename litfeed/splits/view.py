"""One source's part of a split, as the examples that a model gets."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from litfeed.events import RowEvent
from litfeed.examples import CUTS, TARGETS, TRAINED, Examples
from litfeed.ragged import Array
from litfeed.splits.overflow import LengthLimit
from litfeed.splits.selection import Selection

_RECOUNTED_AT_ONCE = 1024


class View(ABC):
    """Serves the examples of a selection. A subclass sets the three arrays, one entry an example, and defines `take`.

    Attributes:
        lengths: What each example takes of a batch's budget.
        targets: How many of each example's tokens the loss is computed on.
        rows: Each example's row in the source, which is its `row_id`.
        events: The rows that the view itself dropped or cut, by event.
        guesses: What the view itself decided about the data, to be named at setup.
        lost_targets: How many trained tokens the DataModule's length limit took away.
        served: The stored columns that reach a batch.
    """

    lengths: Array
    targets: Array
    rows: Array

    def __init__(self, selection: Selection) -> None:
        self.selection, self.store = selection, selection.store
        self.events: dict[RowEvent, Array] = {}
        self.guesses: list[str] = []
        self.lost_targets = 0
        stored = self.store.examples
        bookkeeping = [name for name in stored.columns if name.startswith("_") and not stored.kind(name).kept]
        self.served = stored.without(set(bookkeeping) - {TRAINED})

    def __len__(self) -> int:
        return len(self.lengths)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"served": list(self.served.columns)}  # a worker maps the shards; they are not copied

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        stored = self.store.examples
        self.served = stored.without(stored.columns.keys() - set(state["served"]))

    @abstractmethod
    def take(self, indices: Array) -> Examples:
        """Return these examples, with `labels` wherever the store says which tokens are trained."""

    def budgeted_streams(self) -> dict[str, Array]:
        """Return the lengths of the streams that are each padded on their own. `lengths` is worked out from them."""
        return {"input_ids": self.lengths}

    def add_event(self, event: RowEvent, rows: Array) -> None:
        if len(rows):
            self.events[event] = np.union1d(self.events.get(event, rows), rows)

    def dropped_rows(self) -> Array:
        dropped = [rows for event, rows in self.events.items() if event.status == "dropped"]
        return np.concatenate([np.zeros(0, np.int64), *dropped])

    def lost_rows(self) -> Array:
        """Return the dropped rows of which no example is left."""
        dropped = self.dropped_rows()
        return dropped[~np.isin(dropped, self.stored_rows())]

    def stored_rows(self) -> Array:
        """Return each example's row in the store. It differs from `rows` only where the store holds a sample."""
        if not self.store.is_sample:
            return self.rows
        return self.store.rows[self.store.source_rows.searchsorted(self.rows)]


class ExampleView(View):
    """The stored examples, one for one, with each stream within its length limit.

    Args:
        selection: The rows to serve.
        limit: Applies to every stream that declares no `max_length` of its own. None if the Encoder has seen to that.
        indices: The examples to serve, if not all those of the selection.

    Attributes:
        indices: Each example's position in the store.
    """

    def __init__(self, selection: Selection, limit: LengthLimit | None = None, indices: Array | None = None) -> None:
        super().__init__(selection)
        self.indices = selection.examples if indices is None else indices
        self._cut_lengths: dict[str, Array] | None = None
        if not len(self.indices):
            self.lengths = self.targets = self.rows = self.indices
            return
        lengths = self.stream_lengths()
        self.targets = self.count_targets(self.indices, lengths, is_cut=False)
        kept = None if limit is None else self._apply_limit(limit, lengths)
        if kept is not None:
            self.indices, self.targets = self.indices[kept], self.targets[kept]
            lengths = {name: own[kept] for name, own in lengths.items()}
            self._cut_lengths = lengths if any(event.status == "cut" for event in self.events) else None
        self.lengths = budget_lengths(list(lengths.values()))
        self.rows = self.store.source_rows[self.indices]

    def take(self, indices: Array) -> Examples:
        lengths = None if self._cut_lengths is None else {name: own[indices] for name, own in self._cut_lengths.items()}
        return self.served.take(self.indices[indices], lengths).with_labels()

    def stream_lengths(self) -> dict[str, Array]:
        """Return the tokens that each example has in each stream, as it is served."""
        if self._cut_lengths is not None:
            return self._cut_lengths
        return {name: self.served.ragged(name).lengths[self.indices] for name in self.served.streams()}

    def budgeted_streams(self) -> dict[str, Array]:
        return self.stream_lengths() if len(self) else {}

    def keep(self, kept: Array) -> None:
        """Leave out the examples that are not `kept`."""
        self.indices, self.rows = self.indices[kept], self.rows[kept]
        self.lengths, self.targets = self.lengths[kept], self.targets[kept]
        if self._cut_lengths is not None:
            self._cut_lengths = {name: own[kept] for name, own in self._cut_lengths.items()}

    def count_targets(self, indices: Array, lengths: dict[str, Array], *, is_cut: bool) -> Array:
        """Return the trained tokens of these stored examples, when their streams have these lengths."""
        stored = self.store.examples
        if TARGETS not in stored.columns:
            return np.sum(list(lengths.values()), axis=0)
        if not is_cut:
            return stored.numbers(TARGETS)[indices]
        counts = []
        for start in range(0, len(indices), _RECOUNTED_AT_ONCE):
            block = slice(start, start + _RECOUNTED_AT_ONCE)
            cut = self.served.take(indices[block], {name: own[block] for name, own in lengths.items()})
            counts.append(cut.count_targets())
        return np.concatenate(counts)

    def _apply_limit(self, common_limit: LengthLimit, lengths: dict[str, Array]) -> Array | None:
        """Shorten `lengths` and `targets` in place, and return which examples stay; None if none is too long."""
        stored, streams = self.store.examples, self.served.streams()
        affected, dropped, over_common_limit = np.zeros((3, len(self.indices)), bool)
        exceeded = []
        for name, kind in streams.items():
            limit = common_limit.for_stream(name if len(streams) > 1 else "", max_length=kind.max_length)
            if not len(too_long := limit.exceeded_by(lengths[name])):
                continue
            positions = self.indices[too_long]
            turn_ends = stored.ragged(CUTS).take(positions) if CUTS in stored.columns else None
            first_place = self.store.place(self.store.rows[positions[0]])
            lengths[name][too_long] = limit.kept_lengths(lengths[name][too_long], first_place, turn_ends)
            affected[too_long] = True
            over_common_limit[too_long] |= kind.max_length is None
            dropped[too_long] |= lengths[name][too_long] == 0
            exceeded.append((limit, too_long))
        if not exceeded:
            return None
        targets_before = int(self.targets[over_common_limit].sum())
        if len(cut := np.flatnonzero(affected & ~dropped)):
            cut_lengths = {name: own[cut] for name, own in lengths.items()}
            self.targets[cut] = self.count_targets(self.indices[cut], cut_lengths, is_cut=True)
            dropped[cut] = self.targets[cut] == 0  # the cut took all that was trained
        self.lost_targets = targets_before - int(self.targets[over_common_limit & ~dropped].sum())
        for limit, too_long in exceeded:
            rows = self.store.rows[self.indices[too_long]]
            self.add_event(limit.event("cut"), rows[~dropped[too_long]])
            self.add_event(limit.event("dropped"), rows[dropped[too_long]])
        return ~dropped


def budget_lengths(streams: list[Array]) -> Array:
    """Return one length an example, such that a batch's padded streams together never exceed rows x its longest.

    Each stream is padded on its own. So an example counts, in every stream, as much as the widest example that is no
    longer than it overall.
    """
    if len(streams) == 1:
        return streams[0]
    widths = np.stack(streams, axis=1)
    order = widths.sum(axis=1).argsort(kind="stable")
    bound = np.empty(len(widths), np.int64)
    bound[order] = np.maximum.accumulate(widths[order], axis=0).sum(axis=1)
    return bound

"""Documents cut into windows."""

import numpy as np

from litfeed.columns import Column
from litfeed.examples import CONTINUES, TRAINED, Examples
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Location, Ragged, offsets_of
from litfeed.splits.selection import Selection
from litfeed.splits.view import View

_COUNTED_AT_ONCE = 1024
_SEVERAL_RUNS = -1


class _WindowLocations:
    """Where each window lies in the shards.

    A run is documents that lie side by side in one shard. Most windows are within one run, and so are one stretch.

    Args:
        ids: The store's tokens.
        spans: Where among them each selected document starts and stops.
        bounds: The documents' offsets when only they are laid end to end.
        starts: Where each window starts, counted likewise.
        sizes: The tokens in each window.
    """

    def __init__(self, ids: Ragged, spans: tuple[Array, Array], bounds: Array, starts: Array, sizes: Array) -> None:
        document_starts, document_stops = spans
        opens_run = np.concatenate([[True], document_starts[1:] != document_stops[:-1], [True]])
        opens_run[document_starts.searchsorted(ids.shard_starts)] = True
        openers = np.flatnonzero(opens_run[:-1])
        run_bounds = np.append(bounds[openers], bounds[-1])
        shards = ids.shard_starts.searchsorted(document_starts[openers], "right") - 1
        shifts = document_starts[openers] - ids.shard_starts[shards] - bounds[openers]

        def stretches(runs: Array, starts: Array, stops: Array) -> Array:
            starts, stops = np.maximum(starts, run_bounds[runs]), np.minimum(stops, run_bounds[runs + 1])
            return np.stack([shards[runs], starts + shifts[runs], stops + shifts[runs]])

        stops = starts + sizes
        first_runs = run_bounds.searchsorted(starts, "right") - 1
        crossing = np.flatnonzero(stops > run_bounds[first_runs + 1])
        counts = run_bounds.searchsorted(stops[crossing]) - first_runs[crossing]
        offsets = offsets_of(counts)
        runs = np.arange(offsets[-1]) + (first_runs[crossing] - offsets[:-1]).repeat(counts)
        self._crossing = stretches(runs, starts[crossing].repeat(counts), stops[crossing].repeat(counts))
        """`[3, stretches]`: the shard, start and stop of every stretch of the windows that touch several runs."""
        table = stretches(first_runs, starts, stops)
        table[0, crossing], table[1, crossing], table[2, crossing] = _SEVERAL_RUNS, offsets[:-1], offsets[1:]
        self._table = table.astype(np.int32) if table.max(initial=0) < 2**31 else table
        """`[3, windows]`: likewise; or `_SEVERAL_RUNS`, and where the window's stretches are in `_crossing`."""

    def __getitem__(self, indices: Array) -> Location:
        shards, starts, stops = self._table[:, indices].tolist()
        at = 0
        for _ in range(shards.count(_SEVERAL_RUNS)):
            at = shards.index(_SEVERAL_RUNS, at)
            place = slice(at, at + 1)
            shards[place], starts[place], stops[place] = self._crossing[:, starts[at] : stops[at]].tolist()
        return shards, starts, stops


class WindowView(View):
    """Windows over the selected documents, joined into one stream or each on its own. No token is left out.

    A column that does not run along the tokens comes from the document in which a window starts.

    Args:
        selection: The documents.
        width: The tokens in a window.
        stride: How far each window moves on. Tokens that an earlier window has scored are context only.
        joined: Whether windows run across documents.
        labelled: Whether examples that have no `labels` get their ids as labels.

    Attributes:
        documents: For each window, the position in the store of the document in which it starts.
    """

    def __init__(
        self, selection: Selection, width: int, stride: int | None = None, joined: bool = True, labelled: bool = True
    ) -> None:
        super().__init__(selection)
        stride = stride or width
        self._labelled, self._overlap = labelled, width - stride
        documents = selection.examples
        if not len(documents):
            self.lengths = self.targets = self.rows = self.documents = documents
            return
        if selection.share[0] > 0:
            self.guesses.append("there are too few documents to hold out whole ones, so the last tokens are held out")
        starts, stops = self.document_spans(documents)
        # `bounds`, `edges` and `window_starts` count only the selected documents' tokens, laid end to end.
        bounds = offsets_of(stops - starts)
        edges = self._edges(documents, bounds, joined)
        sizes = np.diff(edges)
        counts = np.where(sizes > 0, np.maximum(-(-(sizes - self._overlap) // stride), 1), 0)
        ordinals = np.arange(counts.sum()) - offsets_of(counts)[:-1].repeat(counts)
        window_starts = edges[:-1].repeat(counts) + ordinals * stride
        self._has_context = ordinals > 0
        self.lengths = self._sizes = np.minimum(edges[1:].repeat(counts) - window_starts, width)
        self.documents = documents[bounds.searchsorted(window_starts, "right") - 1]
        self.rows = self.store.source_rows[self.documents]
        self._locations = _WindowLocations(self.served.ids, (starts, stops), bounds, window_starts, self._sizes)
        self._along_tokens = self.served.per_token()
        self.targets = self._count_targets()

    def take(self, indices: Array) -> Examples:
        lengths, served = self._sizes[indices], self.served
        location, offsets = self._locations[indices], offsets_of(lengths)
        columns: dict[str, Column] = {
            name: Ragged(served.ragged(name).gather(location), offsets) for name in self._along_tokens
        }
        if len(columns) < len(served.columns):
            columns |= served.without(self._along_tokens).take(self.documents[indices]).columns
        examples = Examples(columns, served.kinds).with_labels()
        if self._labelled and "labels" not in columns:
            columns["labels"] = examples.ids
        if self._overlap and examples.has_token_labels():
            labels = examples.ragged("labels")
            is_new = labels.positions() >= (self._has_context[indices] * self._overlap).repeat(lengths)
            examples.columns["labels"] = labels.with_values(np.where(is_new, labels.values, np.int64(IGNORE)))
        return examples

    def document_spans(self, documents: Array) -> tuple[Array, Array]:
        """Return where, among the store's tokens, each document starts and stops."""
        offsets = self.served.ids.offsets
        return offsets[documents], offsets[documents + 1]

    def _edges(self, documents: Array, bounds: Array, joined: bool) -> Array:
        """Return the positions that no window crosses."""
        first, last = (round(share * int(bounds[-1])) for share in self.selection.share)
        if joined:
            return np.array([first, last])
        stored, document_starts = self.store.examples, bounds[:-1]
        if CONTINUES in stored.columns:
            document_starts = document_starts[~stored.numbers(CONTINUES)[documents]]
        return np.append(document_starts, last).clip(first, last)

    def _count_targets(self) -> Array:
        if not len(self) or self.served.columns.keys().isdisjoint(("labels", TRAINED)):
            return self.lengths - np.where(self._has_context, max(self._overlap, 1), 1)
        blocks = np.array_split(np.arange(len(self)), -(-len(self) // _COUNTED_AT_ONCE))
        return np.concatenate([self.take(block).count_targets() for block in blocks])

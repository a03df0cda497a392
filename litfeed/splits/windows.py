"""Documents cut into windows."""

import numpy as np

from litfeed.examples import CONTINUES, IGNORE, TRAINED, Column, Examples
from litfeed.ragged import Array, Ragged, join, offsets_of, slices
from litfeed.splits.selection import Selection
from litfeed.splits.view import View, with_labels


class WindowView(View):
    """Windows over the selected documents, joined into one stream or each on its own. No token is left out.

    Args:
        stride: How far each window moves on. Tokens that an earlier window has scored are context only.
        labelled: Whether examples that have no `labels` get their ids as labels.
    """

    def __init__(
        self, selection: Selection, width: int, stride: int | None = None, joined: bool = True, labelled: bool = True
    ) -> None:
        super().__init__(selection)
        self._labelled = labelled
        self._overlap = width - (stride or width)
        documents = selection.examples
        if not len(documents):
            self.lengths = self.targets = self.rows = documents
            return
        if selection.share[0] > 0:
            self.guesses.append("there are too few documents to hold out whole ones, so the last tokens are held out")
        stored = self.store.examples
        starts, stops = self._spans(documents)
        # Positions in "the stream" count the selected documents' tokens alone.
        bounds = offsets_of(stops - starts)
        first, last = (round(share * int(bounds[-1])) for share in selection.share)
        opens = ~stored.numbers(CONTINUES)[documents] if CONTINUES in stored.columns else slice(None)
        edges = np.array([first, last]) if joined else np.append(bounds[:-1][opens], last).clip(first, last)
        sizes = np.diff(edges)
        counts = np.where(sizes > 0, np.maximum(-(-(sizes - self._overlap) // (stride or width)), 1), 0)
        ordinals = np.arange(counts.sum()) - offsets_of(counts)[:-1].repeat(counts)
        self._starts = edges[:-1].repeat(counts) + ordinals * (stride or width)
        self._context = np.where(ordinals > 0, self._overlap, 0)
        self.lengths = self._sizes = np.minimum(edges[1:].repeat(counts) - self._starts, width)
        self._documents = documents[bounds.searchsorted(self._starts, "right") - 1]
        self.rows = self.store.rows[self._documents]
        # A run is documents that also lie side by side in the store, so most windows are a single slice.
        runs = np.flatnonzero(np.append(True, starts[1:] != stops[:-1]))
        self._run_bounds, self._run_shifts = np.append(bounds[runs], bounds[-1]), starts[runs] - bounds[runs]
        self.targets = self._count_targets()

    def take(self, indices: Array) -> Examples:
        lengths = self._sizes[indices]
        pieces, offsets = self._slices(self._starts[indices], lengths), offsets_of(lengths)
        stored = Examples(self._columns)
        per_token = stored.per_token()
        columns: dict[str, Column] = {
            name: Ragged(join(stored.ragged(name).values, pieces), offsets)
            if name in per_token
            else column.take(self._documents[indices])
            for name, column in self._columns.items()
        }
        examples = with_labels(Examples(columns))
        if self._labelled and "labels" not in columns:
            columns["labels"] = examples.ids
        if self._overlap and "labels" in examples.per_token():
            labels = examples.ragged("labels")
            is_new = labels.positions() >= self._context[indices].repeat(lengths)
            columns["labels"] = labels.with_values(np.where(is_new, labels.values, np.int64(IGNORE)))
        return examples

    def _spans(self, documents: Array) -> tuple[Array, Array]:
        """Where in the store each document starts and stops."""
        offsets = self.store.examples.ids.offsets
        return offsets[documents], offsets[documents + 1]

    def _slices(self, starts: Array, lengths: Array) -> list[slice]:
        stops = starts + lengths
        if len(self._run_shifts) == 1:
            return slices(starts + self._run_shifts, stops + self._run_shifts)
        firsts = self._run_bounds.searchsorted(starts, "right") - 1
        counts = self._run_bounds.searchsorted(stops) - firsts
        runs = np.arange(counts.sum()) + (firsts - offsets_of(counts)[:-1]).repeat(counts)
        starts = np.maximum(starts.repeat(counts), self._run_bounds[runs])
        stops = np.minimum(stops.repeat(counts), self._run_bounds[runs + 1])
        return slices(starts + self._run_shifts[runs], stops + self._run_shifts[runs])

    def _count_targets(self) -> Array:
        if not {"labels", TRAINED} & self._columns.keys() or not len(self):
            return self.lengths - np.maximum(self._context, 1)
        blocks = np.array_split(np.arange(len(self)), -(-len(self) // 1024))
        return np.concatenate([self.take(block).count_targets() for block in blocks])

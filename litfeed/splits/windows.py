"""Documents cut into windows."""

import numpy as np

from litfeed.columns import Column
from litfeed.examples import CONTINUES, TRAINED, Examples
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Location, Ragged, offsets_of
from litfeed.splits.selection import Selection
from litfeed.splits.view import View

_COUNTED_AT_ONCE = 1024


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
        # `bounds`, `edges` and `_starts` count the tokens of the selected documents alone, as if they lay end to end.
        bounds = offsets_of(stops - starts)
        edges = self._edges(documents, bounds, joined)
        sizes = np.diff(edges)
        counts = np.where(sizes > 0, np.maximum(-(-(sizes - self._overlap) // stride), 1), 0)
        ordinals = np.arange(counts.sum()) - offsets_of(counts)[:-1].repeat(counts)
        self._starts = edges[:-1].repeat(counts) + ordinals * stride
        self._context = np.where(ordinals > 0, self._overlap, 0)
        self.lengths = self._sizes = np.minimum(edges[1:].repeat(counts) - self._starts, width)
        self.documents = documents[bounds.searchsorted(self._starts, "right") - 1]
        self.rows = self.store.source_rows[self.documents]
        # A run is documents that lie side by side in one shard, so that most windows are a single slice.
        shards, shard_starts = self.served.ids.shard_of(starts)
        runs = np.flatnonzero(np.append(True, (starts[1:] != stops[:-1]) | (shards[1:] != shards[:-1])))
        self._run_ends = np.append(bounds[runs[1:]], bounds[-1])
        shifts = starts[runs] - shard_starts[runs] - bounds[runs]
        self._runs = np.stack([shards[runs], shifts, self._run_ends], axis=1)
        """For each run: its shard, what to add to a position to get that in the shard, and where the run ends."""
        self._along_tokens = self.served.per_token()
        self.targets = self._count_targets()

    def take(self, indices: Array) -> Examples:
        lengths, served = self._sizes[indices], self.served
        location, offsets = self._locate(self._starts[indices], lengths), offsets_of(lengths)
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
            is_new = labels.positions() >= self._context[indices].repeat(lengths)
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

    def _locate(self, starts: Array, lengths: Array) -> Location:
        """Return where these windows lie in the shards: one stretch for each run that a window touches."""
        location: Location = [], [], []
        shards, own_starts, own_stops = location
        first_runs = self._run_ends.searchsorted(starts, "right")
        windows = zip(starts.tolist(), lengths.tolist(), first_runs.tolist(), strict=True)
        for (start, length, run), (shard, shift, run_end) in zip(windows, self._runs[first_runs].tolist(), strict=True):
            stop = start + length
            while stop > run_end:
                shards.append(shard)
                own_starts.append(start + shift)
                own_stops.append(run_end + shift)
                start, run = run_end, run + 1
                shard, shift, run_end = self._runs[run].tolist()
            shards.append(shard)
            own_starts.append(start + shift)
            own_stops.append(stop + shift)
        return location

    def _count_targets(self) -> Array:
        if not len(self) or self.served.columns.keys().isdisjoint(("labels", TRAINED)):
            return self.lengths - np.maximum(self._context, 1)
        blocks = np.array_split(np.arange(len(self)), -(-len(self) // _COUNTED_AT_ONCE))
        return np.concatenate([self.take(block).count_targets() for block in blocks])

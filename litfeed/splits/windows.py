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


class _Runs:
    """Finds windows in the shards. A run is documents that lie side by side in one shard, so most windows are in one.

    Args:
        ids: The store's tokens.
        starts: Where among them each selected document starts.
        stops: Where it stops.
        bounds: The documents' offsets when only they are laid end to end. A window's position counts likewise.
    """

    def __init__(self, ids: Ragged, starts: Array, stops: Array, bounds: Array) -> None:
        shards, shard_starts = ids.shard_of(starts)
        firsts = np.flatnonzero(np.append(True, (starts[1:] != stops[:-1]) | (shards[1:] != shards[:-1])))
        self.shards = shards[firsts]
        self.ends = np.append(bounds[firsts[1:]], bounds[-1])
        self.shifts = starts[firsts] - shard_starts[firsts] - bounds[firsts]
        """What to add to a position within each run to get that in its shard."""

    def locate_all(self, starts: Array, sizes: Array) -> Array:
        """Return `[3, windows]`: each window's shard, or `_SEVERAL_RUNS`, and its start and stop in that shard."""
        runs = self.ends.searchsorted(starts, "right")
        shards = np.where(starts + sizes > self.ends[runs], _SEVERAL_RUNS, self.shards[runs])
        own_starts = starts + self.shifts[runs]
        stretches = np.stack([shards, own_starts, own_starts + sizes])
        return stretches.astype(np.int32) if stretches.max(initial=0) < 2**31 else stretches

    def locate(self, start: int, size: int) -> Location:
        """Return a window's stretch in each run that it touches."""
        start, stop = int(start), int(start + size)
        run = int(self.ends.searchsorted(start, "right"))
        shards, starts, stops = [], [], []
        while start < stop:
            end, shift = min(self.ends.item(run), stop), self.shifts.item(run)
            shards.append(self.shards.item(run))
            starts.append(start + shift)
            stops.append(end + shift)
            start, run = end, run + 1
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
        # `bounds`, `edges` and `_starts` count the tokens of the selected documents alone, as if they lay end to end.
        bounds = offsets_of(stops - starts)
        edges = self._edges(documents, bounds, joined)
        sizes = np.diff(edges)
        counts = np.where(sizes > 0, np.maximum(-(-(sizes - self._overlap) // stride), 1), 0)
        ordinals = np.arange(counts.sum()) - offsets_of(counts)[:-1].repeat(counts)
        self._starts = edges[:-1].repeat(counts) + ordinals * stride
        self._has_context = ordinals > 0
        self.lengths = self._sizes = np.minimum(edges[1:].repeat(counts) - self._starts, width)
        self.documents = documents[bounds.searchsorted(self._starts, "right") - 1]
        self.rows = self.store.source_rows[self.documents]
        self._runs = _Runs(self.served.ids, starts, stops, bounds)
        self._stretches = self._runs.locate_all(self._starts, self._sizes)
        self._along_tokens = self.served.per_token()
        self.targets = self._count_targets()

    def take(self, indices: Array) -> Examples:
        lengths, served = self._sizes[indices], self.served
        location, offsets = self._locate(indices), offsets_of(lengths)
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

    def _locate(self, indices: Array) -> Location:
        shards, starts, stops = self._stretches[:, indices].tolist()
        if _SEVERAL_RUNS in shards:
            for at in reversed([at for at, shard in enumerate(shards) if shard == _SEVERAL_RUNS]):
                window, place = indices[at], slice(at, at + 1)
                shards[place], starts[place], stops[place] = self._runs.locate(
                    self._starts[window], self._sizes[window]
                )
        return shards, starts, stops

    def _count_targets(self) -> Array:
        if not len(self) or self.served.columns.keys().isdisjoint(("labels", TRAINED)):
            return self.lengths - np.where(self._has_context, max(self._overlap, 1), 1)
        blocks = np.array_split(np.arange(len(self)), -(-len(self) // _COUNTED_AT_ONCE))
        return np.concatenate([self.take(block).count_targets() for block in blocks])

"""One pass over every token of a view, as the model would get it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from litfeed.examples import Examples
from litfeed.inspection.vocabulary import Vocabulary, labels_of, streams
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Ragged
from litfeed.splits import View

_TOKENS_AT_ONCE = 1 << 18


class Scan:
    """Its arrays hold one number an example."""

    def __init__(self, view: View, vocabulary: Vocabulary) -> None:
        self.view, self.vocabulary = view, vocabulary
        self.trained, self.unknown, self.unstopped, self.doubled_bos = np.zeros((4, len(view)), np.int32)
        self.widths: defaultdict[str, Array] = defaultdict(lambda: np.zeros(len(view), np.int32))
        """The lengths of each column that holds tokens."""
        self.labels: Counter[int] = Counter()
        self.kind = vocabulary.label_kind(view.take(np.arange(min(len(view), 64)))) if len(view) else None
        starts = np.flatnonzero(np.diff(view.lengths.cumsum() // _TOKENS_AT_ONCE)) + 1
        for block in np.split(np.arange(len(view)), starts) if len(view) else ():
            examples = view.take(block)
            self._read_ids(examples, block)
            self._read_labels(examples, block)

    @property
    def tokens(self) -> int:
        return sum(int(lengths.sum()) for lengths in self.widths.values())

    @property
    def trains_tokens(self) -> bool:
        return self.kind in ("inline", "target", "tags")

    def _read_ids(self, examples: Examples, block: Array) -> None:
        unknown, bos = self.vocabulary.unknown, self.vocabulary.bos
        for name, ids in streams(examples, self.kind).items():
            self.widths[name][block] = ids.lengths
            if unknown is not None:
                self.unknown[block] += _count(ids, np.flatnonzero(ids.values == unknown))
            if bos is not None:
                self.doubled_bos[block] += ids.opens_with(bos) & ids.cut(1, 2).opens_with(bos)

    def _read_labels(self, examples: Examples, block: Array) -> None:
        if self.kind == "class":
            self._tally(examples.numbers("labels"))
        elif self.kind == "classes":
            self._tally(np.nonzero(examples.numbers("labels") > 0)[1])
        elif self.trains_tokens:
            for name in {"labels", *map(labels_of, self.widths)} & examples.columns.keys():
                self._read_trained(examples.ragged(name), block)

    def _read_trained(self, labels: Ragged, block: Array) -> None:
        trained = labels.values != IGNORE
        self.trained[block] += labels.with_values(trained).reduce(np.add)
        if self.kind == "tags":
            self._tally(labels.values[trained])
        else:
            self.unstopped[block] += _count(labels, self._ends_without_stop(labels, trained))

    def _ends_without_stop(self, labels: Ragged, trained: Array) -> Array:
        goes_on = np.append(trained[1:], False)
        goes_on[labels.offsets[1:] - 1] = False
        ends = np.flatnonzero(trained & ~goes_on)
        # Some templates put a line feed after the token that ends a turn.
        before = np.where(goes_on[ends - 1], ends - 1, ends)
        return ends[~self.vocabulary.is_control(labels.values[np.stack([ends, before])]).any(axis=0)]

    def _tally(self, labels: Array) -> None:
        found, counts = np.unique(labels.astype(np.int64), return_counts=True)
        self.labels.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))


def widths_of(scans: Sequence[Scan]) -> Array:
    """The lengths of the views' examples, end to end, as [column, example]."""
    names = list(dict.fromkeys(name for scan in scans for name in scan.widths)) or ["input_ids"]
    return np.array([np.concatenate([scan.widths[name] for scan in scans]) for name in names])


def _count(column: Ragged, positions: Array) -> Array:
    """How many of these positions, which ascend, lie in each sequence."""
    return np.diff(positions.searchsorted(column.offsets))

"""A weighted draw from several sources."""

from collections.abc import Sequence

import numpy as np

from litfeed.ragged import Array
from litfeed.splits.split import Split


class Mixture:
    """Each source is an endless stream of its own permutations. One number, the tokens drawn so far from all of them,
    says where every stream stands, so the shares never drift and a position is cheap to save.
    """

    def __init__(self, split: Split, weights: Sequence[float], unit: str, epoch_tokens: int | None, seed: int) -> None:
        self.split, self.unit, self.seed = split, unit, seed
        self.totals = np.array([view.lengths.sum() for view in split.views])
        tokens = np.array(weights, float) * (self.totals / np.diff(split.bounds) if unit == "rows" else 1)
        self.shares = tokens / tokens.sum()
        """Each source's share of the tokens."""
        self.epoch_tokens = epoch_tokens or int(self.totals.sum())

    def draw(self, start: int, stop: int) -> Array:
        """The examples between two positions, as indices into the split."""
        pieces = []
        for source, view in enumerate(self.split.views):
            first, end = self._cursor(source, start), self._cursor(source, stop)
            for lap in range(first // len(view), -(-end // len(view))):
                passed = lap * len(view)
                order = self._order(source, lap)[max(first - passed, 0) : end - passed]
                pieces.append(order + self.split.bounds[source])
        return np.concatenate([np.zeros(0, np.int64), *pieces])

    def _cursor(self, source: int, position: int) -> int:
        lengths = self.split.views[source].lengths
        laps = position * self.shares[source] / self.totals[source]
        if self.unit == "rows":
            return round(laps * len(lengths))
        ordered = lengths[self._order(source, int(laps))]
        middles = ordered.cumsum() - ordered / 2
        return int(laps) * len(lengths) + int(middles.searchsorted(laps % 1 * self.totals[source]))

    def _order(self, source: int, lap: int) -> Array:
        return np.random.default_rng([self.seed, source, lap, 1]).permutation(len(self.split.views[source]))

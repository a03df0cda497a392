"""A weighted draw from several sources."""

from collections.abc import Sequence

import numpy as np

from litfeed.ragged import Array
from litfeed.splits.split import Split


class Mixture:
    """Draws examples from a split's sources, in the shares that their weights give.

    Each source is an endless chain of its own permutations, called laps. A position is one number, the tokens drawn so
    far from all sources, which says where every chain stands. So the shares never drift, and it is cheap to save.

    Args:
        split: The training examples.
        weights: One for each of the split's views.
        unit: Whether the weights are shares of "tokens" or of "rows".
        epoch_tokens: The size of an epoch. By default the sources' total.
        seed: Decides the permutations.
    """

    def __init__(self, split: Split, weights: Sequence[float], unit: str, epoch_tokens: int | None, seed: int) -> None:
        self.split, self.unit, self.seed = split, unit, seed
        self.totals = np.array([view.lengths.sum() for view in split.views])
        tokens = np.array(weights, float)
        if unit == "rows":
            tokens *= self.totals / np.diff(split.bounds)
        self.shares = tokens / tokens.sum()
        """Each source's share of the tokens."""
        self.epoch_tokens = epoch_tokens or int(self.totals.sum())

    def draw(self, start: int, stop: int) -> Array:
        """Return the examples between two positions, as indices into the split."""
        pieces = []
        for source, view in enumerate(self.split.views):
            first, end = self._examples_before(source, start), self._examples_before(source, stop)
            for lap in range(first // len(view), -(-end // len(view))):
                passed = lap * len(view)
                order = self._permutation(source, lap)[max(first - passed, 0) : end - passed]
                pieces.append(order + self.split.bounds[source])
        return np.concatenate([np.zeros(0, np.int64), *pieces])

    def _examples_before(self, source: int, position: int) -> int:
        lengths = self.split.views[source].lengths
        laps = position * self.shares[source] / self.totals[source]
        if self.unit == "rows":
            return round(laps * len(lengths))
        # An example counts as drawn once the position has passed its middle.
        ordered = lengths[self._permutation(source, int(laps))]
        middles = ordered.cumsum() - ordered / 2
        return int(laps) * len(lengths) + int(middles.searchsorted(laps % 1 * self.totals[source]))

    def _permutation(self, source: int, lap: int) -> Array:
        return np.random.default_rng([self.seed, source, lap, 1]).permutation(len(self.split.views[source]))

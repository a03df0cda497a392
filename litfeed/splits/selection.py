"""Which of a source's examples belong to a split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from litfeed.ragged import Array
from litfeed.splitmix import splitmix64
from litfeed.store import Store

Size = int | float
Strata = Callable[[Store, Array], Array]
Usable = Callable[["Selection", str], Array]
"""Which rows of a selection would give an example in the split of this name."""

_SALTS = {"test": 1, "validation": 2, "train": 3}


@dataclass(frozen=True)
class Selection:
    """Rows of one store. Splitting goes by row, so all the examples of a row stay together."""

    store: Store
    source_id: int
    rows: Array
    """Ascending, and only those that gave an example."""
    share: tuple[float, float] = (0.0, 1.0)
    """The stretch of the rows' tokens that is meant: less than all only for a few long documents."""

    @classmethod
    def whole(cls, store: Store, source_id: int) -> "Selection":
        has_example = np.zeros(store.row_count, bool)
        has_example[store.rows] = True
        return cls(store, source_id, np.flatnonzero(has_example))

    @property
    def examples(self) -> Array:
        chosen = np.zeros(self.store.row_count, bool)
        chosen[self.rows] = True
        return np.flatnonzero(chosen[self.store.rows])

    @property
    def hashes(self) -> Array:
        return self.store.hashes[self.rows]

    def where(self, kept: Array) -> "Selection":
        return replace(self, rows=self.rows[kept])


@dataclass(frozen=True)
class Splitter:
    seed: int
    shuffle: bool = True
    strata: Strata | None = None
    """Gives each row's class, so that every class is split in the same proportion."""

    def choose(self, pool: Sequence[Selection], size: Size, split: str, usable: Usable | None = None) -> list[Array]:
        """For each selection, which rows go to `split`. The size applies to all of them together.

        Args:
            usable: A count goes by these rows alone. The others that fall among them come along, to be counted as lost.
        """
        if not pool:
            return []
        hashes = np.concatenate([selection.hashes for selection in pool])
        counted = np.ones(len(hashes), bool)
        if usable is not None and size >= 1:
            counted = np.concatenate([usable(selection, split) for selection in pool])
        count = _count(size, len(hashes))
        if not self.shuffle:
            ranks = np.concatenate([np.linspace(0, 1, len(s.rows), endpoint=False) for s in pool])
            chosen = _lowest(ranks if split == "train" else -ranks, count, counted)
            chosen = np.isin(hashes, hashes[chosen]) if split != "train" else chosen
        elif self.strata is not None:
            strata = np.concatenate([self.strata(selection.store, selection.rows) for selection in pool])
            ranks = _ranks_within(strata, splitmix64(hashes, self.seed, _SALTS[split]), split == "train")
            chosen = np.isin(hashes, hashes[_lowest(ranks, count, counted)])
        else:
            scores = splitmix64(hashes, self.seed, _SALTS[split])
            chosen = _lowest(scores, count, counted) if size >= 1 else scores < np.uint64(size * 2**64)
        if split == "train" and size >= 1:  # a cap holds even among identical rows
            chosen[np.flatnonzero(chosen & counted)[count:]] = False
        return np.split(chosen, np.cumsum([len(selection.rows) for selection in pool])[:-1])


def _count(size: Size, total: int) -> int:
    return int(size) if size >= 1 else round(size * total)


def _lowest(scores: Array, count: int, counted: Array) -> Array:
    """All up to the lowest `count` of those that are counted, and any that tie with them, as identical rows do."""
    if not 0 < count < counted.sum():
        return np.full(len(scores), count > 0)
    return scores <= np.partition(scores[counted], count - 1)[count - 1]


def _ranks_within(strata: Array, scores: Array, for_train: bool) -> Array:
    """Each row's rank in its class, as a share of the class. One row of each, with its copies, is kept for train."""
    order = np.lexsort((scores, strata))
    _, firsts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    ranks = np.empty(len(order))
    ranks[order] = (np.arange(len(order)) - firsts.repeat(sizes) + 0.5) / sizes.repeat(sizes)
    if for_train:
        ranks[order[firsts]] -= 1
    else:
        ranks[np.isin(scores, scores[order[firsts + sizes - 1]])] += 1
    return ranks + scores / 2.0**64 * 1e-9

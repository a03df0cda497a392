"""Which of a source's rows belong to a split."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from litfeed.errors import DataError
from litfeed.ragged import Array
from litfeed.splitmix import splitmix64
from litfeed.splits.overflow import TOO_LONG
from litfeed.store import Store

Size = int | float
"""A count of rows, or a fraction of them."""
Strata = Callable[[Store, Array], Array]
"""Gives the class of each of these rows of a store."""

_SALTS = {"test": 1, "validation": 2, "train": 3}


@dataclass(frozen=True)
class Selection:
    """Rows of one store. Splitting goes by row, so all the examples of a row stay together.

    Args:
        store: Holds the rows.
        source_id: The source's position among the DataModule's.
        rows: Their numbers in the store, ascending; only those that gave an example.
        share: The stretch of the rows' tokens that is meant, as fractions. It is less than all only where a few long
            documents have to be split by tokens.
    """

    store: Store
    source_id: int
    rows: Array
    share: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of(cls, store: Store, source_id: int, subset: Sequence[int] | None = None) -> Selection:
        """Select every row that gave an example, or those of them that `subset` numbers."""
        if not len(store):
            events = store.row_events()
            causes = ", ".join(f"{len(rows)} {event.status}: {event.cause}" for event, rows in events.items())
            code = TOO_LONG if any(event.code == TOO_LONG for event in events) else "no_example"
            raise DataError(f"{store.source} gave no example ({causes or 'it has no rows'}). Check the data.", code)
        selected = np.zeros(store.row_count, bool)
        if subset is None:
            selected[store.rows] = True
        elif not store.is_sample and (outside := [row for row in subset if row >= store.row_count]):
            raise DataError(f"subset holds {outside[0]}, but {store.source} has rows 0 to {store.row_count - 1}.")
        else:
            selected[store.rows[np.isin(store.source_rows, subset)]] = True
        return cls(store, source_id, np.flatnonzero(selected))

    @property
    def examples(self) -> Array:
        """The positions in the store of the rows' examples."""
        selected = np.zeros(self.store.row_count, bool)
        selected[self.rows] = True
        return np.flatnonzero(selected[self.store.rows])

    @property
    def hashes(self) -> Array:
        return self.store.hashes[self.rows]

    def where(self, kept: Array) -> Selection:
        return replace(self, rows=self.rows[kept])


@dataclass(frozen=True)
class Splitter:
    """Chooses rows for a split by their hashes, so that equal rows stay together and every machine agrees.

    Args:
        seed: The DataModule's `split_seed`.
        shuffle: If false, rows are held out from the end of each source.
        strata: Split every class in the same proportion.
        window: For a task that cuts documents into windows, their length. A few long documents are then split by
            tokens.
    """

    seed: int
    shuffle: bool = True
    strata: Strata | None = None
    window: int | None = None

    def choose(self, pool: Sequence[Selection], size: Size, split: str, usable: Sequence[Array] = ()) -> list[Array]:
        """Return, for each selection, which of its rows go to `split`.

        Args:
            pool: The rows to choose from. The size applies to all of them together.
            size: How many to choose.
            split: The split's name, which salts the hashes.
            usable: For each selection, the rows that a count goes by. Others that fall among the chosen come along, so
                that they are reported as lost. By default all rows count.
        """
        if not pool:
            return []
        hashes = np.concatenate([selection.hashes for selection in pool])
        counted = np.concatenate(usable) if usable else np.ones(len(hashes), bool)
        count = int(size) if size >= 1 else round(size * len(hashes))
        if not self.shuffle:
            ranks = np.concatenate([np.linspace(0, 1, len(each.rows), endpoint=False) for each in pool])
            if split == "train":
                chosen = _lowest(ranks, count, counted)
            else:
                chosen = np.isin(hashes, hashes[_lowest(-ranks, count, counted)])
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


def _lowest(scores: Array, count: int, counted: Array) -> Array:
    """Mark all scores up to the lowest `count` of the counted ones, and any that tie with them, as equal rows do."""
    if not 0 < count < counted.sum():
        return np.full(len(scores), count > 0)
    return scores <= np.partition(scores[counted], count - 1)[count - 1]


def _ranks_within(strata: Array, scores: Array, for_train: bool) -> Array:
    """Return each row's rank in its class, as a share of the class.

    One row of each class, with its copies, is ranked so that train gets it first and the other splits last.
    """
    order = np.lexsort((scores, strata))
    _, firsts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    ranks = np.empty(len(order))
    ranks[order] = (np.arange(len(order)) - firsts.repeat(sizes) + 0.5) / sizes.repeat(sizes)
    if for_train:
        ranks[order[firsts]] -= 1
    else:
        ranks[np.isin(scores, scores[order[firsts + sizes - 1]])] += 1
    return ranks + scores / 2.0**64 * 1e-9  # the scores break ties between classes

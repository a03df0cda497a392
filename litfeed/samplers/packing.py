"""Whole examples laid end to end, by best fit."""

from bisect import bisect_left, insort

import numpy as np

from litfeed.errors import DataError, check_count
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers.base import ATTENTION_SPAN, Sampler, budget_for
from litfeed.samplers.ordering import longest_first


class PackingSampler(Sampler):
    """Best-fit packs over the whole data. The packs' lengths are fixed; examples of equal length change places.

    Args:
        max_tokens: The budget per device. By default 4,096, or the longest example if that is more.
        row_length: Give batches the fixed shape `[max_tokens // row_length, row_length]` instead of one flat row.
    """

    packs = True

    def __init__(
        self,
        max_tokens: int | None = None,
        *,
        row_length: int | None = None,
        shuffle: bool = True,
        costliest_first: bool = False,
    ) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("max_tokens", max_tokens)
        check_count("row_length", row_length)
        if max_tokens and row_length and max_tokens < row_length:
            raise DataError(f"max_tokens is {max_tokens}, less than one row of row_length={row_length}. Raise it.")
        self.max_tokens, self.row_length = max_tokens, row_length
        self.rows = budget_for(max_tokens, np.array([row_length])) // row_length if row_length else 1

    def count(self, lengths: Array) -> int:
        return -(-(int(self._packs(lengths).max()) + 1) // self.rows)

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        pack_of = self._packs(lengths)
        if self.shuffle:
            pack_of = rng.permutation(pack_of.max() + 1)[pack_of]
        order = longest_first(lengths, rng if self.shuffle else None)[longest_first(pack_of.max() - pack_of)]
        ends = offsets_of(np.bincount(pack_of))
        return Ragged(order, np.append(ends[: -1 : self.rows], ends[-1]))

    def costs(self, batches: Ragged) -> Array:
        lengths = batches.values.astype(np.int64)
        return batches.with_values(lengths * (ATTENTION_SPAN + lengths)).reduce(np.add) / ATTENTION_SPAN

    def _packs(self, lengths: Array) -> Array:
        option = "row_length" if self.row_length else "max_tokens"
        return _best_fit(lengths, budget_for(self.row_length or self.max_tokens, lengths, option))


def _best_fit(lengths: Array, capacity: int) -> Array:
    """The pack of each example, the longest first. Equal lengths are placed together, so the loop is short."""
    waiting: dict[int, list[Array]] = {}  # room left → packs
    rooms: list[int] = []
    placed, opened = [], 0

    def keep(packs: Array, room: int) -> None:
        if room and len(packs):
            if room not in waiting:
                insort(rooms, room)
            waiting.setdefault(room, []).append(packs)

    distinct, counts = np.unique(np.maximum(lengths, 1), return_counts=True)
    for length, count in zip(distinct[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while count:
            if (at := bisect_left(rooms, length)) < len(rooms):
                room = rooms[at]
                packs = waiting[room].pop()
                if not waiting[room]:
                    del waiting[room], rooms[at]
            else:
                room = capacity
                packs = np.arange(opened, opened := opened - (-count // (capacity // length)))
            # The pack that took one of them is the best fit for the next as well, until it is full.
            each = min(room // length, count)
            used = min(count // each, len(packs))
            placed.append(packs[:used].repeat(each))
            keep(packs[:used], room - each * length)
            keep(packs[used:], room)
            count -= used * each
    return np.concatenate(placed)

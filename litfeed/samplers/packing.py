"""Sequence packing: nearly as tight as best-fit-decreasing, with long and short examples in each pack."""

import math
from bisect import bisect_left, insort

import numpy as np

from litfeed.errors import DataError, check_count
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers.base import ATTENTION_SPAN, Sampler, resolve_budget
from litfeed.samplers.ordering import longest_first

_KEPT_FOR_GAPS = 4
"""One short example in so many is not dealt, but placed by best fit."""
_MOST_EXTRA_PACKS = 1.005
"""How many packs mixing may take, as a ratio to best fit."""


class PackingSampler(Sampler):
    """Concatenates whole examples into packs of up to `max_tokens`, so that almost nothing is padding.

    Packs are formed over all the data, and each holds long and short examples unless that would take more packs.
    Every epoch has packs of the same lengths, and shuffling swaps examples of equal length between them.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        row_length: Give batches the fixed shape `[max_tokens // row_length, row_length]` instead of one flat row.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.

    Example:
        >>> ChatDataModule("chats.jsonl", tokenizer, sampler=PackingSampler(max_tokens=4096, row_length=1024))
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
        self.max_tokens = max_tokens
        self.row_length = row_length
        self.rows = resolve_budget(max_tokens, np.array([row_length])) // row_length if row_length else 1
        """Packs in a batch."""

    def count(self, lengths: Array) -> int:
        pack_count = int(self._assign_packs(lengths).max()) + 1
        return math.ceil(pack_count / self.rows)

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        pack_ids = self._assign_packs(lengths)
        if self.shuffle:
            pack_ids = rng.permutation(pack_ids.max() + 1)[pack_ids]
        by_length = longest_first(lengths, rng if self.shuffle else None)
        by_pack = longest_first(pack_ids.max() - pack_ids)  # a stable ascending argsort, faster than numpy's
        pack_offsets = offsets_of(np.bincount(pack_ids))
        batch_offsets = np.append(pack_offsets[: -1 : self.rows], pack_offsets[-1])
        return Ragged(by_length[by_pack], batch_offsets)

    def costs(self, batches: Ragged) -> Array:
        """Estimate the compute of each batch, in which an example attends only to itself."""
        lengths = batches.values.astype(np.int64)
        return batches.with_values(lengths * (ATTENTION_SPAN + lengths)).reduce(np.add) / ATTENTION_SPAN

    def _assign_packs(self, lengths: Array) -> Array:
        option = "row_length" if self.row_length else "max_tokens"
        capacity = resolve_budget(self.row_length or self.max_tokens, lengths, option)
        descending = np.maximum(np.sort(lengths)[::-1], 1)
        fewest_possible = math.ceil(descending.sum() / capacity)
        mixed = _mixed_packs(descending, capacity, fewest_possible)
        if mixed.max() + 1 <= _MOST_EXTRA_PACKS * fewest_possible:
            return mixed
        tight = _best_fit(descending, capacity, np.zeros(0, np.int64))
        return mixed if mixed.max() + 1 <= _MOST_EXTRA_PACKS * (tight.max() + 1) else tight


def _mixed_packs(descending: Array, capacity: int, pack_count: int) -> Array:
    """Return the pack id of each example, so that a pack holds long and short ones. Best fit alone sorts them apart.

    Most examples are dealt in rounds, one to each pack and the longest to the emptiest. The others fill the gaps.
    """
    pack_ids = np.full(len(descending), -1)
    spaces = np.full(pack_count, capacity)
    fills_a_gap = (np.arange(len(descending)) % _KEPT_FOR_GAPS == 0) & (descending <= capacity // (2 * _KEPT_FOR_GAPS))
    dealt = np.flatnonzero(~fills_a_gap)
    for start in range(0, len(dealt), pack_count):
        examples = dealt[start : start + pack_count]
        packs = longest_first(spaces)[: len(examples)]
        fits = descending[examples] <= spaces[packs]
        examples, packs = examples[fits], packs[fits]
        pack_ids[examples] = packs
        spaces[packs] -= descending[examples]
    left = pack_ids < 0
    pack_ids[left] = _best_fit(descending[left], capacity, spaces)
    return pack_ids


def _best_fit(lengths: Array, capacity: int, open_spaces: Array) -> Array:
    """Return the pack id of each example, with the examples taken from the longest to the shortest.

    Examples of equal length are placed together, so the loop runs far fewer times than there are examples.

    Args:
        lengths: The tokens in each example.
        capacity: The tokens in a pack.
        open_spaces: The free tokens of the packs that exist already.
    """
    packs_by_space: dict[int, list[Array]] = {}  # free tokens → groups of ids of the packs that have so many free
    spaces: list[int] = []  # the keys of `packs_by_space`, ascending
    assigned = [np.zeros(0, np.int64)]
    pack_count = len(open_spaces)

    def keep_open(packs: Array, space: int) -> None:
        if space and len(packs):
            if space not in packs_by_space:
                insort(spaces, space)
            packs_by_space.setdefault(space, []).append(packs)

    by_space = open_spaces.argsort(kind="stable")
    sizes, starts = np.unique(open_spaces[by_space], return_index=True)
    for space, packs in zip(sizes.tolist(), np.split(by_space, starts)[1:], strict=True):
        keep_open(packs, space)

    distinct, counts = np.unique(lengths, return_counts=True)
    for length, remaining in zip(distinct[::-1].tolist(), counts[::-1].tolist(), strict=True):
        while remaining:
            tightest = bisect_left(spaces, length)
            if tightest < len(spaces):
                space = spaces[tightest]
                packs = packs_by_space[space].pop()
                if not packs_by_space[space]:
                    del packs_by_space[space], spaces[tightest]
            else:
                space = capacity
                new_packs = math.ceil(remaining / (capacity // length))
                packs = np.arange(pack_count, pack_count + new_packs)
                pack_count += new_packs
            # The pack that takes one example is also the best fit for the next of that length, until it is full.
            per_pack = min(space // length, remaining)
            used = min(remaining // per_pack, len(packs))
            assigned.append(packs[:used].repeat(per_pack))
            keep_open(packs[:used], space - per_pack * length)
            keep_open(packs[used:], space)
            remaining -= used * per_pack
    return np.concatenate(assigned)

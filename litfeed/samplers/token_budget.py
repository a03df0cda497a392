"""Batches of as many examples as fit a budget of padded tokens."""

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged
from litfeed.samplers.base import Sampler, budget_for
from litfeed.samplers.ordering import longest_first

_JITTER = 0.02


class TokenBudgetSampler(Sampler):
    """Batches of examples of like length, in which rows times the longest row is at most `max_tokens`.

    Args:
        max_tokens: The budget per device. By default 4,096, or the longest example if that is more.
    """

    def __init__(self, max_tokens: int | None = None, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens

    def count(self, lengths: Array) -> int:
        """What an exact sort needs, and room for a somewhat stronger jitter than an epoch has."""
        budget, falling = budget_for(self.max_tokens, lengths), np.sort(lengths)[::-1]
        exact = len(_fill(falling, budget)) - 1
        if not self.shuffle or falling[0] == falling[-1]:
            return exact
        jittered = falling[longest_first(falling, np.random.default_rng(0), 1.25 * _JITTER)]
        return max(exact, len(_fill(jittered, budget)) - 1)

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        return self.batches_within(lengths, rng, self.count(lengths))

    def batches_within(self, lengths: Array, rng: np.random.Generator, most: int) -> Ragged:
        budget = budget_for(self.max_tokens, lengths)
        for jitter in (_JITTER, _JITTER, _JITTER / 2, _JITTER / 4, 0.0) if self.shuffle else ():
            order = longest_first(lengths, rng, jitter)
            if len(offsets := _fill(lengths[order], budget)) - 1 <= most:
                return Ragged(order, offsets)
        order = longest_first(lengths)
        return Ragged(order, _fill(lengths[order], budget))


class SourceOrderSampler(Sampler):
    """Batches within `max_tokens` that keep the order of the source, for predictions that carry no row ids."""

    def __init__(self, max_tokens: int | None = None) -> None:
        super().__init__(shuffle=False)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        budget, offsets, width = budget_for(self.max_tokens, lengths), [0], 0
        for index, length in enumerate(lengths.tolist()):
            if (width := max(width, length)) * (index + 1 - offsets[-1]) > budget:
                offsets.append(index)
                width = length
        return Ragged(np.arange(len(lengths)), np.array([*offsets, len(lengths)]))


def _fill(lengths: Array, budget: int) -> Array:
    """Where batches start, and the last ends, when lengths that roughly fall are taken in order."""
    widths = np.maximum.accumulate(lengths[::-1])  # rising: the widest example from each one to the end
    starts, position, total = [], 0, len(lengths)
    while position < total:
        size = budget // max(int(widths[total - 1 - position]), 1)
        # Every batch that starts on an example too wide for one row more has this size, so they are cut together.
        end = total - int(widths.searchsorted(widths.dtype.type(budget // (size + 1)), "right"))
        starts.append(np.arange(position, max(end, position + 1), size))
        position = int(starts[-1][-1]) + size
    return np.concatenate([*starts, [total]])

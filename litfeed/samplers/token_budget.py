"""Samplers whose batches hold as many examples as fit a budget of padded tokens."""

import copy
from typing import Self

import numpy as np

from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers.base import BudgetSampler, resolve_budget
from litfeed.samplers.ordering import longest_first

_JITTER = 0.02
_JITTER_ON_RANKS = 0.01  # less padding leaves more room to mix the steps
# More jitter means more padding, and so more batches. These shares of it are tried until the batches fit the epoch.
_JITTER_ATTEMPTS = (1, 1, 0.5, 0.25, 0)
_MOST_UNFILLED = 0.25
_LONG_SHARE = 0.1
"""The share of all tokens that lies in examples which count as long."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class TokenBudgetSampler(BudgetSampler):
    """Batches of examples of similar length, in which rows times the longest row is at most `max_tokens`.

    This is the default, and what `max_tokens` means, for language models.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.

    Example:
        >>> ChatDataModule("chats.jsonl", tokenizer, sampler=TokenBudgetSampler(8192, costliest_first=True))
    """

    _shares_steps = False

    @property
    def _jitter(self) -> float:
        return _JITTER_ON_RANKS if self._shares_steps else _JITTER

    def for_ranks(self, world_size: int) -> Self:
        if world_size == 1:
            return self
        sampler = copy.copy(self)
        sampler._shares_steps = True
        return sampler

    def count(self, lengths: Array) -> int:
        """Return the batches needed by an exact sort, or by somewhat more jitter than an epoch has if that is more."""
        budget = resolve_budget(self.max_tokens, lengths)
        descending = np.sort(lengths)[::-1]
        exact_count = len(_batch_offsets(descending, budget)) - 1
        if not self.shuffle or descending[0] == descending[-1]:
            return exact_count
        jittered = descending[longest_first(descending, np.random.default_rng(0), 1.25 * self._jitter)]
        return max(exact_count, len(_batch_offsets(jittered, budget, self._unfilled(descending, budget))) - 1)

    def batches_within(self, lengths: Array, rng: np.random.Generator, max_batches: int) -> Ragged:
        budget = resolve_budget(self.max_tokens, lengths)
        if self.shuffle:
            for attempt in _JITTER_ATTEMPTS:
                order = longest_first(lengths, rng, attempt * self._jitter)
                descending = lengths[order]
                unfilled = self._unfilled(descending, budget)
                for share in (unfilled, 0.8 * unfilled, 0.5 * unfilled, 0.0) if unfilled else (0.0,):
                    offsets = _batch_offsets(descending, budget, share)
                    if len(offsets) - 1 <= max_batches:
                        return Ragged(order, offsets)
        order = longest_first(lengths)
        return Ragged(order, _batch_offsets(lengths[order], budget))

    def _unfilled(self, descending: Array, budget: int) -> float:
        """Return the largest share of the budget that a batch of short examples is to leave unused.

        A batch of long examples falls short of the budget by up to one of them. Unless batches of short examples do so
        too, the two kinds differ in cost and never share a step.
        """
        if not self._shares_steps:
            return 0.0
        tokens = descending.cumsum(dtype=np.int64)
        long_example = descending[tokens.searchsorted(int(_LONG_SHARE * tokens[-1]))]
        return min(long_example / budget, _MOST_UNFILLED)


def _batch_offsets(lengths: Array, budget: int, unfilled: float = 0.0) -> Array:
    """Cut roughly descending lengths into batches within the budget. Return each one's start, and the last's end.

    Each batch leaves a share of the budget unused, which varies evenly between 0 and `unfilled`.
    """
    total = len(lengths)
    # Counted from the end, and so ascending: the longest of each example and all that follow it.
    widths = np.maximum.accumulate(lengths[::-1])
    starts = []
    position = batch_count = 0
    while position < total:
        rows = budget // max(int(widths[total - 1 - position]), 1)
        # So many rows fit until the examples are short enough for one more, so cut up to there.
        next_width = widths.dtype.type(budget // (rows + 1))
        end = max(total - int(widths.searchsorted(next_width, "right")), position + 1)
        choices = max(round(unfilled * rows), 1)
        numbers = batch_count + np.arange((end - position) // (rows - choices + 1) + 1)
        sizes = rows - (numbers * _GOLDEN_RATIO % 1 * choices).astype(np.int64)
        cuts = position + offsets_of(sizes)
        used = int(cuts.searchsorted(end))
        starts.append(cuts[:used])
        position, batch_count = int(cuts[used]), batch_count + used
    return np.concatenate([*starts, [total]])

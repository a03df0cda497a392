"""Samplers whose batches hold as many examples as fit a budget of padded tokens."""

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged
from litfeed.samplers.base import Sampler, resolve_budget
from litfeed.samplers.ordering import longest_first

_JITTER = 0.02
# More jitter means more padding, and so more batches. These are tried in turn until the batches fit the epoch.
_JITTER_ATTEMPTS = (_JITTER, _JITTER, _JITTER / 2, _JITTER / 4, 0.0)


class TokenBudgetSampler(Sampler):
    """Batches of examples of similar length, in which rows times the longest row is at most `max_tokens`.

    This is the default sampler, and the one that a DataModule uses when it is given `max_tokens`.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.

    Example:
        >>> ChatDataModule("chats.jsonl", tokenizer, sampler=TokenBudgetSampler(8192, costliest_first=True))
    """

    def __init__(self, max_tokens: int | None = None, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens

    def count(self, lengths: Array) -> int:
        """Return the batches needed by an exact sort, or by somewhat more jitter than an epoch has if that is more."""
        budget = resolve_budget(self.max_tokens, lengths)
        descending = np.sort(lengths)[::-1]
        exact_count = len(_batch_offsets(descending, budget)) - 1
        if not self.shuffle or descending[0] == descending[-1]:
            return exact_count
        jittered = descending[longest_first(descending, np.random.default_rng(0), 1.25 * _JITTER)]
        return max(exact_count, len(_batch_offsets(jittered, budget)) - 1)

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        return self.batches_within(lengths, rng, self.count(lengths))

    def batches_within(self, lengths: Array, rng: np.random.Generator, max_batches: int) -> Ragged:
        budget = resolve_budget(self.max_tokens, lengths)
        if self.shuffle:
            for jitter in _JITTER_ATTEMPTS:
                order = longest_first(lengths, rng, jitter)
                offsets = _batch_offsets(lengths[order], budget)
                if len(offsets) - 1 <= max_batches:
                    return Ragged(order, offsets)
        order = longest_first(lengths)
        return Ragged(order, _batch_offsets(lengths[order], budget))


class SourceOrderSampler(Sampler):
    """Batches within `max_tokens` that keep the order of the source.

    Prediction uses it when batches carry no row ids, since only the order then matches an output to its row.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
    """

    def __init__(self, max_tokens: int | None = None) -> None:
        super().__init__(shuffle=False)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        budget = resolve_budget(self.max_tokens, lengths)
        starts = [0]
        width = 0
        for index, length in enumerate(lengths.tolist()):
            width = max(width, length)
            if width * (index + 1 - starts[-1]) > budget:
                starts.append(index)
                width = length
        return Ragged(np.arange(len(lengths)), np.array([*starts, len(lengths)]))


def _batch_offsets(lengths: Array, budget: int) -> Array:
    """Cut roughly descending lengths into batches within the budget. Return each one's start, and the last's end."""
    total = len(lengths)
    # Counted from the end, and so ascending: the longest of each example and all that follow it.
    widths = np.maximum.accumulate(lengths[::-1])
    starts = []
    position = 0
    while position < total:
        batch_size = budget // max(int(widths[total - 1 - position]), 1)
        # The batch size stays the same until the examples are short enough for one more row, so cut up to there.
        next_width = widths.dtype.type(budget // (batch_size + 1))
        end = total - int(widths.searchsorted(next_width, "right"))
        starts.append(np.arange(position, max(end, position + 1), batch_size))
        position = int(starts[-1][-1]) + batch_size
    return np.concatenate([*starts, [total]])

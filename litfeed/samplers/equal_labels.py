"""A sampler for targets whose length has little to do with that of their inputs."""

import copy
from typing import Self

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers.base import Sampler, resolve_budget
from litfeed.samplers.ordering import longest_first

_JITTER_ATTEMPTS = (0.02, 0.02, 0.01, 0.005)
_SHORT_OF_LABELS = 0.1
"""The share of labels whose batches may hold fewer than the others, or else one odd example would shrink all."""


class EqualLabelsSampler(Sampler):
    """Batches of examples of similar length, within `max_tokens`, that hold about the same number of labels.

    Under a budget alone, a batch of long inputs has few labels, and a mean over the batch weighs each of them more.
    This is the default, and what `max_tokens` means, in seq2seq.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    def __init__(self, max_tokens: int | None = None, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens
        self._labels: Array | None = None

    def for_examples(self, lengths: Array, labels: Array, members: Array) -> Self:
        sampler = copy.copy(self)
        sampler._labels = np.maximum(labels[members], 1)
        return sampler

    def count(self, lengths: Array) -> int:
        quota = self._quota(lengths)
        orders = [longest_first(lengths)]
        if self.shuffle:
            orders.append(longest_first(lengths, np.random.default_rng(0), 1.5 * _JITTER_ATTEMPTS[0]))
        return max(len(self._cut(order, lengths, quota)) for order in orders)

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        return self.batches_within(lengths, rng, self.count(lengths))

    def batches_within(self, lengths: Array, rng: np.random.Generator, max_batches: int) -> Ragged:
        quota = self._quota(lengths)
        if self.shuffle:
            for jitter in _JITTER_ATTEMPTS:
                batches = self._cut(longest_first(lengths, rng, jitter), lengths, quota)
                if len(batches) <= max_batches:
                    return batches
        return self._cut(longest_first(lengths), lengths, quota)

    def _labels_of(self, lengths: Array) -> Array:
        return lengths if self._labels is None else self._labels

    def _quota(self, lengths: Array) -> int:
        """Return the labels in a batch: as many as nearly every batch that fills the budget has."""
        labels = self._labels_of(lengths)
        full = self._cut(longest_first(lengths), lengths, int(labels.sum()))
        counts = full.with_values(labels[full.values].astype(np.int64)).reduce(np.add)
        counts = np.sort(counts[: max(len(counts) - 1, 1)])  # the last batch is not full
        return int(counts[counts.cumsum().searchsorted(_SHORT_OF_LABELS * counts.sum())])

    def _cut(self, order: Array, lengths: Array, quota: int) -> Ragged:
        """Cut examples in roughly descending order into batches within the budget, of about `quota` labels."""
        budget = resolve_budget(self.max_tokens, lengths)
        widths = np.maximum.accumulate(np.maximum(lengths[order][::-1], 1))[::-1]
        labels = self._labels_of(lengths)[order]
        labels_before = offsets_of(labels)
        midpoints = labels_before[:-1] + labels // 2  # an example joins a batch if half of it is within the quota
        starts = [0]
        while (start := starts[-1]) < len(order):
            within_quota = int(midpoints.searchsorted(labels_before[start] + quota))
            starts.append(min(start + budget // int(widths[start]), max(within_quota, start + 1)))
        return Ragged(order, np.array(starts))

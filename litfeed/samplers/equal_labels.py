"""A sampler under which a mean over each batch weighs all labels alike."""

import copy
from bisect import bisect_left
from typing import Self

import numpy as np

from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers.base import BudgetSampler, resolve_budget
from litfeed.samplers.ordering import longest_first

_JITTER = 0.02
_SHORT_OF_LABELS = 0.1
"""The share of labels whose batches may hold fewer than the others, or else one odd example would shrink all."""


class EqualLabelsSampler(BudgetSampler):
    """Batches of examples of similar length, within `max_tokens`, that hold about the same number of labels.

    Under a budget alone, a batch of long inputs has few labels, and a mean over the batch weighs each of them more.
    This is the default, and what `max_tokens` means, in seq2seq and tagging.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    _labels: Array | None = None

    def for_examples(self, lengths: Array, labels: Array, members: Array) -> Self:
        sampler = copy.copy(self)
        sampler._labels = np.maximum(labels[members], 1)
        return sampler

    def count(self, lengths: Array) -> int:
        exact = self._cutter(longest_first(lengths), lengths)
        quota = exact.usual_labels()
        if not self.shuffle:
            return len(exact.cut(quota))
        jittered = self._cutter(longest_first(lengths, np.random.default_rng(0), 1.5 * _JITTER), lengths)
        return max(len(exact.cut(quota)), len(jittered.cut(quota)))

    def batches_within(self, lengths: Array, rng: np.random.Generator, max_batches: int) -> Ragged:
        if self.shuffle:
            batches = self._cutter(longest_first(lengths, rng, _JITTER), lengths).cut_evenly(max_batches)
            if len(batches) <= max_batches:
                return batches
        return self._cutter(longest_first(lengths), lengths).cut_evenly(max_batches)

    def _cutter(self, order: Array, lengths: Array) -> "_Cutter":
        labels = lengths if self._labels is None else self._labels
        return _Cutter(order, lengths[order], labels[order], resolve_budget(self.max_tokens, lengths))


class _Cutter:
    """Cuts examples that are in roughly descending order of length into batches within a budget."""

    def __init__(self, order: Array, lengths: Array, labels: Array, budget: int) -> None:
        self.order = order
        self.rows_that_fit = budget // np.maximum.accumulate(np.maximum(lengths[::-1], 1))[::-1]
        self.labels_before = offsets_of(labels)
        self.midpoints = self.labels_before[:-1] + labels // 2
        self.total = int(self.labels_before[-1])

    def cut(self, quota: int) -> Ragged:
        """Return batches of about `quota` labels. An example joins a batch if half of it is within the quota."""
        starts = [0]
        while (start := starts[-1]) < len(self.order):
            within_quota = int(self.midpoints.searchsorted(self.labels_before[start] + quota))
            starts.append(min(start + int(self.rows_that_fit[start]), max(within_quota, start + 1)))
        return Ragged(self.order, np.array(starts))

    def cut_evenly(self, batch_count: int) -> Ragged:
        """Return the batches of the smallest quota that makes no more than `batch_count`, so the last is full too."""
        quotas = range(self.total // batch_count // 2, self._labels_at_budget().max() + 2)
        enough = bisect_left(quotas, True, key=lambda quota: len(self.cut(quota)) <= batch_count)
        return self.cut(quotas[enough] if enough < len(quotas) else self.total + 1)

    def usual_labels(self) -> int:
        """Return as many labels as nearly every batch that fills the budget has."""
        counts = self._labels_at_budget()
        counts = np.sort(counts[: max(len(counts) - 1, 1)])  # the last batch is not full
        return int(counts[counts.cumsum().searchsorted(_SHORT_OF_LABELS * counts.sum())])

    def _labels_at_budget(self) -> Array:
        return np.diff(self.labels_before[self.cut(self.total + 1).offsets])

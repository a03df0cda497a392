"""Samplers whose batches hold a fixed number of examples."""

import copy
import math
from typing import Self

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers.base import BudgetSampler, Sampler, resolve_budget
from litfeed.samplers.ordering import longest_first, split_into_batches
from litfeed.samplers.steps import BatchSizes

_JITTER = 0.05


class FixedSizeSampler(Sampler):
    """Base class of the samplers that put `batch_size` examples in each batch.

    Args:
        batch_size: Examples in a batch, per device.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    equal_counts = True

    def __init__(self, batch_size: int = 8, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("batch_size", batch_size)
        self.batch_size = batch_size

    def count(self, lengths: Array) -> int:
        return math.ceil(len(lengths) / self.batch_size)


class BucketSampler(FixedSizeSampler):
    """Batches of `batch_size` examples of similar length, which need little padding.

    A DataModule uses this sampler when it is given `batch_size`.

    Args:
        batch_size: Examples in a batch, per device.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
        random_remainder: Make the one smaller batch of examples of any length, and not of the shortest. A mean over
            examples needs this, since those of a small batch weigh more.
    """

    def __init__(
        self,
        batch_size: int = 8,
        *,
        shuffle: bool = True,
        costliest_first: bool = False,
        random_remainder: bool = False,
    ) -> None:
        super().__init__(batch_size, shuffle=shuffle, costliest_first=costliest_first)
        self.random_remainder = random_remainder

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        order = longest_first(lengths, rng if self.shuffle else None, _JITTER)
        batches = split_into_batches(order, self.batch_size)
        if self.random_remainder and len(lengths) % self.batch_size:
            return Ragged(order, offsets_of(rng.permutation(batches.lengths)))
        return batches


class RandomSampler(FixedSizeSampler):
    """Batches of `batch_size` examples of any length, as a plain `DataLoader` makes them.

    Args:
        batch_size: Examples in a batch, per device.
        shuffle: Draw the examples at random. If false, they come in source order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        order = rng.permutation(len(lengths)) if self.shuffle else np.arange(len(lengths))
        return split_into_batches(order, self.batch_size)

    def _deal(self, sizes: BatchSizes, world_size: int) -> Array:
        """Batches of like cost would be of like length, and the step no longer a random sample."""
        if world_size == 1:
            return super()._deal(sizes, world_size)
        # The empty batches come last, and this puts them in different steps.
        return np.arange(len(sizes.costs)).reshape(world_size, -1).T


class EqualCountSampler(BudgetSampler):
    """Batches of examples of similar length, each with as many as `max_tokens` holds of the longest example.

    A mean over such a batch weighs long and short examples alike. So this is the default, and what `max_tokens` means,
    where the loss is per example: in classification, preference and editing.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    equal_counts = True
    _longest = 1

    def for_examples(self, lengths: Array, labels: Array, members: Array) -> Self:
        sampler = copy.copy(self)
        sampler._longest = int(lengths.max(initial=1))  # also when an epoch of a mixture does not draw it
        return sampler

    def count(self, lengths: Array) -> int:
        longest = np.array([lengths.max(initial=self._longest)])
        return math.ceil(len(lengths) / (resolve_budget(self.max_tokens, longest) // int(longest[0])))

    def batches_within(self, lengths: Array, rng: np.random.Generator, max_batches: int) -> Ragged:
        count = max(min(max_batches, len(lengths)), self.count(lengths))
        sizes = len(lengths) // count + (np.arange(count) < len(lengths) % count)
        if not self.shuffle:
            return Ragged(longest_first(lengths), offsets_of(sizes))
        return Ragged(longest_first(lengths, rng, _JITTER), offsets_of(rng.permutation(sizes)))


class LongestFirstSampler(BucketSampler):
    """Batches of `batch_size` examples, from the longest to the shortest, the same in each epoch.

    Args:
        batch_size: Examples in a batch, per device.
    """

    def __init__(self, batch_size: int = 1) -> None:
        super().__init__(batch_size, shuffle=False)

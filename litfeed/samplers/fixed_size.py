"""Samplers whose batches hold a fixed number of examples."""

import math

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged
from litfeed.samplers.base import Sampler
from litfeed.samplers.ordering import longest_first, split_into_batches

_JITTER = 0.05


class FixedSizeSampler(Sampler):
    """Base class of the samplers that put `batch_size` examples in each batch.

    Args:
        batch_size: Examples in a batch, per device.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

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
    """

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        order = longest_first(lengths, rng if self.shuffle else None, _JITTER)
        return split_into_batches(order, self.batch_size)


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


class LongestFirstSampler(BucketSampler):
    """Batches of `batch_size` examples, from the longest to the shortest, the same in each epoch.

    Args:
        batch_size: Examples in a batch, per device.
    """

    def __init__(self, batch_size: int = 1) -> None:
        super().__init__(batch_size, shuffle=False)

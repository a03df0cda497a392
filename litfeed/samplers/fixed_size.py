"""Samplers whose batches hold a fixed number of examples."""

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged
from litfeed.samplers.base import Sampler
from litfeed.samplers.ordering import in_runs, longest_first

_JITTER = 0.05


class FixedSizeSampler(Sampler):
    """Args:
    batch_size: Examples a batch, per device.
    """

    def __init__(self, batch_size: int = 8, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("batch_size", batch_size)
        self.batch_size = batch_size

    def count(self, lengths: Array) -> int:
        return -(-len(lengths) // self.batch_size)


class BucketSampler(FixedSizeSampler):
    """Batches of `batch_size` examples of like length."""

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        return in_runs(longest_first(lengths, rng if self.shuffle else None, _JITTER), self.batch_size)


class RandomSampler(FixedSizeSampler):
    """Batches of `batch_size` examples of any length; in source order without `shuffle`."""

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        return in_runs(rng.permutation(len(lengths)) if self.shuffle else np.arange(len(lengths)), self.batch_size)


class LongestFirstSampler(BucketSampler):
    """Batches of `batch_size` examples from the longest to the shortest, the same each epoch."""

    def __init__(self, batch_size: int = 1) -> None:
        super().__init__(batch_size, shuffle=False)

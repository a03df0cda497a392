"""Samplers group examples into the batches of an epoch, going by their lengths."""

from litfeed.samplers.base import Plan, Sampler
from litfeed.samplers.equal_labels import EqualLabelsSampler
from litfeed.samplers.fixed_size import BucketSampler, EqualCountSampler, LongestFirstSampler, RandomSampler
from litfeed.samplers.packing import PackingSampler
from litfeed.samplers.token_budget import TokenBudgetSampler
from litfeed.samplers.unsorted import MixedLengthSampler, SourceOrderSampler

__all__ = [
    "BucketSampler",
    "EqualCountSampler",
    "EqualLabelsSampler",
    "LongestFirstSampler",
    "MixedLengthSampler",
    "PackingSampler",
    "Plan",
    "RandomSampler",
    "Sampler",
    "SourceOrderSampler",
    "TokenBudgetSampler",
]

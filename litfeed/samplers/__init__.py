"""Samplers group examples into the batches of an epoch, going by their lengths alone."""

from litfeed.samplers.base import Plan, Sampler
from litfeed.samplers.fixed_size import BucketSampler, LongestFirstSampler, RandomSampler
from litfeed.samplers.packing import PackingSampler
from litfeed.samplers.token_budget import SourceOrderSampler, TokenBudgetSampler

__all__ = [
    "BucketSampler",
    "LongestFirstSampler",
    "PackingSampler",
    "Plan",
    "RandomSampler",
    "Sampler",
    "SourceOrderSampler",
    "TokenBudgetSampler",
]

import numpy as np
import pytest

from litfeed import DataError
from litfeed.samplers import (
    BucketSampler,
    EqualCountSampler,
    EqualLabelsSampler,
    LongestFirstSampler,
    MixedLengthSampler,
    PackingSampler,
    RandomSampler,
    Sampler,
    SourceOrderSampler,
    TokenBudgetSampler,
)
from tests.samplers.lengths import BUDGET, long_tailed

SAMPLERS = [
    (TokenBudgetSampler(BUDGET), lambda lengths: len(lengths) * lengths.max() <= BUDGET),
    (TokenBudgetSampler(BUDGET, shuffle=False), lambda lengths: len(lengths) * lengths.max() <= BUDGET),
    (SourceOrderSampler(BUDGET), lambda lengths: len(lengths) * lengths.max() <= BUDGET),
    (MixedLengthSampler(BUDGET), lambda lengths: len(lengths) * lengths.max() <= BUDGET),
    (EqualCountSampler(3 * BUDGET), lambda lengths: len(lengths) * lengths.max() <= 3 * BUDGET),
    (EqualLabelsSampler(BUDGET), lambda lengths: len(lengths) * lengths.max() <= BUDGET),
    (PackingSampler(BUDGET), lambda lengths: lengths.sum() <= BUDGET),
    (PackingSampler(2 * BUDGET, row_length=BUDGET), lambda lengths: lengths.sum() <= 2 * BUDGET),
    (BucketSampler(3, random_remainder=True), lambda lengths: len(lengths) <= 3),
    (BucketSampler(3), lambda lengths: len(lengths) <= 3),
    (RandomSampler(3), lambda lengths: len(lengths) <= 3),
    (LongestFirstSampler(3), lambda lengths: len(lengths) <= 3),
]


def mates(plan):
    return {frozenset(batch.tolist()) for batch in plan.batches}


@pytest.mark.parametrize(("sampler", "fits"), SAMPLERS, ids=lambda value: type(value).__name__)
def test_every_example_once_in_equal_constant_steps_within_the_budget(sampler, fits):
    for world_size in range(1, 65):
        for count in (1, max(world_size - 1, 1), world_size, world_size + 1, 3 * world_size + 2, 211):
            lengths = long_tailed(count, world_size) if count % 5 else np.full(count, BUDGET - count % 2 * 300)
            plans = [sampler.plan(lengths, seed=count, epoch=epoch, world_size=world_size) for epoch in (0, 1)]
            for plan in plans:
                assert len(plan.batches) == world_size * len(plan) == world_size * sampler.steps(lengths, world_size)
                assert sorted(plan.batches.values) == list(range(count))
                assert all(fits(lengths[batch]) for batch in plan.batches if len(batch))
                assert plan.batches.lengths.all() or count < len(plan.batches)  # fillers only where splitting cannot do


@pytest.mark.parametrize(
    "sampler", [TokenBudgetSampler(BUDGET), BucketSampler(8), RandomSampler(8), PackingSampler(BUDGET)]
)
def test_epochs_differ_in_mates_and_steps_come_in_random_order(sampler):
    lengths = long_tailed(3000)
    first, again, second = (sampler.plan(lengths, epoch=epoch, world_size=2) for epoch in (0, 0, 1))
    assert np.array_equal(first.batches.values, again.batches.values)
    assert len(mates(first) & mates(second)) < 0.3 * len(first.batches)
    costs = sampler.costs(first.batches.with_values(lengths[first.batches.values]))
    assert abs(np.corrcoef(costs, np.arange(len(costs)))[0, 1]) < 0.25


@pytest.mark.parametrize(("sampler", "least"), [(TokenBudgetSampler(4096), 0.97), (PackingSampler(4096), 0.98)])
def test_step_efficiency(sampler, least):
    lengths = long_tailed(20_000, longest=2048)
    batches = sampler.plan(lengths, world_size=8).batches
    batches = batches.with_values(lengths[batches.values])
    slots = batches.reduce(np.add) if sampler.packs else batches.reduce(np.maximum) * batches.lengths
    assert lengths.sum() / (8 * slots.reshape(-1, 8).max(axis=1).sum()) > least


@pytest.mark.parametrize("sampler", [TokenBudgetSampler(4096), PackingSampler(4096), RandomSampler(1)])
def test_the_ranks_of_a_step_get_examples_of_different_lengths(sampler):
    lengths = np.random.default_rng(0).lognormal(5.2, 0.5, 20_000).astype(np.int64)
    batches = sampler.plan(lengths, world_size=4).batches
    steps = [np.concatenate([batches[start + rank] for rank in range(4)]) for start in range(0, len(batches), 4)]
    # Random steps of four examples would have 0.75 of all the variance, and steps of one length none.
    assert np.mean([np.log(lengths[step]).var() for step in steps]) > 0.65 * np.log(lengths).var()


def test_the_costliest_batch_can_come_first():
    lengths = long_tailed(500)
    batches = BucketSampler(4, costliest_first=True).plan(lengths, world_size=2).batches
    slots = [len(batch) * lengths[batch].max() for batch in batches]
    assert slots[0] == max(slots)


def test_a_sampler_that_loses_an_example_is_refused():
    class Lossy(Sampler):
        def batches(self, lengths, rng):
            return [[0, 0], [2]]

    with pytest.raises(DataError, match="each of the 3 examples exactly once"):
        Lossy().plan(np.array([1, 2, 3]))


def test_every_few_steps_hold_short_and_long_examples():
    lengths = long_tailed(3000)
    widths = np.array([lengths[batch].max() for batch in TokenBudgetSampler(BUDGET).plan(lengths).batches])
    stretches = np.lib.stride_tricks.sliding_window_view(widths, 16)
    assert (stretches.min(axis=1) < np.quantile(widths, 0.2)).all()
    assert (stretches.max(axis=1) > np.quantile(widths, 0.8)).all()


def test_the_halves_that_even_the_counts_are_not_all_of_the_shortest_examples():
    lengths, sampler = long_tailed(4000), TokenBudgetSampler(4 * BUDGET)
    steps = sampler.steps(lengths, 8) + 2
    lightest = []
    for seed in range(5):
        plan = sampler.plan(lengths, seed=seed, world_size=8, steps=steps)
        tokens = [sum(lengths[plan.batch(step, rank)].sum() for rank in range(8)) for step in range(steps)]
        halves = [plan.batch(step, rank) for step in np.argsort(tokens)[:4] for rank in range(8)]
        lightest += [lengths[batch].mean() for batch in halves]
    assert np.median(lightest) > 0.8 * np.median(lengths)

"""Which batches share a step, and in what order the steps come.

Examples of one length tend to be one kind of text, and steps of one length raise the validation loss. But every rank
waits for the costliest batch of its step. So a step is made of batches that are alike in cost and unlike in length.
"""

from typing import NamedTuple

import numpy as np

from litfeed.ragged import Array

_LENGTH_STRATA = 8
# How far apart in cost the batches of a step may be, as the logarithm of their ratio. They are tried in turn.
_TOLERANCES = 0.7 ** np.arange(-1, 18)
_LEAST_EFFICIENCY = 0.975
_MOST_EXTRA_WAITING = 0.02


class BatchSizes(NamedTuple):
    """What dealing goes by, with an entry for each batch."""

    examples: Array
    tokens: Array
    slots: Array
    """The tokens with their padding."""
    costs: Array


def deal_into_steps(sizes: BatchSizes, world_size: int) -> Array:
    """Return the batches of each step, as `[steps, world_size]`, mixed as far as step efficiency allows."""
    by_cost = (-sizes.costs).argsort(kind="stable").reshape(-1, world_size)
    if world_size == 1:
        return by_cost
    step_costs = np.maximum(sizes.costs[by_cost[:, 0]], 1)
    most_cost = (1 + _MOST_EXTRA_WAITING) * step_costs.sum()
    most_slots = max(sizes.tokens.sum() / world_size / _LEAST_EFFICIENCY, sizes.slots[by_cost].max(axis=1).sum())
    example_lengths = sizes.tokens / np.maximum(sizes.examples, 1)
    for tolerance in _TOLERANCES:
        groups = (np.log(step_costs[0] / step_costs) / tolerance).astype(np.int64)
        steps = _mix_lengths(by_cost, groups, example_lengths)
        if sizes.costs[steps].max(axis=1).sum() <= most_cost and sizes.slots[steps].max(axis=1).sum() <= most_slots:
            return steps
    return by_cost


def _mix_lengths(steps: Array, groups: Array, example_lengths: Array) -> Array:
    """Deal the batches of each group of steps again, so that every step gets one from each band of lengths."""
    world_size = steps.shape[1]
    mixed = []
    for group in np.split(steps, np.flatnonzero(np.diff(groups)) + 1):
        batches = group.ravel()
        bands = example_lengths[batches].argsort(kind="stable").reshape(world_size, -1)
        mixed.append(batches[np.sort(bands, axis=1)].T)  # the batches are in order of cost, and each band stays so
    return np.concatenate(mixed)


def shuffle_steps(steps: Array, sizes: BatchSizes, rng: np.random.Generator) -> Array:
    """Return a random order of the steps in which every few steps hold short, medium and long examples."""
    count = len(steps)
    cost_per_example = sizes.costs[steps].sum(axis=1) / np.maximum(sizes.examples[steps].sum(axis=1), 1)
    shuffled = rng.permutation(count)
    by_length = shuffled[cost_per_example[shuffled].argsort(kind="stable")]
    positions = np.empty(count)
    for stratum in np.array_split(by_length, min(_LENGTH_STRATA, count)):
        # Each stratum is spread evenly over the epoch, which runs from 0 to 1.
        positions[stratum] = (rng.permutation(len(stratum)) + rng.random(len(stratum))) / len(stratum)
    return positions.argsort(kind="stable")

"""The `Sampler` base class, which shares an epoch's batches among the ranks, and the `Plan` that it returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from litfeed.errors import DataError, check_count
from litfeed.ragged import Array, Ragged
from litfeed.samplers.ordering import longest_first
from litfeed.samplers.steps import BatchSizes, deal_into_steps, shuffle_steps

DEFAULT_BUDGET = 4096

# In a sequence of this length attention costs as much as the rest of a layer: 12 times a hidden size of 2,048.
# So a token costs 1 + length / ATTENTION_SPAN.
ATTENTION_SPAN = 24_576

Batches = Ragged | Sequence[Sequence[int] | Array]
"""For each batch, the indices of its examples."""


@dataclass(frozen=True)
class Plan:
    """The batches of one epoch, for all ranks.

    Args:
        batches: Example indices, ordered by step and then by rank. The loader puts a filler in an empty batch.
        world_size: The number of ranks, and so of batches in a step.
    """

    batches: Ragged
    world_size: int

    def __len__(self) -> int:
        return len(self.batches) // self.world_size

    def batch(self, step: int, rank: int) -> Array:
        return self.batches[step * self.world_size + rank]

    def examples_before(self, step: int) -> Array:
        """Return the examples that all ranks have seen before this step."""
        return self.batches.values[: self.batches.offsets[min(step, len(self)) * self.world_size]]


class Sampler:
    """Base class of the samplers. A subclass defines `batches`, and this class shares them among the ranks.

    Args:
        shuffle: Give the steps in random order, each made of batches that are alike in cost and unlike in length. If
            false, the batches keep the order in which `batches` returns them.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.

    Example:
        >>> class Pairs(Sampler):
        ...     def batches(self, lengths, rng):
        ...         order = rng.permutation(len(lengths))
        ...         return [order[start : start + 2] for start in range(0, len(order), 2)]
    """

    shuffle = True
    costliest_first = False
    packs = False
    """Whether a batch's examples are concatenated, which needs a packing collator."""
    equal_counts = False
    """Whether the number of examples in a batch has nothing to do with their length."""

    def __init__(self, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        self.shuffle = shuffle
        self.costliest_first = costliest_first

    def batches(self, lengths: Array, rng: np.random.Generator) -> Batches:
        """Return at most `count(lengths)` lists of indices into `lengths`, which together hold each index once."""
        raise NotImplementedError(f"{type(self).__name__} must define batches(lengths, rng).")

    def count(self, lengths: Array) -> int:
        """Return the most batches that any epoch needs. Override this if their number depends on `rng`."""
        return len(self.batches(lengths, np.random.default_rng(0)))

    def batches_within(self, lengths: Array, rng: np.random.Generator, max_batches: int) -> Batches:
        """Return at most `max_batches` batches. Override this if knowing the limit helps to form them."""
        return self.batches(lengths, rng)

    def costs(self, batches: Ragged) -> Array:
        """Estimate the compute of each padded batch. Here `batches` holds lengths, not indices."""
        widths = batches.reduce(np.maximum)
        return batches.lengths * widths * (1 + widths / ATTENTION_SPAN)

    def for_ranks(self, world_size: int) -> Self:
        """Return the sampler that forms the batches for this many ranks. Override this if their number matters."""
        return self

    def for_examples(self, lengths: Array, labels: Array, members: Array) -> Self:
        """Return the sampler to batch some examples of a split with. Override this if their lengths are not enough.

        Args:
            lengths: The tokens in each example of the whole split.
            labels: The trained tokens in each.
            members: The examples to be batched.
        """
        return self

    def steps(self, lengths: Array, world_size: int) -> int:
        """Return the number of batches that each rank gets in an epoch."""
        return math.ceil(self.for_ranks(world_size).count(lengths) / world_size) if len(lengths) else 0

    def plan(
        self, lengths: Array, *, seed: int = 0, epoch: int = 0, world_size: int = 1, steps: int | None = None
    ) -> Plan:
        """Plan one epoch. The same arguments always give the same plan.

        Args:
            lengths: The number of tokens in each example.
            seed: Seeds the shuffling, together with `epoch`.
            epoch: The epoch's number, from 0.
            world_size: The number of data-parallel ranks.
            steps: The result of `steps(lengths, world_size)`, if the caller has it already.
        """
        steps = self.steps(lengths, world_size) if steps is None else steps
        if not steps:
            return Plan(Ragged.from_lists([], np.int64), world_size)
        rng = np.random.default_rng([seed, epoch])
        batch_count = steps * world_size
        formed = self.for_ranks(world_size).batches_within(lengths, rng, batch_count)
        batches = self._validate(formed, len(lengths), batch_count)
        batches = _split_to_count(batches, batch_count, rng if self.shuffle and world_size > 1 else None)
        if not (self.shuffle or self.costliest_first):
            return Plan(batches, world_size)

        batch_lengths = batches.with_values(lengths[batches.values])
        costs = self.costs(batch_lengths)
        if self.shuffle:
            tokens = batch_lengths.reduce(np.add)
            slots = tokens if self.packs else batches.lengths * batch_lengths.reduce(np.maximum)
            sizes = BatchSizes(batches.lengths, tokens, slots, costs)
            batches_by_step = self._deal(sizes, world_size)
            # Rank 0 is the one that logs. It gets the costliest batch, and so never a filler.
            batches_by_step = np.take_along_axis(batches_by_step, (-costs[batches_by_step]).argsort(kind="stable"), 1)
            step_order = shuffle_steps(batches_by_step, sizes, rng)
        else:
            batches_by_step = np.arange(batch_count).reshape(steps, world_size)
            step_order = np.arange(steps)
        if self.costliest_first:
            costliest = costs[batches_by_step].max(axis=1).argmax()
            step_order = np.concatenate([[costliest], step_order[step_order != costliest]])
        return Plan(batches.take(batches_by_step[step_order].ravel()), world_size)

    def _deal(self, sizes: BatchSizes, world_size: int) -> Array:
        return deal_into_steps(sizes, world_size)

    def _validate(self, batches: Batches, example_count: int, max_batches: int) -> Ragged:
        if not isinstance(batches, Ragged):
            batches = Ragged.from_lists([batch for batch in batches if len(batch)], np.int64)
        name = type(self).__name__
        indices = batches.values
        seen = np.zeros(example_count, bool)
        if len(indices) == example_count and indices.min() >= 0 and indices.max() < example_count:
            seen[indices] = True
        if not seen.all():
            raise DataError(f"{name}.batches must hold each of the {example_count} examples exactly once.")
        if len(batches) > max_batches:
            raise DataError(
                f"{name} made {len(batches)} batches where an epoch has room for {max_batches}. Every epoch has the "
                "same length, so define count(lengths) to give the most batches that it can make."
            )
        return batches


class BudgetSampler(Sampler):
    """Base class of the samplers that sort by length within a budget. A subclass defines `count` and `batches_within`.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
        shuffle: Change the batches each epoch, and give the steps in random order.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    def __init__(self, max_tokens: int | None = None, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        super().__init__(shuffle=shuffle, costliest_first=costliest_first)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens

    def batches(self, lengths: Array, rng: np.random.Generator) -> Batches:
        return self.batches_within(lengths, rng, self.count(lengths))


def _split_to_count(batches: Ragged, count: int, rng: np.random.Generator | None) -> Ragged:
    """Halve batches until there are `count`; add empty ones once none can be halved.

    Without `rng`, those with the most examples are halved. With it, any but the smallest are: halves cost alike and so
    share a step, which would otherwise hold only the shortest examples.
    """
    offsets = batches.offsets
    while (missing := count + 1 - len(offsets)) > 0:
        sizes = np.diff(offsets)
        large_enough = sizes.max() if rng is None else max(math.ceil(np.quantile(sizes, 0.25)), 4)
        halved = longest_first(np.minimum(sizes, large_enough), rng)[: min(missing, np.count_nonzero(sizes > 1))]
        cuts = offsets[halved] + (sizes[halved] + 1) // 2 if len(halved) else np.full(missing, offsets[-1])
        offsets = np.sort(np.concatenate([offsets, cuts]))
    return Ragged(batches.values, offsets)


def resolve_budget(max_tokens: int | None, lengths: Array, option: str = "max_tokens") -> int:
    """Return `max_tokens` or its default. If the longest example does not fit, raise an error that names `option`."""
    longest = int(lengths.max(initial=1))
    if max_tokens is not None and max_tokens < longest:
        raise DataError(
            f"{option} is {max_tokens}, but the longest example has {longest} tokens. Raise it, or lower max_length."
        )
    return max_tokens or max(DEFAULT_BUDGET, longest)

"""What all samplers share: epochs, ranks, and steps that cost every rank about the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from litfeed.errors import DataError
from litfeed.ragged import Array, Ragged

DEFAULT_BUDGET = 4096

# A token costs 1 + length / this. Attention equals the rest of a layer at 12 times the hidden size.
ATTENTION_SPAN = 24_576
_STRATA = 8


@dataclass(frozen=True)
class Plan:
    """The batches of one epoch on all ranks, step by step. An empty batch is to be filled by the loader."""

    batches: Ragged
    world_size: int

    def __len__(self) -> int:
        return len(self.batches) // self.world_size

    def batch(self, step: int, rank: int) -> Array:
        return self.batches[step * self.world_size + rank]

    def before(self, step: int) -> Array:
        """The examples of all the steps before this one."""
        return self.batches.values[: self.batches.offsets[min(step, len(self)) * self.world_size]]


class Sampler:
    """Forms batches from lengths alone. A new sampler defines `batches`.

    Args:
        shuffle: Whether the steps come in random order, each made of batches of like cost.
        costliest_first: Start each epoch with its costliest step, so that running out of memory happens at once.
    """

    shuffle = True
    costliest_first = False
    packs = False
    """Whether a batch's examples lie end to end, so that it needs a packing collator."""

    def __init__(self, *, shuffle: bool = True, costliest_first: bool = False) -> None:
        self.shuffle = shuffle
        self.costliest_first = costliest_first

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged | Sequence[Any]:
        """Lists of indices into `lengths` that hold each index once, and are at most `count(lengths)` in number."""
        raise NotImplementedError(f"{type(self).__name__} must define batches(lengths, rng).")

    def count(self, lengths: Array) -> int:
        """The most batches that any epoch needs."""
        return len(self.batches(lengths, np.random.default_rng(0)))

    def batches_within(self, lengths: Array, rng: np.random.Generator, most: int) -> Ragged | Sequence[Any]:
        """`batches`, for a sampler that can use knowing how many there is room for."""
        return self.batches(lengths, rng)

    def costs(self, batches: Ragged) -> Array:
        """The compute of each batch, given the lengths in it."""
        widths = batches.reduce(np.maximum)
        return batches.lengths * widths * (1 + widths / ATTENTION_SPAN)

    def steps(self, lengths: Array, world_size: int) -> int:
        return -(-self.count(lengths) // world_size) if len(lengths) else 0

    def plan(
        self, lengths: Array, *, seed: int = 0, epoch: int = 0, world_size: int = 1, steps: int | None = None
    ) -> Plan:
        """A pure function of its arguments. `steps` saves counting again when it is already known."""
        steps = self.steps(lengths, world_size) if steps is None else steps
        if not steps:
            return Plan(Ragged.from_lists([], np.int64), world_size)
        rng = np.random.default_rng([seed, epoch])
        room = steps * world_size
        batches = _split(self._checked(self.batches_within(lengths, rng, room), len(lengths), room), room)
        if not (self.shuffle or self.costliest_first):
            return Plan(batches, world_size)
        costs = self.costs(batches.with_values(lengths[batches.values]))
        dealt = (-costs).argsort(kind="stable") if self.shuffle else np.arange(len(batches))
        order = np.arange(steps)
        if self.shuffle:
            sizes = batches.lengths[dealt].reshape(steps, world_size).sum(axis=1)
            order = _mixed(costs[dealt].reshape(steps, world_size).sum(axis=1) / np.maximum(sizes, 1), rng)
        if self.costliest_first:
            costliest = costs[dealt].argmax() // world_size
            order = np.concatenate([[costliest], order[order != costliest]])
        return Plan(batches.take(dealt.reshape(steps, world_size)[order].ravel()), world_size)

    def _checked(self, made: Ragged | Sequence[Any], examples: int, most: int) -> Ragged:
        batches = made if isinstance(made, Ragged) else Ragged.from_lists([b for b in made if len(b)], np.int64)
        name, indices = type(self).__name__, batches.values
        seen = np.zeros(examples, bool)
        if len(indices) == examples and indices.min() >= 0 and indices.max() < examples:
            seen[indices] = True
        if not seen.all():
            raise DataError(f"{name}.batches must hold each of the {examples} examples exactly once.")
        if len(batches) > most:
            raise DataError(
                f"{name} made {len(batches)} batches where an epoch has room for {most}. Every epoch has the same "
                "length, so define count(lengths) to give the most batches that it can make."
            )
        return batches


def _mixed(widths: Array, rng: np.random.Generator) -> Array:
    """A random order in which every few steps hold short, middling and long examples alike.

    A batch of one length is also much of one kind of text, and a run of like ones pulls the model its way.
    """
    count = len(widths)
    shuffled = rng.permutation(count)
    strata = np.array_split(shuffled[widths[shuffled].argsort(kind="stable")], min(_STRATA, count))
    times = np.empty(count)
    for steps in strata:
        times[steps] = (rng.permutation(len(steps)) + rng.random(len(steps))) / len(steps)
    return times.argsort(kind="stable")


def _split(batches: Ragged, count: int) -> Ragged:
    """Halve the batches with the most examples until there are `count`; add empty ones once none can be halved."""
    offsets = batches.offsets
    while (missing := count + 1 - len(offsets)) > 0:
        sizes = np.diff(offsets)
        chosen = (-sizes).argsort(kind="stable")[: min(missing, np.count_nonzero(sizes > 1))]
        middles = offsets[chosen] + (sizes[chosen] + 1) // 2 if len(chosen) else np.full(missing, offsets[-1])
        offsets = np.sort(np.concatenate([offsets, middles]))
    return Ragged(batches.values, offsets)


def budget_for(max_tokens: int | None, lengths: Array, option: str = "max_tokens") -> int:
    longest = int(lengths.max(initial=1))
    if max_tokens is not None and max_tokens < longest:
        raise DataError(
            f"{option} is {max_tokens}, but the longest example has {longest} tokens. Raise it, or lower max_length."
        )
    return max_tokens or max(DEFAULT_BUDGET, longest)

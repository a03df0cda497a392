"""Which examples every rank gets at every step of every epoch, and how to go on from a saved position."""

import base64
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.ragged import Array
from litfeed.samplers import Plan, Sampler
from litfeed.splits import Mixture, Split

STATE_FORMAT = 2
"""Format 1 has the same fields, and hashes the examples in another way."""


@dataclass(frozen=True)
class EpochOrder:
    """All that decides which examples share a batch and in what order, apart from the number of ranks.

    Args:
        split: The examples.
        sampler: Forms the batches.
        seed: Decides the order.
        varies: Whether epochs differ. Evaluation repeats its first.
        mixture: Draws each epoch's examples, if the sources have weights.
        whole_steps_of: An epoch's batches on a rank are a multiple of this, so that no optimizer step spans two epochs.
    """

    split: Split
    sampler: Sampler
    seed: int = 0
    varies: bool = False
    mixture: Mixture | None = None
    whole_steps_of: int = 1


@dataclass(frozen=True)
class Epoch:
    """The plan of one epoch."""

    members: Array
    """The examples drawn for it, as indices into the split. The plan holds positions in this array."""
    plan: Plan
    first_step: int
    """Above 0 for the rest of an epoch that began under other settings. That rest ends at the usual last step."""

    def batch(self, step: int, rank: int) -> Array:
        return self.members[self.plan.batch(step - self.first_step, rank)]

    @property
    def examples(self) -> Array:
        """The examples in the order of the plan, as indices into the split."""
        return self.members[self.plan.batches.values]


class Schedule:
    """The plans of all epochs, on all ranks.

    Args:
        order: The examples, the sampler and the seed.
        world_size: The number of ranks.
        share: The examples to batch, if not all of the split.
    """

    def __init__(self, order: EpochOrder, world_size: int, share: Array | None = None) -> None:
        self.order, self.world_size, self.share = order, world_size, share
        self.split, self.sampler, self.mixture = order.split, order.sampler, order.mixture
        self._spans: dict[int, tuple[int, int]] = {}
        """For each epoch of a mixture, the positions between which it is drawn."""
        self._skipped: dict[int, Array] = {}
        """For an epoch that was resumed under other settings, which of its members had been seen before that."""
        self._latest: tuple[int, Epoch] | None = None

    @cached_property
    def steps(self) -> int:
        """The batches that each rank gets, in every epoch."""
        members = self._members(0) if self.mixture is None else self.mixture.draw(0, self.mixture.epoch_tokens)
        return self._steps_for(members)

    @property
    def tokens_per_step(self) -> float:
        """Real tokens in one batch of every rank, on average."""
        return int(self.mixture.epoch_tokens if self.mixture else self.split.lengths.sum()) / max(self.steps, 1)

    def epoch(self, number: int) -> Epoch:
        number = number if self.order.varies else 0
        if self._latest is None or self._latest[0] != number:
            self._latest = number, self._plan(number)
        return self._latest[1]

    def save(self, number: int, step: int) -> dict[str, Any]:
        """Return the position before a step. It names the examples seen, so it suits any settings."""
        state: dict[str, Any] = {"format": STATE_FORMAT, "epoch": number, "step": step, "seen": None, "skipped": None}
        if self.mixture is not None:
            state["span"] = list(self._span(number))
        if step or number in self._skipped:
            state["seen"] = _compress_flags(self._seen(number, step))
            state["skipped"] = _compress_flags(self._skipped[number]) if number in self._skipped else None
        return state

    def restore(self, state: dict[str, Any]) -> int:
        """Take up a saved position, and return the step at which it goes on: the saved one if the plan is as it was."""
        number, step = state["epoch"], state["step"]
        self._spans, self._skipped, self._latest = {}, {}, None
        if self.mixture is not None:
            start, stop = state["span"]
            self._spans[number] = self._span_from(start) if state["seen"] is None else (start, stop)
        if state["seen"] is None:
            return 0
        size = len(self._members(number))
        seen = _decompress_flags(state["seen"], size)
        if state["skipped"] is not None:
            self._skipped[number] = _decompress_flags(state["skipped"], size)
        if step >= self.epoch(number).first_step and np.array_equal(self._seen(number, step), seen):
            return step
        self._skipped[number], self._latest = seen, None
        return self.epoch(number).first_step

    def _seen(self, number: int, step: int) -> Array:
        epoch = self.epoch(number)
        seen = self._skipped.get(number, np.zeros(len(epoch.members), bool)).copy()
        seen[epoch.plan.examples_before(max(step - epoch.first_step, 0))] = True
        return seen

    def _plan(self, number: int) -> Epoch:
        members = self._members(number)
        if (skipped := self._skipped.get(number)) is not None:
            left = np.flatnonzero(~skipped)
            rest = self._plan_for(members[left], number, self._steps_for(members[left]))
            plan = Plan(rest.batches.with_values(left[rest.batches.values]), self.world_size)
        elif self.mixture is not None:  # a draw saved under other settings may need more steps than ours
            plan = self._plan_for(members, number, max(self.steps, self._steps_for(members)))
        else:
            plan = self._plan_for(members, number, self.steps)
        return Epoch(members, plan, self.steps - len(plan))

    def _plan_for(self, members: Array, number: int, steps: int) -> Plan:
        lengths, seed = self.split.lengths[members], self.order.seed
        return self._sampler_for(members).plan(
            lengths, seed=seed, epoch=number, world_size=self.world_size, steps=steps
        )

    def _steps_for(self, members: Array) -> int:
        steps = self._sampler_for(members).steps(self.split.lengths[members], self.world_size)
        return steps + -steps % self.order.whole_steps_of

    def _sampler_for(self, members: Array) -> Sampler:
        return self.sampler.for_examples(self.split.lengths, self.split.targets, members)

    def _members(self, number: int) -> Array:
        if self.mixture is not None:
            return self.mixture.draw(*self._span(number))
        return np.arange(len(self.split)) if self.share is None else self.share

    def _span(self, number: int) -> tuple[int, int]:
        """A mixture's epoch starts where the one before it stopped."""
        known = max((earlier for earlier in self._spans if earlier <= number), default=-1)
        for later in range(known + 1, number + 1):
            self._spans[later] = self._span_from(self._spans[later - 1][1] if later else 0)
        return self._spans[number]

    def _span_from(self, start: int) -> tuple[int, int]:
        """Return a span of about `epoch_tokens`: enough to leave no batch empty, and no more than the steps hold."""
        assert self.mixture is not None
        size, room = self.mixture.epoch_tokens, self.steps * self.world_size
        while (drawn := len(self.mixture.draw(start, start + size))) < room:
            size = size * room // max(drawn, 1) + 1
        while True:
            members = self.mixture.draw(start, start + size)
            needed = self._sampler_for(members).for_ranks(self.world_size).count(self.split.lengths[members])
            if needed <= room:
                return start, start + size
            size = size * room // needed


def _compress_flags(flags: Array) -> str:
    return base64.b64encode(zlib.compress(np.packbits(flags).tobytes(), 1)).decode()


def _decompress_flags(text: str, size: int) -> Array:
    return np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8), count=size).astype(bool)

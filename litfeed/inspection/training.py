"""The steps that training would take, and how other samplers would batch the same data."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from litfeed.collators import PaddingCollator, PipelineCollator
from litfeed.datamodules import DataModule
from litfeed.errors import DataError, check_count, excerpt
from litfeed.inspection.lenient_setup import copy_with_same_rows
from litfeed.inspection.report import SamplerStats, TrainingPlan
from litfeed.loading.batch_maker import BatchRequest
from litfeed.ragged import Array, Ragged
from litfeed.samplers import BucketSampler, PackingSampler, RandomSampler, Sampler, TokenBudgetSampler


@dataclass(frozen=True)
class TrainerSettings:
    """The settings of a Trainer that decide its steps."""

    devices: int
    accumulate: int
    limit_train_batches: int | float | None
    max_epochs: int | None
    max_steps: int | None

    def __post_init__(self) -> None:
        check_count("devices", self.devices)
        check_count("accumulate_grad_batches", self.accumulate)
        check_count("max_epochs", self.max_epochs, least=-1)
        check_count("max_steps", self.max_steps, least=-1)
        if not isinstance(self.limit_train_batches, int | float | None):
            raise DataError(f"limit_train_batches is {excerpt(self.limit_train_batches)}; expected a number.")

    def batches_per_epoch(self, available: int) -> int:
        limit = self.limit_train_batches
        if limit is None:
            return available
        is_fraction = isinstance(limit, float) and limit <= 1
        return min(available, int(available * limit if is_fraction else limit))

    def total_steps(self, steps_per_epoch: int) -> int | None:
        """Return the step at which training ends. Lightning takes -1 for no limit."""
        ends = []
        if self.max_epochs is not None and self.max_epochs >= 0:
            ends.append(self.max_epochs * steps_per_epoch)
        if self.max_steps is not None and self.max_steps >= 0:
            ends.append(self.max_steps)
        return min(ends, default=None)


def plan_training(data: DataModule, settings: TrainerSettings, stream_lengths: Array) -> TrainingPlan:
    """Return the steps of training. `stream_lengths` holds the training examples' lengths, `[stream, example]`."""
    epoch = _FirstEpoch(data, settings, stream_lengths)
    largest_batch = epoch.make_largest_batch()
    samplers = [epoch.stats()]
    unset: dict[str, None] = {"max_tokens": None, "batch_size": None}
    if epoch.collator.packs:
        unset["collator"] = None
    for sampler in epoch.comparable_samplers():
        with contextlib.suppress(DataError):  # it does not suit this task or collator
            other = copy_with_same_rows(data, epoch.schedule.split, sampler=sampler, **unset)
            samplers.append(_FirstEpoch(other, settings, stream_lengths).stats())
    batches = epoch.schedule.steps
    return TrainingPlan(
        devices=settings.devices,
        accumulate=settings.accumulate,
        steps_per_epoch=samplers[0].steps,
        total_steps=settings.total_steps(samplers[0].steps),
        tokens_per_step=round(epoch.tokens_served / batches * min(settings.accumulate, batches)),
        tokens_cut=int(epoch.tokens.sum()) - epoch.tokens_served if epoch.collator.cuts else 0,
        largest_batch=dict(_tensor_shapes(largest_batch)),
        samplers=samplers,
    )


class _FirstEpoch:
    """The sizes of the first epoch's batches, worked out from lengths alone.

    Attributes:
        tokens: The tokens of each batch's examples, in the order of step and then rank.
        slots: The size of each batch with its padding.
        tokens_served: The real tokens in all batches. They are fewer than `tokens` where the collator cuts.
    """

    def __init__(self, data: DataModule, settings: TrainerSettings, stream_lengths: Array) -> None:
        self._settings = settings
        self.schedule = data.schedule("train", 1 if data.prepares_on_each_rank else settings.devices)
        self._maker = data.loader("train").maker
        self.collator = self._maker.collator
        self._epoch = self.schedule.epoch(0)
        self._batch_sizes = self._epoch.plan.batches.lengths
        self.tokens = self._by_batch(stream_lengths.sum(axis=0)).reduce(np.add)
        self.slots = self._padded_sizes(stream_lengths)
        self.tokens_served = int(np.minimum(self.tokens, self.slots).sum())
        # Of batches of one size, the one with the fewest examples has the longest, and takes the most memory.
        self._largest = int(np.lexsort((self._batch_sizes, -self.slots))[0])

    def stats(self) -> SamplerStats:
        sampler, world_size = self.schedule.sampler, self.schedule.world_size
        size = getattr(sampler, "batch_size", None) or getattr(sampler, "max_tokens", None) or ""
        batches = self._settings.batches_per_epoch(self.schedule.steps)
        # Every device waits for the one with the largest batch of the step.
        slots_waited_for = int(self.slots.reshape(-1, world_size).max(axis=1).sum()) * world_size
        return SamplerStats(
            sampler=f"{type(sampler).__name__}({size})",
            batches=batches,
            steps=-(-batches // self._settings.accumulate),
            largest_examples=int(self._batch_sizes[self._largest]),
            largest_slots=int(self.slots[self._largest]),
            efficiency=self.tokens_served / max(slots_waited_for, 1),
        )

    def make_largest_batch(self) -> Any:
        step, rank = divmod(self._largest, self.schedule.world_size)
        indices = self._epoch.batch(step, rank)
        return self._maker[BatchRequest(indices, seed=(0, 0), row_ids=False, num_items_in_batch=None)]

    def comparable_samplers(self) -> list[Sampler]:
        """Return the other samplers, set to the same memory or the same examples a batch as the one in use."""
        in_use = self.schedule.sampler
        if size := getattr(in_use, "batch_size", None):
            budget = size * int(self.schedule.split.lengths.max())
        else:
            budget = getattr(in_use, "max_tokens", None)
            size = max(round(len(self._epoch.members) / len(self.slots)), 1)
        samplers = [TokenBudgetSampler(budget), PackingSampler(budget), BucketSampler(size), RandomSampler(size)]
        return [sampler for sampler in samplers if type(sampler) is not type(in_use)]

    def _by_batch(self, per_example: Array) -> Ragged:
        return self._epoch.plan.batches.with_values(per_example[self._epoch.examples])

    def _padded_sizes(self, stream_lengths: Array) -> Array:
        sampler, collator, sizes = self.schedule.sampler, self.collator, self._batch_sizes
        if row_length := getattr(sampler, "row_length", None):
            return np.full(len(sizes), row_length * getattr(sampler, "rows", 1))
        if collator.packs:
            return self.tokens
        if isinstance(collator, PipelineCollator):
            return np.full(len(sizes), (collator.height or 1) * ((collator.max_length or 1) - 1))
        if isinstance(collator, PaddingCollator):
            return sizes * sum(collator.widths(self._by_batch(lengths)) for lengths in stream_lengths)
        # Of any other collator, all that is known is what the sampler budgets for.
        return sizes * self._by_batch(self.schedule.split.lengths).reduce(np.maximum)


def _tensor_shapes(batch: Any, name: str = "") -> Iterator[tuple[str, list[int]]]:
    if hasattr(batch, "shape"):
        yield name or "batch", list(batch.shape)
    elif isinstance(batch, Mapping):
        for key, value in batch.items():
            yield from _tensor_shapes(value, str(key))
    elif isinstance(batch, tuple):
        for index, value in enumerate(batch):
            yield from _tensor_shapes(value, f"{name or 'batch'}[{index}]")

"""The steps that training would take, and what other samplers would make of the same data."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from litfeed.collators import Collator, PaddingCollator, PipelineCollator
from litfeed.datamodules import DataModule
from litfeed.errors import DataError, check_count, excerpt
from litfeed.inspection.facts import Batching, Training
from litfeed.inspection.opening import reviewed
from litfeed.loading import BatchMaker, Schedule
from litfeed.loading.batch_maker import BatchRequest
from litfeed.ragged import Array
from litfeed.samplers import BucketSampler, PackingSampler, RandomSampler, Sampler, TokenBudgetSampler


@dataclass(frozen=True)
class Run:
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

    def batches(self, available: int) -> int:
        limit = 1.0 if self.limit_train_batches is None else self.limit_train_batches
        return min(available, int(available * limit if isinstance(limit, float) and limit <= 1 else limit))

    def total(self, steps: int) -> int | None:
        bounds = ((self.max_epochs, steps), (self.max_steps, 1))
        return min((count * each for count, each in bounds if count is not None and count >= 0), default=None)


def plan(data: DataModule, run: Run, widths: Array) -> Training:
    """`widths` holds the real lengths of the training examples, as [column, example]."""
    schedule, maker = _schedule(data, run)
    slots, tokens, epoch = _slots(schedule, maker.collator, widths), widths.sum(axis=0), schedule.epoch(0)
    batch = maker[
        BatchRequest(epoch.batch(*divmod(_largest(schedule, slots), schedule.world_size)), (0, 0), False, None)
    ]
    samplers = [_batching(schedule, slots, run, tokens)]
    unset = {"max_tokens": None, "batch_size": None} | ({"collator": None} if maker.collator.packs else {})
    for sampler in _others(schedule, len(epoch.members) / slots.size):
        with contextlib.suppress(DataError):  # it does not suit this task or collator
            other, its_maker = _schedule(reviewed(data, schedule.split, sampler=sampler, **unset), run)
            samplers.append(_batching(other, _slots(other, its_maker.collator, widths), run, tokens))
    steps, served = samplers[0].steps, _served(schedule, slots, tokens)
    return Training(
        devices=run.devices,
        accumulate=run.accumulate,
        steps_per_epoch=steps,
        total_steps=run.total(steps),
        tokens_per_step=round(served / schedule.steps * min(run.accumulate, schedule.steps)),
        tokens_cut=int(tokens[epoch.examples].sum()) - served if maker.collator.cuts else 0,
        largest_batch=dict(_shapes(batch)),
        samplers=samplers,
    )


def _schedule(data: DataModule, run: Run) -> tuple[Schedule, BatchMaker]:
    return data.schedule("train", 1 if data.prepares_on_each_rank else run.devices), data.loader("train").maker


def _others(schedule: Schedule, mean_size: float) -> list[Sampler]:
    """With the same memory, or the same examples a batch, as the sampler in use."""
    own = schedule.sampler
    size = getattr(own, "batch_size", None)
    budget = size * int(schedule.split.lengths.max()) if size else getattr(own, "max_tokens", None)
    size = size or max(round(mean_size), 1)
    samplers = [TokenBudgetSampler(budget), PackingSampler(budget), BucketSampler(size), RandomSampler(size)]
    return [sampler for sampler in samplers if type(sampler) is not type(own)]


def _slots(schedule: Schedule, collator: Collator, widths: Array) -> Array:
    """The padded size of each batch, as [step, rank]."""
    epoch, sampler = schedule.epoch(0), schedule.sampler
    batches, examples = epoch.plan.batches, epoch.examples
    if row_length := getattr(sampler, "row_length", None):
        slots = np.full(len(batches), row_length * getattr(sampler, "rows", 1))
    elif collator.packs:
        slots = batches.with_values(widths.sum(axis=0)[examples]).reduce(np.add)
    elif isinstance(collator, PipelineCollator):
        slots = np.full(len(batches), (collator.height or 1) * ((collator.max_length or 1) - 1))
    elif isinstance(collator, PaddingCollator):
        slots = batches.lengths * sum(collator.widths(batches.with_values(lengths[examples])) for lengths in widths)
    else:  # all that is known is what the sampler budgets for
        slots = batches.lengths * batches.with_values(schedule.split.lengths[examples]).reduce(np.maximum)
    return slots.reshape(-1, schedule.world_size)


def _largest(schedule: Schedule, slots: Array) -> int:
    """Of batches of one size, that with the fewest examples takes the most memory."""
    return int(np.lexsort((schedule.epoch(0).plan.batches.lengths, -slots.ravel()))[0])


def _served(schedule: Schedule, slots: Array, tokens: Array) -> int:
    """An epoch's real tokens. They are fewer than its examples hold where the collator cuts."""
    epoch = schedule.epoch(0)
    return int(np.minimum(epoch.plan.batches.with_values(tokens[epoch.examples]).reduce(np.add), slots.ravel()).sum())


def _batching(schedule: Schedule, slots: Array, run: Run, tokens: Array) -> Batching:
    sampler, epoch = schedule.sampler, schedule.epoch(0)
    size = getattr(sampler, "batch_size", None) or getattr(sampler, "max_tokens", None) or ""
    batches = run.batches(schedule.steps)
    return Batching(
        sampler=f"{type(sampler).__name__}({size})",
        batches=batches,
        steps=-(-batches // run.accumulate),
        largest_examples=int(epoch.plan.batches.lengths[_largest(schedule, slots)]),
        largest_slots=int(slots.max()),
        efficiency=_served(schedule, slots, tokens) / max(int(slots.max(axis=1).sum()) * schedule.world_size, 1),
    )


def _shapes(batch: Any, name: str = "") -> Iterator[tuple[str, list[int]]]:
    if hasattr(batch, "shape"):
        yield name or "batch", list(batch.shape)
    elif isinstance(batch, Mapping):
        for key, value in batch.items():
            yield from _shapes(value, str(key))
    elif isinstance(batch, tuple):
        for index, value in enumerate(batch):
            yield from _shapes(value, f"{name or 'batch'}[{index}]")

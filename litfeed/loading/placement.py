"""Which rank of how many a loader serves."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch

from litfeed.errors import DataError
from litfeed.loading.schedule import EpochOrder, Schedule


class RankSchedule(NamedTuple):
    schedule: Schedule
    rank: int
    """Which of the schedule's ranks this process is."""
    to_report: list[Schedule]
    """The schedules that together cover the split, on the one rank that logs. Empty on the others."""


@dataclass(frozen=True)
class Placement:
    """All ranks make the same plan, and each takes its own batch of every step.

    Args:
        rank: By default this process's, if `torch.distributed` is running, and otherwise 0.
        world_size: Likewise, and otherwise 1.
    """

    rank: int | None = None
    world_size: int | None = None

    reports_padding: ClassVar[bool] = False
    """Whether the log counts the padding, and not only the tokens that a collator cuts."""

    def resolve(self) -> tuple[int, int]:
        """Return the rank and the world size. It is asked at a loader's first use, when the processes have met."""
        running = torch.distributed.is_available() and torch.distributed.is_initialized()
        rank, world_size = self.rank, self.world_size
        if world_size is None:
            world_size = torch.distributed.get_world_size() if running else 1
        if rank is None:
            rank = torch.distributed.get_rank() if running and world_size > 1 else 0
        if not 0 <= rank < world_size:
            raise DataError(f"rank is {rank}; with world_size={world_size} it must be from 0 to {world_size - 1}.")
        return rank, world_size

    def schedule(self, order: EpochOrder) -> RankSchedule:
        rank, world_size = self.resolve()
        schedule = Schedule(order, world_size)
        too_few = order.mixture is None and len(order.split) < world_size
        if order.split.name == "train" and (too_few or not schedule.steps):
            raise DataError(
                f"The train split has {len(order.split)} examples, too few to give each of {world_size} ranks a batch. "
                "Use more data, a larger epoch_tokens or fewer devices."
            )
        return RankSchedule(schedule, rank, [schedule] if rank == 0 else [])

    def describe(self, schedule: Schedule, accumulate: int) -> list[str]:
        """Return the lines to log about a schedule that this placement made."""
        split, lines = schedule.split, []
        if split.name == "train":
            tokens = schedule.tokens_per_step * accumulate
            lines.append(
                f"{schedule.steps:,} batches an epoch at world size {schedule.world_size}; {tokens:,.0f} tokens a step"
            )
        fillers = schedule.steps * schedule.world_size - len(split)
        if schedule.mixture is None and fillers > 0:
            lines.append(
                f"{split.name}: {fillers} filler rows keep the ranks in step; data.real_rows(batch) masks them"
            )
        return lines

"""How ranks share a calibration set."""

from dataclasses import dataclass

import numpy as np

from litfeed.errors import DataError
from litfeed.loading import EpochOrder, Placement, Schedule
from litfeed.loading.placement import RankSchedule
from litfeed.samplers.ordering import longest_first


@dataclass(frozen=True)
class FixedShares(Placement):
    """Each rank batches its own share, in the same way on every pass, since libraries match passes by position.

    No rank gets a filler, whose tokens would enter the statistics twice.

    Args:
        seed: Decides the order within a share.
        pre_sharded: Each rank's split is its share already.
        needs_a_batch: Refuse to leave a rank with no example, which would hang a Trainer.
    """

    reports_padding = True

    seed: int = 0
    pre_sharded: bool = False
    needs_a_batch: bool = False

    def schedule(self, order: EpochOrder) -> RankSchedule:
        rank, world_size = self.resolve()
        if self.pre_sharded:
            rank, world_size = 0, 1
        split = order.split
        if self.needs_a_batch and len(split) < world_size:
            raise DataError(f"{len(split)} examples leave some of {world_size} ranks none. Raise num_samples.")
        by_length = longest_first(split.lengths)
        shares = [np.sort(by_length[each::world_size]) for each in range(world_size)]
        schedules = [Schedule(EpochOrder(split, order.sampler, self.seed), 1, share) for share in shares]
        most_steps = max(schedule.steps for schedule in schedules)
        for schedule, share in zip(schedules, shares, strict=True):
            schedule.steps = min(most_steps, len(share))  # as even as splitting batches can make them
        return RankSchedule(schedules[rank], 0, schedules if rank == 0 else [])

    def describe(self, schedule: Schedule, accumulate: int) -> list[str]:
        return []

"""One rank's batches."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import torch
from torch.utils.data import DataLoader

from litfeed.collators import Collator
from litfeed.errors import DataError
from litfeed.loading.batch_maker import BatchMaker, BatchRequest
from litfeed.loading.identity import DataIdentity
from litfeed.loading.placement import Placement, RankSchedule
from litfeed.loading.schedule import STATE_FORMAT, Epoch, EpochOrder, Schedule
from litfeed.ragged import Ragged

NOT_A_DATASET = "A loader holds batches, and was given where a dataset is expected. Give data.dataset()."


class _Requests:
    """The sampler of the workers' `DataLoader`. Setting `pending` hands persistent workers a new epoch."""

    pending: Iterator[BatchRequest] = iter(())

    def __iter__(self) -> Iterator[BatchRequest]:
        yield from self.pending


class Loader:
    """One rank's batches of a split, as a sized iterable that knows its position. `DataModule.loader` makes it.

    It is not a `DataLoader`, into which Lightning would put its own sampler, and not a dataclass, of which Fabric would
    restore a copy.

    Args:
        order: The split, the sampler and the seed.
        collator: Turns examples into a batch.
        placement: The rank and the world size.
        identity: What a saved position is checked against.
        epoch: Serve this epoch on every pass. By default each complete pass moves on, from epoch 0.
        start_batch: Begin the first pass at this batch.
        repeat: Never end: go on to the next epoch whenever one is over.
        accumulate: Batches to an optimizer step.
        num_items_in_batch: Add that key to each batch.
        row_ids: Add `row_id` and `source_id` to each batch.
        num_workers: Processes that make batches.
        pin_memory: Pin each batch.
        log: Is given the lines that describe the epoch, at first use.
    """

    def __init__(
        self,
        order: EpochOrder,
        collator: Collator,
        placement: Placement,
        identity: DataIdentity,
        *,
        epoch: int | None = None,
        start_batch: int = 0,
        repeat: bool = False,
        accumulate: int = 1,
        num_items_in_batch: bool = False,
        row_ids: bool = False,
        num_workers: int = 0,
        pin_memory: bool | None = None,
        log: Callable[[Sequence[str]], None] | None = None,
    ) -> None:
        self.order, self.placement, self.identity = order, placement, identity
        self.maker = BatchMaker(order.split, collator)
        self.epoch, self.start_batch, self.repeat = epoch or 0, start_batch, repeat
        self.accumulate, self.num_items_in_batch, self.row_ids = accumulate, num_items_in_batch, row_ids
        self.num_workers, self.pin_memory = num_workers, pin_memory
        self._stays_in_epoch = epoch is not None
        self._log = log
        self._reached: tuple[int, int] | None = None
        """The epoch of the last batch handed out, and the number of batches handed out in it."""
        self._placed: RankSchedule | None = None
        self._placed_for: tuple[int, ...] = ()
        self._idle_workers: list[Any] = []

    @property
    def schedule(self) -> Schedule:
        return self._rank_schedule().schedule

    def __len__(self) -> int:
        return self.schedule.steps

    def __iter__(self) -> Iterator[Any]:
        steps = self.schedule.steps
        epoch, start = self.epoch, self.start_batch
        while True:
            for handed_out, batch in enumerate(self.batches(epoch, start, steps), start + 1):
                self._reached = epoch, handed_out
                if handed_out == steps:  # a caller that knows the length does not ask again
                    self._finish(epoch)
                yield batch
            self._finish(epoch)
            epoch, start = epoch + 1, 0
            if not self.repeat:
                return

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle_workers": []}

    def __getitems__(self, indices: list[int]) -> NoReturn:
        """A `DataLoader` calls this on what it is given as a dataset."""
        raise DataError(NOT_A_DATASET)

    @property
    def dataset(self) -> NoReturn:
        """The `transformers` Trainer reads this to skip batches on resuming."""
        raise AttributeError(
            "A litfeed loader has no dataset. To train or resume with the transformers Trainer, give it data.dataset() "
            "and data.data_collator()."
        )

    def set_epoch(self, epoch: int) -> None:
        """Have the next pass serve this epoch. A position that was loaded for that epoch is kept."""
        if epoch != self.epoch:
            self.epoch, self.start_batch, self._reached = epoch, 0, None

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch handed out."""
        return self._position_in(self.schedule) | {"data": self.identity.hashes()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a saved position, with the examples that it had not seen."""
        if changes := self.changes_since(state):
            raise DataError(
                f"The training data is not what the checkpoint was trained on: {changes} changed. Restore it, "
                'or set on_data_change="restart" to start the epoch again on the new data.'
            )
        self.epoch, self.start_batch = state["epoch"], self.schedule.restore(state)
        self._reached = None

    def saved(self, epoch: int, step: int) -> dict[str, Any]:
        """Return the position before this step of this epoch."""
        return self.schedule.save(epoch, step) | {"data": self.identity.hashes()}

    def changes_since(self, state: dict[str, Any]) -> str:
        """Return what has made the examples differ from those of a saved position; nothing if they are the same."""
        if state["format"] > STATE_FORMAT:
            raise DataError(f"The checkpoint's data position has format {state['format']}. Upgrade litfeed to read it.")
        return self.identity.changes_since(state)

    def batches(self, epoch: int, start: int, stop: int, counted_from: int | None = None) -> Iterator[Any]:
        """Return this rank's batches for the steps from `start` to `stop`, and leave the position as it is.

        `num_items_in_batch` counts the labels of the steps from `counted_from` on, by default of the whole epoch.
        """
        requests = self._requests(epoch, start, stop, counted_from)
        if not self.num_workers and not self.pin_memory:
            return map(self.maker.__getitem__, requests)
        return self._made_by_workers(requests)

    def close(self) -> None:
        """End the workers."""
        self._idle_workers = []

    def _rank_schedule(self) -> RankSchedule:
        """Return the schedule, made anew if the ranks have changed, as when `len` was asked before they met."""
        wanted = (*self.placement.resolve(), self.order.whole_steps_of)
        if self._placed is not None and self._placed_for == wanted:
            return self._placed
        placed = self.placement.schedule(self.order)
        if self._placed is not None:
            position = self._position_in(self._placed.schedule)
            self.epoch, self.start_batch, self._reached = position["epoch"], placed.schedule.restore(position), None
        self._placed, self._placed_for = placed, wanted
        if placed.to_report and self._log is not None:
            self._log(self.placement.describe(placed.schedule, self.accumulate))
            if self.maker.collator.cuts or self.maker.collator.height or self.placement.reports_padding:
                self._log(_describe_shapes(placed.to_report, self.maker.collator))
        return placed

    def _position_in(self, schedule: Schedule) -> dict[str, Any]:
        epoch, step = self._reached or (self.epoch, self.start_batch)
        return schedule.save(epoch + 1, 0) if step >= schedule.steps else schedule.save(epoch, step)

    def _made_by_workers(self, requests: Iterator[BatchRequest]) -> Iterator[Any]:
        """Workers serve one pass at a time, so a pass that starts during another gets its own."""
        idle = self._idle_workers
        workers = idle.pop() if idle else self._new_workers()
        workers.sampler.pending = requests
        try:
            yield from workers
        finally:
            idle[:] = [workers]

    def _new_workers(self) -> Any:
        return DataLoader(
            self.maker,  # type: ignore[arg-type]
            batch_size=None,
            sampler=_Requests(),
            collate_fn=_unchanged,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=bool(self.pin_memory),
            generator=torch.Generator().manual_seed(self.order.seed),  # leaves the model's random numbers alone
        )

    def _finish(self, epoch: int) -> None:
        if not self._stays_in_epoch:
            self.epoch, self.start_batch = epoch + 1, 0

    def _requests(self, number: int, start: int, stop: int, counted_from: int | None) -> Iterator[BatchRequest]:
        schedule, rank, _ = self._rank_schedule()
        epoch = schedule.epoch(number)
        items = None
        if self.num_items_in_batch:
            items = self._count_items(epoch, epoch.first_step if counted_from is None else counted_from, stop)
        has_fillers = not epoch.plan.batches.lengths.all()
        row_ids = self.row_ids or (has_fillers and items is None)  # or else nothing would tell them from real rows
        seed = (schedule.order.seed, number if schedule.order.varies else 0)
        for step in range(start, stop):
            count = None if items is None else items[step - epoch.first_step]
            yield BatchRequest(epoch.batch(step, rank), seed, row_ids, count)

    def _count_items(self, epoch: Epoch, first: int, stop: int) -> list[float]:
        """Return, per step, the labels of its whole optimizer step, divided as Lightning and DDP divide the loss."""
        world_size, steps = self.schedule.world_size, np.arange(epoch.first_step, self.schedule.steps)
        per_batch = epoch.plan.batches.with_values(self.order.split.targets[epoch.examples]).reduce(np.add)
        per_step = np.where((first <= steps) & (steps < stop), per_batch.reshape(-1, world_size).sum(axis=1), 0)
        optimizer_steps = steps // self.accumulate - epoch.first_step // self.accumulate
        labels = np.maximum(np.bincount(optimizer_steps, per_step), 1)
        return (labels[optimizer_steps] / (world_size * self.accumulate)).tolist()


def _describe_shapes(schedules: Sequence[Schedule], collator: Collator) -> list[str]:
    """Return what giving batches their shape adds to the examples of the first epoch, or takes from them."""
    split, epochs, lines = schedules[0].split, [schedule.epoch(0) for schedule in schedules], []
    batches = Ragged.concatenate([epoch.plan.batches.with_values(split.lengths[epoch.examples]) for epoch in epochs])
    if collator.height and (fillers := int((collator.height - batches.lengths.clip(1)).sum())):
        lines.append(f"{split.name}: {fillers:,} filler rows keep every batch {collator.height} high")
    tokens, widths = int(batches.values.sum()), collator.widths(batches)
    if widths is not None and (change := int(widths @ batches.lengths) - tokens):
        what = f"cuts {-change:,} tokens" if collator.cuts else f"adds {change:,} tokens of padding"
        lines.append(
            f"{split.name}: {type(collator).__name__} {what} ({abs(change) / max(tokens, 1):.1%} of {tokens:,})"
        )
    return lines


def _unchanged(batch: Any) -> Any:
    return batch

"""One rank's batches."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from litfeed.errors import DataError
from litfeed.loading.batches import BatchMaker, BatchRequest
from litfeed.loading.schedule import Epoch, Schedule


class _Orders:
    """Hands persistent workers a new epoch's orders."""

    pending: Iterator[BatchRequest] = iter(())

    def __iter__(self) -> Iterator[BatchRequest]:
        yield from self.pending


class Loader:
    """A sized iterable. Each complete pass moves on to the next epoch, unless `epoch` is given.

    It is on purpose no `DataLoader`, into which Lightning would put its own sampler, and no dataclass, of which Fabric
    would restore a copy.

    Args:
        place: Gives the rank and the schedule. It is asked at first use, by which time the processes have met.
        accumulate: Batches to an optimizer step, for `num_items_in_batch`; None leaves that out.
    """

    def __init__(
        self,
        place: Callable[[], tuple[int, Schedule]],
        maker: BatchMaker,
        *,
        epoch: int | None,
        start_batch: int,
        repeat: bool,
        accumulate: int | None,
        row_ids: bool,
        num_workers: int,
        pin_memory: bool,
        data_identity: dict[str, str],
    ) -> None:
        self.place, self.maker, self.data_identity = place, maker, data_identity
        self.epoch, self.pinned, self.start_batch, self.repeat = epoch or 0, epoch is not None, start_batch, repeat
        self.accumulate, self.row_ids, self.num_workers, self.pin_memory = accumulate, row_ids, num_workers, pin_memory
        self._reached: tuple[int, int] | None = None

    @cached_property
    def _placed(self) -> tuple[int, Schedule]:
        return self.place()

    @property
    def schedule(self) -> Schedule:
        return self._placed[1]

    def __len__(self) -> int:
        return self.schedule.steps

    def __iter__(self) -> Iterator[Any]:
        number, start = self.epoch, self.start_batch
        while True:
            for step, batch in enumerate(self.batches(number, start, len(self)), start + 1):
                self._reached = number, step
                if step == len(self):  # a caller that knows the length does not ask again
                    self._finish(number)
                yield batch
            self._finish(number)
            number, start = number + 1, 0
            if not self.repeat:
                return

    def _finish(self, number: int) -> None:
        if not self.pinned:
            self.epoch, self.start_batch = number + 1, 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_workers"}

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out."""
        number, step = self._reached or (self.epoch, self.start_batch)
        return self.saved(number + 1, 0) if step >= len(self) else self.saved(number, step)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if changes := self.changes_since(state):
            raise DataError(
                f"The training data is not what the checkpoint was trained on: {changes} changed. Restore it, "
                'or set on_data_change="restart" to start the epoch again on the new data.'
            )
        self.epoch, self.start_batch, self._reached = state["epoch"], self.schedule.restore(state), None

    def saved(self, number: int, step: int) -> dict[str, Any]:
        return self.schedule.save(number, step) | {"data": self.data_identity}

    def changes_since(self, state: dict[str, Any]) -> str:
        """What has made the examples differ from those of a saved state; empty if they are the same."""
        then, now = state["data"], self.data_identity
        if then["examples"] == now["examples"]:
            return ""
        names = [name for name in {**then, **now} if name != "examples" and then.get(name) != now.get(name)]
        return " and ".join(names) or "the examples"

    def batches(self, number: int, start: int, stop: int, counted_from: int | None = None) -> Iterator[Any]:
        orders = self._orders(number, start, stop, counted_from)
        if not self.num_workers and not self.pin_memory:
            return map(self.maker.__getitem__, orders)
        self._workers.sampler.pending = orders
        return iter(self._workers)

    def close(self) -> None:
        """End the workers."""
        vars(self).pop("_workers", None)

    @cached_property
    def _workers(self) -> Any:
        return DataLoader(
            self.maker,  # type: ignore[arg-type]
            batch_size=None,
            sampler=_Orders(),
            collate_fn=_unchanged,
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,
            pin_memory=self.pin_memory,
            generator=torch.Generator().manual_seed(self.schedule.seed),  # leaves the model's random numbers alone
        )

    def _orders(self, number: int, start: int, stop: int, counted_from: int | None) -> Iterator[BatchRequest]:
        rank, schedule = self._placed
        epoch = schedule.epoch(number)
        items = self._items(epoch, epoch.first_step if counted_from is None else counted_from, stop)
        has_fillers = not epoch.plan.batches.lengths.all()
        row_ids = self.row_ids or (has_fillers and items is None)  # or else nothing would tell them from real rows
        seed = (schedule.seed, number if schedule.varies else 0)
        for step in range(start, stop):
            yield BatchRequest(
                epoch.batch(step, rank), seed, row_ids, None if items is None else items[step - epoch.first_step]
            )

    def _items(self, epoch: Epoch, first: int, stop: int) -> list[float] | None:
        """Per step, the labels of its whole optimizer step, divided as Lightning and DDP will divide the loss."""
        if self.accumulate is None:
            return None
        world_size, steps = self.schedule.world_size, np.arange(epoch.first_step, len(self))
        targets = epoch.plan.batches.with_values(self.schedule.split.targets[epoch.examples]).reduce(np.add)
        per_step = targets.reshape(-1, world_size).sum(axis=1) * ((first <= steps) & (steps < stop))
        windows = steps // self.accumulate - epoch.first_step // self.accumulate
        return (np.maximum(np.bincount(windows, per_step), 1)[windows] / (world_size * self.accumulate)).tolist()


def _unchanged(batch: Any) -> Any:
    return batch

"""Keeping a training loader and a Trainer's loop counters in step, across checkpoints.

This is the only file that touches Lightning's private state.
"""

from collections.abc import Iterator
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.trainer.connectors.data_connector import _parse_num_batches
from lightning.pytorch.trainer.states import RunningStage

from litfeed.loading import Loader

_STAGES = ("ready", "started", "processed", "completed")


class TrainerLoader:
    """Wraps a training `Loader`, and serves the batches at which the Trainer's own counters stand.

    The counters are read at the first `next()`: Lightning calls `iter()` before it restores them when a module asks for
    `estimated_stepping_batches`.
    """

    def __init__(self, loader: Loader, trainer: Trainer) -> None:
        self.loader, self.trainer = loader, trainer
        loader.epoch = trainer.current_epoch
        self._epoch: int | None = None
        """The epoch being served; None until the first batch is asked for."""
        self._start = 0

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        self._epoch, self._start = self.trainer.current_epoch, self._progress.current.ready
        self.loader.accumulate = self.trainer.accumulate_grad_batches
        yield from self.loader.batches(self._epoch, self._start, self._batches_an_epoch, counted_from=self._start)

    # The position is saved by the DataModule, since Lightning may never call a loader's load_state_dict.
    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def position(self) -> dict[str, Any]:
        """Return the position to save in a checkpoint."""
        if self._epoch is None:
            return self.loader.state_dict()
        done = self._progress.current
        if done.processed >= self._batches_an_epoch or (self._progress.is_last_batch and done.processed == done.ready):
            return self.loader.saved(self._epoch + 1, 0)
        # A checkpoint holds no pending gradients, so the batches of an unfinished optimizer step come again.
        step = done.processed - done.processed % self.trainer.accumulate_grad_batches
        return self.loader.saved(self._epoch, max(step, self._start))

    def resume(self, state: dict[str, Any], restart_on_change: bool) -> None:
        """Take up a saved position, and rewrite the checkpoint's counters, which Lightning restores next, to match."""
        loader = self.loader
        if restart_on_change and loader.changes_since(state):
            loader.epoch, loader.start_batch = state["epoch"], 0
        else:
            loader.load_state_dict(state)
        self._epoch = None
        if loader.start_batch >= self._batches_an_epoch:  # limit_train_batches ends the epoch before the saved step
            loader.epoch, loader.start_batch = loader.epoch + 1, 0
        checkpoint = self.trainer._checkpoint_connector._loaded_checkpoint
        if (loop := checkpoint.get("loops", {}).get("fit_loop")) is not None:
            between_epochs = loader.epoch >= loop["epoch_progress"]["total"]["started"]
            _rewrite_counters(loop, loader.epoch, loader.start_batch, between_epochs)

    @property
    def _progress(self) -> Any:
        return self.trainer.fit_loop.epoch_loop.batch_progress

    @property
    def _batches_an_epoch(self) -> int:
        return int(_parse_num_batches(RunningStage.TRAINING, len(self), self.trainer.limit_train_batches))


def _rewrite_counters(loop: dict[str, Any], epoch: int, step: int, between_epochs: bool) -> None:
    """Set a checkpoint's loop counters to this position. With its own, Lightning can skip an epoch or validation."""
    batches, epochs = loop["epoch_loop.batch_progress"], loop["epoch_progress"]
    # Saved in on_train_batch_end, the last batch is not yet "completed", and Lightning makes up for that itself.
    lag = batches["total"]["processed"] - batches["total"]["completed"]
    total = batches["total"]["processed"]
    if between_epochs:
        loop["epoch_loop.state_dict"]["_batches_that_stepped"] += lag
        lag = 0
    else:
        total += step - batches["current"]["processed"]
    for scope, count in (("total", total), ("current", step)):
        batches[scope] = dict.fromkeys(_STAGES, count) | {"completed": count - lag}
        started = epoch if between_epochs else epoch + 1
        epochs[scope] = {"ready": started, "started": started, "processed": epoch, "completed": epoch}
    batches["is_last_batch"] = False

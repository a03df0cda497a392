"""Everything that litfeed reads or writes of Lightning's private state. It is why the minor version is pinned."""

import inspect
from typing import Any, NamedTuple

from lightning.pytorch import Trainer
from lightning.pytorch.trainer.connectors.data_connector import _parse_num_batches
from lightning.pytorch.trainer.states import RunningStage

_PACKAGES = ("lightning.", "pytorch_lightning.", "lightning_fabric.")
_MODULES_THAT_USE_LOADERS = (".utilities.data", ".utilities.combined_loader", ".loops.fetchers")
_LOOP_MODULES = (".fit_loop", ".training_epoch_loop", ".evaluation_loop", ".prediction_loop")
_STAGES = ("ready", "started", "processed", "completed")


class Caller(NamedTuple):
    trainer: Trainer
    trains: bool
    """Whether it wants training batches, and not those of evaluation or prediction."""


def calling_loop() -> Caller | None:
    """Return the Trainer whose loop is using the caller as its loader; None if other code is, such as a callback.

    Lightning tells a loader nothing of the Trainer, so the call stack is the only place to find it.
    """
    frame, is_loader = inspect.currentframe(), False
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(_PACKAGES):
            is_loader = is_loader or module.endswith(_MODULES_THAT_USE_LOADERS)
            if not is_loader:
                return None
            if module.endswith(_LOOP_MODULES):
                return Caller(frame.f_locals["self"].trainer, trains=module.endswith(_LOOP_MODULES[:2]))
        frame = frame.f_back
    return None


def first_place_for_callback(trainer: Any) -> int:
    """The learning rate finder reads its results from the first callback, so its own must stay there."""
    return int(any(type(first).__name__ == "_LRCallback" for first in trainer.callbacks[:1]))


def batch_progress(trainer: Trainer) -> Any:
    return trainer.fit_loop.epoch_loop.batch_progress


def batches_an_epoch(trainer: Trainer, length: int) -> int:
    """Return how many of a training loader's batches `limit_train_batches` leaves."""
    return int(_parse_num_batches(RunningStage.TRAINING, length, trainer.limit_train_batches))


def training_loaders(trainer: Trainer) -> list[Any]:
    combined = trainer.fit_loop._combined_loader
    return [] if combined is None else combined.flattened


def checkpoint_being_loaded(trainer: Trainer) -> dict[str, Any]:
    """Return the checkpoint of `ckpt_path`, from when Lightning reads it until its loops are restored."""
    return trainer._checkpoint_connector._loaded_checkpoint


def loader_states_in(checkpoint: dict[str, Any]) -> list[Any]:
    """Return the list that holds the `state_dict` of each training loader that has one."""
    loop = checkpoint.get("loops", {}).get("fit_loop", {}).get("state_dict", {})
    return loop.setdefault("combined_loader", [])


def loader_states_to_load(trainer: Trainer) -> list[Any]:
    """Return those states of the checkpoint that is resumed.

    Lightning hands them to the loaders neither between epochs nor after `estimated_stepping_batches` was read.
    """
    if checkpoint := checkpoint_being_loaded(trainer):
        return loader_states_in(checkpoint)
    return trainer.fit_loop._combined_loader_states_to_load if trainer.ckpt_path else []


def move_counters(trainer: Trainer, epoch: int, step: int) -> None:
    """Make a resumed Trainer go on at this position. With its own counters it can skip an epoch or a validation."""
    if checkpoint := checkpoint_being_loaded(trainer):
        if "loops" in checkpoint:
            _rewrite_counters(checkpoint["loops"]["fit_loop"], epoch, step)
        return
    fit_loop, epoch_loop = trainer.fit_loop, trainer.fit_loop.epoch_loop
    counters = {
        "epoch_progress": fit_loop.epoch_progress.state_dict(),
        "epoch_loop.batch_progress": epoch_loop.batch_progress.state_dict(),
        "epoch_loop.state_dict": {"_batches_that_stepped": epoch_loop._batches_that_stepped},
    }
    _rewrite_counters(counters, epoch, step)
    fit_loop.epoch_progress.load_state_dict(counters["epoch_progress"])
    epoch_loop.batch_progress.load_state_dict(counters["epoch_loop.batch_progress"])
    epoch_loop._batches_that_stepped = counters["epoch_loop.state_dict"]["_batches_that_stepped"]
    fit_loop.restarting = True  # the setter looks at the counters again


def _rewrite_counters(loop: dict[str, Any], epoch: int, step: int) -> None:
    batches, epochs = loop["epoch_loop.batch_progress"], loop["epoch_progress"]
    between_epochs = epoch >= epochs["total"]["started"]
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

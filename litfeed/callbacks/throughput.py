"""A callback that logs training speed, padding, and the time spent waiting for data."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from litfeed.kinds import IGNORE


class Throughput(Callback):
    """Logs training speed and what limits it, under `throughput/`.

    - `tokens_per_second`: input tokens, not counting padding.
    - `padding_share`: the share of the batches' positions that are padding.
    - `data_wait_seconds` and `data_wait_share`: the time spent waiting for the next batch.

    Each figure covers all devices, and the steps since it was last logged. Validation and checkpoints are not timed.

    Args:
        every_n_steps: Optimizer steps between two logs. By default the Trainer's `log_every_n_steps`.

    Example:
        >>> Trainer(callbacks=[Throughput(every_n_steps=50)])
    """

    _last_logged_step: int
    _tokens: torch.Tensor | int
    _positions: int
    _wait_seconds: float
    _work_seconds: float
    _lap_start: float | None

    def __init__(self, every_n_steps: int | None = None) -> None:
        self.every_n_steps = every_n_steps
        self._reset(step=0)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._reset(trainer.global_step)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap_start = perf_counter()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._wait_seconds += self._lap()
        tokens, positions = _count_tokens(batch)
        self._tokens = self._tokens + tokens  # stays on the device, since reading it would wait for the device
        self._positions += positions

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        self._work_seconds += self._lap()
        every = self.every_n_steps or trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and trainer.global_step // every > self._last_logged_step // every:
            self._log(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._lap_start = perf_counter()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._lap_start = None  # no hook marks the end of the write, so the lap that includes it is not counted

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step > self._last_logged_step:
            self._log(trainer)

    def _reset(self, step: int) -> None:
        self._last_logged_step = step
        self._tokens = 0
        self._positions = 0
        self._wait_seconds = 0.0
        self._work_seconds = 0.0
        self._lap_start = perf_counter()

    def _lap(self) -> float:
        """Return the seconds since the last lap ended, and start the next."""
        now = perf_counter()
        seconds = 0.0 if self._lap_start is None else now - self._lap_start
        self._lap_start = now
        return seconds

    def _log(self, trainer: Trainer) -> None:
        tokens = float(self._tokens)  # waits for the device's queued work, which the lap below then includes
        seconds = self._wait_seconds + self._work_seconds + self._lap()
        local = torch.tensor(
            [tokens, self._positions, self._wait_seconds, seconds], device=trainer.strategy.root_device
        )
        tokens, positions, wait_seconds, seconds = trainer.strategy.reduce(local, reduce_op="mean").tolist()
        figures = {"data_wait_seconds": wait_seconds, "data_wait_share": wait_seconds / seconds}
        if positions:
            # Replicas and not devices, since under tensor parallelism several devices share a batch.
            replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
            figures["tokens_per_second"] = tokens * replicas / seconds
            figures["padding_share"] = 1 - tokens / positions
        metrics = {f"throughput/{name}": value for name, value in figures.items()}
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in metrics.items()})
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=trainer.global_step - 1)  # the number that Lightning gives this step
        self._reset(trainer.global_step)


def _count_tokens(batch: Any) -> tuple[torch.Tensor | int, int]:
    """Return the number of input tokens without padding, and with it. Both are 0 for a batch of an unknown form."""
    if isinstance(batch, tuple | list) and batch:
        inputs = batch[0] if isinstance(batch[0], tuple | list) else batch
        batch = dict(zip(("input_ids", "attention_mask"), inputs, strict=False))
    if not isinstance(batch, Mapping):
        return 0, 0
    tokens: torch.Tensor | int = 0
    positions = 0
    for name, ids in batch.items():
        if str(name).endswith("input_ids") and isinstance(ids, torch.Tensor):
            tokens = tokens + _count_unpadded(batch, name, ids)
            positions += ids.numel()
    return tokens, positions


def _count_unpadded(batch: Mapping[str, Any], name: str, ids: torch.Tensor) -> torch.Tensor | int:
    mask = batch.get(name.removesuffix("input_ids") + "attention_mask")
    if isinstance(mask, torch.Tensor) and mask.shape == ids.shape:
        return mask.count_nonzero()
    if "seq_idx" in batch and "labels" in batch:  # in a packed batch, padding is a segment with no labels
        segments = batch["seq_idx"].flatten().long()
        is_labelled = (batch["labels"].flatten() != IGNORE).long()
        labels_per_segment = torch.zeros_like(is_labelled).index_add_(0, segments, is_labelled)
        return labels_per_segment[segments].count_nonzero()
    return ids.numel()

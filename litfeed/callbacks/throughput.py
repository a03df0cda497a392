"""How fast real tokens go through training, and what holds them up."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from litfeed.examples import IGNORE


class Throughput(Callback):
    """Logs `tokens_per_second`, `padding_share`, `data_wait_seconds` and `data_wait_share` under `throughput/`.

    Each covers all devices, and the steps since it was last logged. Validation and checkpoints are not timed.

    Args:
        every_n_steps: By default the Trainer's `log_every_n_steps`.
    """

    def __init__(self, every_n_steps: int | None = None) -> None:
        self.every_n_steps = every_n_steps
        self._real: torch.Tensor | int = 0
        self._since: float | None = None
        self._slots, self._logged_at, self._waited, self._worked = 0, 0, 0.0, 0.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._reset(trainer.global_step)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = perf_counter()

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self._waited += self._lap()
        real, slots = _count_tokens(batch)
        self._real, self._slots = self._real + real, self._slots + slots  # on the device, so nothing waits for it

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        self._worked += self._lap()
        every = self.every_n_steps or trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and trainer.global_step // every > self._logged_at // every:
            self._log(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._since = perf_counter()

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        self._since = None  # no hook says when the file is written, so the gap that holds it is not counted

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.global_step > self._logged_at:
            self._log(trainer)

    def _reset(self, step: int) -> None:
        self._real = self._slots = 0
        self._logged_at, self._waited, self._worked, self._since = step, 0.0, 0.0, perf_counter()

    def _lap(self) -> float:
        since, self._since = self._since, perf_counter()
        return 0.0 if since is None else self._since - since

    def _log(self, trainer: Trainer) -> None:
        real = float(self._real)  # waits for the device to finish the work that is queued
        own = [real, self._slots, self._waited, self._waited + self._worked + self._lap()]
        means = trainer.strategy.reduce(torch.tensor(own, device=trainer.strategy.root_device), reduce_op="mean")
        real, slots, waited, seconds = means.tolist()
        figures = {"data_wait_seconds": waited, "data_wait_share": waited / seconds}
        if slots:  # under tensor parallelism several devices share a batch
            replicas = (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
            figures |= {"tokens_per_second": real * replicas / seconds, "padding_share": 1 - real / slots}
        metrics = {f"throughput/{name}": value for name, value in figures.items()}
        trainer.callback_metrics.update({name: torch.tensor(value) for name, value in metrics.items()})
        for logger in trainer.loggers:
            logger.log_metrics(metrics, step=trainer.global_step - 1)  # the number that Lightning gives this step
        self._reset(trainer.global_step)


def _count_tokens(batch: Any) -> tuple[torch.Tensor | int, int]:
    """The real tokens of the model's inputs, and their slots. Both are 0 for a batch of no known form."""
    if isinstance(batch, tuple | list) and batch:
        inputs = batch[0] if isinstance(batch[0], tuple | list) else batch
        batch = dict(zip(("input_ids", "attention_mask"), inputs, strict=False))
    real: torch.Tensor | int = 0
    slots = 0
    for name, ids in batch.items() if isinstance(batch, Mapping) else ():
        if str(name).endswith("input_ids") and isinstance(ids, torch.Tensor):
            real, slots = real + _count_real(batch, name, ids), slots + ids.numel()
    return real, slots


def _count_real(batch: Mapping[str, Any], name: str, ids: torch.Tensor) -> torch.Tensor | int:
    mask = batch.get(name.removesuffix("input_ids") + "attention_mask")
    if isinstance(mask, torch.Tensor) and mask.shape == ids.shape:
        return mask.count_nonzero()
    if "seq_idx" in batch and "labels" in batch:  # packed: padding is a segment with no label
        segments, trained = batch["seq_idx"].flatten().long(), (batch["labels"].flatten() != IGNORE).long()
        return torch.zeros_like(trained).index_add_(0, segments, trained)[segments].count_nonzero()
    return ids.numel()

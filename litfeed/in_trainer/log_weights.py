"""Making the epoch's mean of a plainly logged value exact.

`self.log` weighs a batch's value by its rows. That is wrong for a loss that is a mean over labels, and for fillers, and
across ranks it rounds whole-numbered weights down. A batch has no way to state its weight, so for the length of a step
the module's `log` gets a better default for `batch_size`.
"""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import torch
from lightning.pytorch import LightningModule

from litfeed.batches import real_rows
from litfeed.kinds import IGNORE

_MEANS_OVER_LABELS = re.compile("loss|nll|entropy|perplexity|ppl", re.IGNORECASE)
_LOG_PARAMETERS = list(inspect.signature(LightningModule.log).parameters)[3:]
_FILLER_WEIGHT = 1e-12  # at zero, a rank that has only fillers would log NaN


class _WeightedLog:
    """Stands in for a module's `log`."""

    def __init__(self, module: LightningModule, batch: Mapping[str, Any], causal: bool, loss_per_example: bool) -> None:
        self.module, self.batch, self.causal, self.loss_per_example = module, batch, causal, loss_per_example

    def __call__(self, name: str, value: Any, *args: Any, **options: Any) -> None:
        options |= dict(zip(_LOG_PARAMETERS, args, strict=False))
        is_averaged = options.get("on_epoch") or not self.module.trainer.training
        if is_averaged and any(torch.is_tensor(column) and column.ndim for column in self.batch.values()):
            options["batch_size"] = self._weight(name, options.get("batch_size")).clamp(min=_FILLER_WEIGHT)
        type(self.module).log(self.module, name, value, **options)

    def _weight(self, name: str, given: float | torch.Tensor | None) -> torch.Tensor:
        real, labels = real_rows(self.batch), self.batch.get("labels")
        has_token_labels = torch.is_tensor(labels) and labels.ndim == 2 and not self.loss_per_example
        if given is None and has_token_labels and _MEANS_OVER_LABELS.search(name):
            given = (self.batch["labels"][:, int(self.causal) :] != IGNORE).sum()
        weight = real.sum() if given is None else torch.as_tensor(given, device=real.device) * real.any()
        return weight.to(self.module.device, torch.float32)


def weigh_log(module: LightningModule, batch: Mapping[str, Any], *, causal: bool, loss_per_example: bool) -> None:
    """Weigh what the module logs by this batch, until `restore_log`."""
    vars(module).setdefault("log", _WeightedLog(module, batch, causal, loss_per_example))


def restore_log(module: LightningModule) -> None:
    if isinstance(vars(module).get("log"), _WeightedLog):
        del vars(module)["log"]

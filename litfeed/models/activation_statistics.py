"""What quantization and pruning need to know of a model: the size of each linear layer's inputs."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchmetrics import Metric
from transformers.pytorch_utils import Conv1D

from litfeed.models.base import Batch, Model


class Channels(Metric):
    """The largest magnitude and the root mean square of each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.add_state("largest", torch.zeros(width), "max")
        self.add_state("squares", torch.zeros(width), "sum")
        self.add_state("tokens", torch.zeros((), dtype=torch.long), "sum")

    largest: torch.Tensor
    squares: torch.Tensor
    tokens: torch.Tensor

    def update(self, activations: torch.Tensor) -> None:
        if len(activations):
            self.largest = self.largest.maximum(activations.abs().amax(0))
            self.squares += activations.square().sum(0)
            self.tokens += len(activations)

    def compute(self) -> dict[str, torch.Tensor]:
        return {"absmax": self.largest, "rms": (self.squares / self.tokens.clamp(1)).sqrt(), "tokens": self.tokens}


class ActivationStatistics(Model):
    """Collects, over real tokens and all ranks, the statistics of every linear layer's input channels.

    After `validate`, `test` or `predict`, `statistics[layer]` holds `absmax`, `rms` and `tokens`.

    Args:
        save_to: A file to which `torch.save` writes `statistics`.
    """

    def __init__(self, model: Any, *, save_to: str | None = None, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.save_to = save_to
        self.statistics: dict[str, dict[str, torch.Tensor]] = {}
        self._channels: dict[str, Channels] = {}

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.observe(batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.observe(batch)

    def predict_step(self, batch: Any, batch_idx: int) -> list[dict[str, Any]]:
        return super().predict_step(_named(batch), batch_idx)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        return [{"absmax": largest} for largest in self.observe(batch).tolist()]

    def observe(self, batch: Any) -> torch.Tensor:
        """Add a batch to the statistics, and return the largest activation of each row."""
        batch = _named(batch)
        inputs = {name: value for name, value in batch.items() if name.endswith(("input_ids", "attention_mask"))}
        real = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"])).bool()
        largest = torch.zeros(len(real), device=self.device)

        def record(name: str, _: Any, arguments: tuple[torch.Tensor, ...]) -> None:
            seen = arguments[0].float()
            if seen.shape[:-1].numel() == real.numel():  # not so for an expert or a pooler, which see some tokens only
                seen = seen.reshape(*real.shape, -1)
                largest.copy_(largest.maximum((seen.abs().amax(-1) * real).amax(-1)))
                seen = seen[real]
            self._channels[name].update(seen.flatten(0, -2))

        hooks = [layer.register_forward_pre_hook(partial(record, name)) for name, layer in self._layers().items()]
        try:
            self.model(**inputs)
        finally:
            for hook in hooks:
                hook.remove()
        return largest

    def on_validation_start(self) -> None:
        widths = {
            name: layer.nx if isinstance(layer, Conv1D) else layer.in_features for name, layer in self._layers().items()
        }
        self._channels = {name: Channels(width).to(self.device) for name, width in widths.items()}

    on_test_start = on_predict_start = on_validation_start

    def on_validation_epoch_end(self) -> None:
        self.on_predict_epoch_end()
        for name, key in (("activation_absmax", "absmax"), ("tokens", "tokens")):
            self.log(name, max(float(layer[key].max()) for layer in self.statistics.values()), sync_dist=True)

    def on_predict_epoch_end(self) -> None:
        self.statistics = {
            name: {key: value.cpu() for key, value in channels.compute().items()}
            for name, channels in self._channels.items()
        }
        if self.save_to and self.trainer.is_global_zero:
            Path(self.save_to).parent.mkdir(parents=True, exist_ok=True)
            torch.save(self.statistics, self.save_to)

    def configure_optimizers(self) -> Any:
        raise TypeError("ActivationStatistics trains nothing. Run validate or predict.")

    def _layers(self) -> dict[str, Any]:
        return {name: m for name, m in self.model.named_modules() if isinstance(m, torch.nn.Linear | Conv1D)}


def _named(batch: Any) -> Batch:
    return dict(batch if isinstance(batch, Mapping) else zip(("input_ids", "attention_mask"), batch, strict=False))

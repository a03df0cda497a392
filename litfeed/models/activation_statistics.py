"""Measuring the inputs of a model's linear layers, as quantization and pruning need."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torchmetrics import Metric
from transformers.pytorch_utils import Conv1D

from litfeed.models.base import Batch, Model, ModelOrName


class ChannelStatistics(Metric):
    """The largest magnitude and the root mean square of each of `width` channels."""

    largest: torch.Tensor
    squares: torch.Tensor
    tokens: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.add_state("largest", torch.zeros(width), "max")
        self.add_state("squares", torch.zeros(width), "sum")
        self.add_state("tokens", torch.zeros((), dtype=torch.long), "sum")

    def update(self, activations: torch.Tensor) -> None:
        if len(activations):
            self.largest = self.largest.maximum(activations.abs().amax(0))
            self.squares += activations.square().sum(0)
            self.tokens += len(activations)

    def compute(self) -> dict[str, torch.Tensor]:
        return {"absmax": self.largest, "rms": (self.squares / self.tokens.clamp(1)).sqrt(), "tokens": self.tokens}


class ActivationStatistics(Model):
    """Collects statistics of every linear layer's input channels, over all ranks and leaving out padding.

    After `validate`, `test` or `predict`, `statistics[layer]` holds `absmax`, `rms` and `tokens`.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        save_to: A file to which `statistics` is written with `torch.save`.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: Unused, since nothing is trained.
        weight_decay: Unused, since nothing is trained.
        warmup_steps: Unused, since nothing is trained.
    """

    def __init__(self, model: ModelOrName, *, save_to: str | None = None, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.save_to = save_to
        self.statistics: dict[str, dict[str, torch.Tensor]] = {}
        self._channels: dict[str, ChannelStatistics] = {}

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        self.observe(batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.observe(batch)

    def predict_step(self, batch: Any, batch_idx: int) -> list[dict[str, Any]]:
        return super().predict_step(_as_dict(batch), batch_idx)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        return [{"absmax": largest} for largest in self.observe(batch).tolist()]

    def observe(self, batch: Any) -> torch.Tensor:
        """Add a batch to the statistics, and return the largest activation of each row."""
        batch = _as_dict(batch)
        inputs = {name: value for name, value in batch.items() if name.endswith(("input_ids", "attention_mask"))}
        real = inputs.get("attention_mask", torch.ones_like(inputs["input_ids"])).bool()
        largest = torch.zeros(len(real), device=self.device)

        def record(name: str, _: Any, arguments: tuple[torch.Tensor, ...]) -> None:
            activations = arguments[0].float()
            # An expert or a pooler gets only some of the tokens, so the attention mask does not apply to it.
            if activations.shape[:-1].numel() == real.numel():
                activations = activations.reshape(*real.shape, -1)
                largest.copy_(largest.maximum((activations.abs().amax(-1) * real).amax(-1)))
                activations = activations[real]
            self._channels[name].update(activations.flatten(0, -2))

        hooks = [
            layer.register_forward_pre_hook(partial(record, name)) for name, layer in self._linear_layers().items()
        ]
        try:
            self.model(**inputs)
        finally:
            for hook in hooks:
                hook.remove()
        return largest

    def on_validation_start(self) -> None:
        widths = {
            name: layer.nx if isinstance(layer, Conv1D) else layer.in_features
            for name, layer in self._linear_layers().items()
        }
        self._channels = {name: ChannelStatistics(width).to(self.device) for name, width in widths.items()}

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

    def _linear_layers(self) -> dict[str, Any]:
        return {
            name: layer for name, layer in self.model.named_modules() if isinstance(layer, torch.nn.Linear | Conv1D)
        }


def _as_dict(batch: Any) -> Batch:
    if isinstance(batch, Mapping):
        return dict(batch)
    return dict(zip(("input_ids", "attention_mask"), batch, strict=False))

"""What the thin models share: loading, the optimizer, and metrics that are exact across ranks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch
import transformers
from lightning.pytorch import LightningModule
from torchmetrics import Metric

from litfeed.collators import check_isolation
from litfeed.datamodules import DataModule
from litfeed.errors import DataError

Batch = dict[str, Any]

_NOT_FOR_THE_MODEL = ("row_id", "source_id")


class Model(LightningModule):
    """A subclass names its `auto_class`, and defines `make_metrics`, `measure` and `predict_rows`.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        pretrained: If false, only the architecture is taken, and the weights are random.
        config: Changes to the model's configuration, such as `num_hidden_layers`.
        learning_rate: Of AdamW, after the warm-up.
        warmup_steps: The learning rate rises over these, then falls to zero at the last step.
    """

    auto_class: ClassVar[Any] = transformers.AutoModel
    load_options: ClassVar[dict[str, Any]] = {}
    """Further keywords of `from_pretrained`."""

    def __init__(
        self,
        model: Any,
        *,
        pretrained: bool = True,
        config: dict[str, Any] | None = None,
        learning_rate: float = 2e-5,
        weight_decay: float = 0.0,
        warmup_steps: int = 0,
    ) -> None:
        super().__init__()
        self.learning_rate, self.weight_decay, self.warmup_steps = learning_rate, weight_decay, warmup_steps
        if isinstance(model, str | Path):
            settings = transformers.AutoConfig.from_pretrained(model, **(config or {}))
            if pretrained:
                model = self.auto_class.from_pretrained(
                    model, config=settings, dtype=torch.float32, **self.load_options
                )
            else:
                model = self.auto_class.from_config(settings, dtype=torch.float32)
        self.model = model.train()
        self._metrics: dict[tuple[str, str], Metric] = {}
        self._isolation_checked = False

    @property
    def data(self) -> DataModule | None:
        data = getattr(self.trainer, "datamodule", None)
        return data if isinstance(data, DataModule) else None

    def make_metrics(self) -> Mapping[str, Metric]:
        raise NotImplementedError

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        """Update the metrics with the batch's real rows."""
        raise NotImplementedError

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        """One JSON object for each row of the batch."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        if self.data is not None and (stage == "predict" or len(self.data.catalog.sources) > 1):
            self.data.row_ids = True

    def forward(self, **batch: Any) -> Any:
        if "cu_seq_lens_q" in batch and not self._isolation_checked:
            check_isolation(self.model)
            self._isolation_checked = True
        return self.model(**self.inputs(batch))

    def inputs(self, batch: Batch, *without: str) -> Batch:
        return {name: value for name, value in batch.items() if name not in (*_NOT_FOR_THE_MODEL, *without)}

    def labels_of(self, batch: Batch) -> torch.Tensor:
        if "labels" not in batch:
            raise DataError("These rows have no labels to be scored by. Predict on them, or set test_source.")
        return batch["labels"]

    def loss(self, batch: Batch) -> torch.Tensor:
        return self(**batch).loss

    def training_step(self, batch: Batch, batch_idx: int) -> torch.Tensor:
        loss = self.loss(batch)
        self.log("train_loss", loss, prog_bar=True, batch_size=1)
        # A filler batch only keeps this rank in step, so it must not move the weights.
        return loss * (batch["row_id"] >= 0).any() if "row_id" in batch else loss

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        only_minitrain = self.data is not None and "validation" not in self.data.splits
        self._evaluate("minitrain" if dataloader_idx or only_minitrain else "val", batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._evaluate("test", batch)

    def predict_step(self, batch: Batch, batch_idx: int) -> list[dict[str, Any]]:
        places: list[dict[str, int]] = [{}] * len(rows := self.predict_rows(batch))
        if "row_id" in batch:
            pairs = zip(batch["source_id"].tolist(), batch["row_id"].tolist(), strict=True)
            places = [{"source_id": source_id, "row_id": row_id} for source_id, row_id in pairs]
        return [place | row for place, row in zip(places, rows, strict=True) if place.get("row_id") != -1]

    def on_validation_epoch_end(self) -> None:
        """Each metric is gathered from all ranks here, once. `self.log` would average the ranks' own means."""
        for (prefix, name), metric in self._metrics.items():
            value = metric.compute()
            for key, number in (value if isinstance(value, Mapping) else {name: value}).items():
                self.log(f"{prefix}_{key}", number.float(), prog_bar=key == "loss", sync_dist=True)
        self._metrics.clear()

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    def configure_optimizers(self) -> Any:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, self.learning_rate, weight_decay=self.weight_decay)
        steps = min(self.trainer.estimated_stepping_batches, 2**62)
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, self.warmup_steps, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _evaluate(self, prefix: str, batch: Batch) -> None:
        if not any(made_for == prefix for made_for, _ in self._metrics):
            self._metrics |= {(prefix, name): metric.to(self.device) for name, metric in self.make_metrics().items()}
        self.measure(batch, {name: metric for (made_for, name), metric in self._metrics.items() if made_for == prefix})

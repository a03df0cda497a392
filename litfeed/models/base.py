"""What all the models share: loading, the optimizer, and metrics that are exact across ranks."""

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
ModelOrName = str | Path | torch.nn.Module
"""A name on the Hub, a folder, or a `transformers` model."""

_ROW_ID_KEYS = ("row_id", "source_id")


class Model(LightningModule):
    """Base class of litfeed's models. It loads a `transformers` model, trains it with AdamW, and logs its metrics.

    A subclass sets `auto_class`, and defines `make_metrics`, `update_metrics` and `predict_rows`.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class: ClassVar[Any] = transformers.AutoModel
    load_options: ClassVar[dict[str, Any]] = {}
    """Extra keyword arguments for `from_pretrained`."""

    def __init__(
        self,
        model: ModelOrName,
        *,
        pretrained: bool = True,
        config: dict[str, Any] | None = None,
        learning_rate: float = 2e-5,
        weight_decay: float = 0.0,
        warmup_steps: int = 0,
    ) -> None:
        super().__init__()
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.warmup_steps = warmup_steps
        self.model: Any = self._load(model, pretrained, config or {}) if isinstance(model, str | Path) else model
        self.model.train()
        self._metrics_by_prefix: dict[str, dict[str, Metric]] = {}
        self._isolation_checked = False
        self._kept_columns: tuple[str, ...] = ()

    def _load(self, name: str | Path, pretrained: bool, changes: dict[str, Any]) -> torch.nn.Module:
        config = transformers.AutoConfig.from_pretrained(name, **changes)
        if pretrained:
            return self.auto_class.from_pretrained(name, config=config, dtype=torch.float32, **self.load_options)
        return self.auto_class.from_config(config, dtype=torch.float32)

    @property
    def data(self) -> DataModule | None:
        """The Trainer's DataModule, if it is one of litfeed's."""
        data = getattr(self.trainer, "datamodule", None)
        return data if isinstance(data, DataModule) else None

    def make_metrics(self) -> Mapping[str, Metric]:
        """Return new metrics by name. One that computes a dict is logged under that dict's keys."""
        raise NotImplementedError

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        """Update the metrics with a batch, leaving out filler rows."""
        raise NotImplementedError

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        """Return a prediction for each row of the batch, as a dict that can be written as JSON."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        if self.data is not None:
            self._kept_columns = tuple(self.data.keep_columns or ())
        if self.data is not None and (stage == "predict" or len(self.data.sources) > 1):
            self.data.row_ids = True

    def forward(self, **batch: Any) -> Any:
        if "cu_seq_lens_q" in batch and not self._isolation_checked:
            check_isolation(self.model)
            self._isolation_checked = True
        return self.model(**self.model_inputs(batch))

    def model_inputs(self, batch: Batch, *without: str) -> Batch:
        """Return the batch without its row ids, the DataModule's `keep_columns` and the keys that are named."""
        left_out = (*_ROW_ID_KEYS, *self._kept_columns, *without)
        return {name: value for name, value in batch.items() if name not in left_out}

    def require_labels(self, batch: Batch) -> torch.Tensor:
        if "labels" not in batch:
            raise DataError("These rows have no labels to be scored by. Predict on them, or set test_source.")
        return batch["labels"]

    def loss(self, batch: Batch) -> torch.Tensor:
        return self(**batch).loss

    def training_step(self, batch: Batch, batch_idx: int) -> torch.Tensor:
        loss = self.loss(batch)
        self.log("train_loss", loss, prog_bar=True, batch_size=1)
        if "row_id" not in batch:
            return loss
        # A filler batch only keeps this rank in step, so its loss is zeroed. An `if` would wait for the device.
        has_real_rows = (batch["row_id"] >= 0).any()
        return loss * has_real_rows

    def validation_step(self, batch: Batch, batch_idx: int, dataloader_idx: int = 0) -> None:
        only_minitrain = self.data is not None and "validation" not in self.data.splits
        self._evaluate("minitrain" if dataloader_idx or only_minitrain else "val", batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._evaluate("test", batch)

    def predict_step(self, batch: Batch, batch_idx: int) -> list[dict[str, Any]]:
        rows = self.predict_rows(batch)
        if "row_id" not in batch:
            return rows
        with_ids = zip(batch["source_id"].tolist(), batch["row_id"].tolist(), rows, strict=True)
        return [{"source_id": source_id, "row_id": row_id} | row for source_id, row_id, row in with_ids if row_id != -1]

    def on_validation_epoch_end(self) -> None:
        """Log each metric over the rows of all ranks. Logging in each step would average the ranks' own means."""
        for prefix, metrics in self._metrics_by_prefix.items():
            for name, metric in metrics.items():
                result = metric.compute()
                values = result if isinstance(result, Mapping) else {name: result}
                for key, value in values.items():
                    self.log(f"{prefix}_{key}", value.float(), prog_bar=key == "loss", sync_dist=True)
        self._metrics_by_prefix.clear()

    def on_test_epoch_end(self) -> None:
        self.on_validation_epoch_end()

    def configure_optimizers(self) -> Any:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        optimizer = torch.optim.AdamW(trained, self.learning_rate, weight_decay=self.weight_decay)
        steps = min(self.trainer.estimated_stepping_batches, 2**62)  # it is infinite for an endless run
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, self.warmup_steps, steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _evaluate(self, prefix: str, batch: Batch) -> None:
        if prefix not in self._metrics_by_prefix:
            metrics = {name: metric.to(self.device) for name, metric in self.make_metrics().items()}
            self._metrics_by_prefix[prefix] = metrics
        self.update_metrics(batch, self._metrics_by_prefix[prefix])

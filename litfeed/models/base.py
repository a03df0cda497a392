"""What all the models share: loading, the optimizer, and metrics that are exact across ranks."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
import transformers
from lightning.pytorch import LightningModule
from torchmetrics import Metric

from litfeed.collators import check_isolation
from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.kinds import IGNORE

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
        self._items_a_batch: torch.Tensor | float | None = None
        """The items of the optimizer step, divided as Lightning and DDP divide the loss."""
        self._step_totals: torch.Tensor | None = None
        """The summed loss and the items of this rank's batches so far in the optimizer step."""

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
        self._items_a_batch = self._step_totals = None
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
        """Return the mean loss over the batch's items."""
        return self(**batch).loss

    def count_items(self, batch: Batch) -> torch.Tensor:
        """Return how many items `loss` takes the mean over: by default the labels."""
        if isinstance(batch, Mapping) and "labels" in batch:
            return (batch["labels"] != IGNORE).sum()
        return DataModule.real_rows(batch).sum()

    def count_step_items(self, batches: Sequence[Batch], usual_items: float | None) -> None:
        """Count the items of the next optimizer step on all ranks. A litfeed loader calls this.

        Args:
            batches: This rank's batches of the step, without fillers.
            usual_items: What to divide the step's loss by, if not its own items.
        """
        trainer = self.trainer
        if usual_items is None:
            own = torch.tensor(float(sum(self.count_items(batch) for batch in batches)), device=self.device)
            items = trainer.strategy.reduce(own, reduce_op="mean").clamp(min=1 / trainer.world_size)
        else:
            items = usual_items / (trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
        self._items_a_batch = items / trainer.accumulate_grad_batches  # Lightning divides by that again

    def training_step(self, batch: Batch, batch_idx: int) -> torch.Tensor:
        """Return the batch's part of the mean loss over all items of the optimizer step."""
        divisor = self._items_a_batch
        items = self.count_items(batch)
        if isinstance(batch, Mapping):
            batch = dict(batch)
            divisor = batch.pop("num_items_in_batch", divisor)
            if "row_id" in batch:  # a filler only keeps this rank in step. An `if` would wait for the device.
                items = items * (batch["row_id"] >= 0).any()
        loss = self.loss(batch)
        if self._trainer is not None:  # there is none inside another module
            self._log_step_mean(loss.detach(), items, batch_idx)
        return loss * (items / (items.clamp(min=1) if divisor is None else divisor))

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

    def _log_step_mean(self, loss: torch.Tensor, items: torch.Tensor, batch_idx: int) -> None:
        """Log the mean over the optimizer step so far. At its last batch, which loggers record, that of all ranks."""
        totals = torch.stack([loss.float() * items, items.float()])
        self._step_totals = totals = totals if self._step_totals is None else self._step_totals + totals
        if (batch_idx + 1) % self.trainer.accumulate_grad_batches == 0 or self.trainer.is_last_batch:
            totals, self._step_totals = self.trainer.strategy.reduce(totals, reduce_op="sum"), None
        self.log("train_loss", totals[0] / totals[1].clamp(min=1), prog_bar=True, batch_size=1)

    def _evaluate(self, prefix: str, batch: Batch) -> None:
        if prefix not in self._metrics_by_prefix:
            metrics = {name: metric.to(self.device) for name, metric in self.make_metrics().items()}
            self._metrics_by_prefix[prefix] = metrics
        self.update_metrics(batch, self._metrics_by_prefix[prefix])

"""A classifier or regressor of texts and pairs."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch.nn import functional
from torchmetrics import MeanMetric, Metric
from torchmetrics.classification import MulticlassF1Score, MultilabelF1Score

from litfeed.datamodules import DataModule
from litfeed.datamodules.supervised.labels import MULTI_LABEL, REGRESSION, SINGLE_LABEL
from litfeed.examples import IGNORE
from litfeed.models.base import Batch
from litfeed.models.labelled import CHECKPOINT_KEY, LabelledModel
from litfeed.models.metrics import Correlation


class Classifier(LabelledModel):
    """Reports loss, accuracy and macro F1; for regression, loss and Pearson's and Spearman's correlation.

    Args:
        problem_type: As the DataModule's; the CLI fills it in.
    """

    auto_class = transformers.AutoModelForSequenceClassification

    def __init__(self, model: Any, *, problem_type: str | None = None, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._chosen = problem_type
        default = REGRESSION if len(self.label_names) == 1 else SINGLE_LABEL
        self.model.config.problem_type = problem_type or self.model.config.problem_type or default

    @property
    def problem_type(self) -> str:
        return self.model.config.problem_type

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self._chosen is None and getattr(data := self.data, "knows_labels", False) and stage != "predict":
            self.model.config.problem_type = getattr(data, "problem_type", self.problem_type)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[CHECKPOINT_KEY]["problem_type"] = self.problem_type

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.model.config.problem_type = checkpoint.get(CHECKPOINT_KEY, {}).get("problem_type", self.problem_type)

    def make_metrics(self) -> Mapping[str, Metric]:
        if self.problem_type == REGRESSION:
            return {"loss": MeanMetric("disable"), "correlation": Correlation()}
        f1: Any = MultilabelF1Score if self.problem_type == MULTI_LABEL else MulticlassF1Score
        macro = f1(len(self.label_names), average="macro", ignore_index=IGNORE)
        return {"loss": MeanMetric("disable"), "accuracy": MeanMetric(), "f1": macro}

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        logits, labels, real = self._logits(batch), self.labels_of(batch), DataModule.real_rows(batch)
        if self.problem_type == REGRESSION:
            metrics["loss"].update((logits[real, 0] - labels[real]).square())
            metrics["correlation"].update(logits[real, 0], labels[real])
            return
        if self.problem_type == MULTI_LABEL:
            losses = functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none").mean(dim=1)
            chosen, labels = (logits > 0).long(), labels >= 0.5  # a soft label counts as its likelier side
        else:
            losses, chosen = functional.cross_entropy(logits, labels, reduction="none"), logits.argmax(dim=1)
        metrics["loss"].update(losses[real])
        metrics["accuracy"].update((chosen == labels).view(len(real), -1).all(dim=1)[real].float())
        metrics["f1"].update(chosen, labels.long().index_fill(0, (~real).nonzero().flatten(), IGNORE))

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        logits, names = self._logits(batch), self.label_names
        if self.problem_type == REGRESSION:
            return [{"prediction": value} for value in logits[:, 0].tolist()]
        if self.problem_type == MULTI_LABEL:
            rows = [
                {name: p for name, p in zip(names, row, strict=True) if p > 0.5} for row in logits.sigmoid().tolist()
            ]
            return [{"prediction": list(row), "probability": list(row.values())} for row in rows]
        best, numbers = logits.softmax(dim=1).max(dim=1)
        return [
            {"prediction": names[n], "probability": p} for n, p in zip(numbers.tolist(), best.tolist(), strict=True)
        ]

    def _logits(self, batch: Batch) -> torch.Tensor:
        return self(**self.inputs(batch, "labels")).logits.float()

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
from litfeed.kinds import IGNORE
from litfeed.models.base import Batch, ModelOrName
from litfeed.models.labelled import CHECKPOINT_KEY, LabelledModel
from litfeed.models.metrics import Correlation


class Classifier(LabelledModel):
    """A classifier or regressor of texts and text pairs, for `ClassificationDataModule`.

    It logs the loss, accuracy and macro F1; for regression, the loss and Pearson's and Spearman's correlation.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        problem_type: `single_label_classification`, `multi_label_classification` or `regression`. By default the
            DataModule's.
        label_names: The classes, in order. The `litfeed` command fills them in from the data. By default those
            of the model's own configuration.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.

    Example:
        >>> data = ClassificationDataModule("intents.csv", "distilbert/distilbert-base-uncased")
        >>> model = Classifier("distilbert/distilbert-base-uncased", label_names=data.label_names)
    """

    auto_class = transformers.AutoModelForSequenceClassification

    def __init__(self, model: ModelOrName, *, problem_type: str | None = None, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._given_problem_type = problem_type
        default = REGRESSION if len(self.label_names) == 1 else SINGLE_LABEL
        self.model.config.problem_type = problem_type or self.model.config.problem_type or default

    @property
    def problem_type(self) -> str:
        return self.model.config.problem_type

    def setup(self, stage: str) -> None:
        super().setup(stage)
        data = self.data
        if self._given_problem_type is None and getattr(data, "knows_labels", False) and stage != "predict":
            self.model.config.problem_type = getattr(data, "problem_type", self.problem_type)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[CHECKPOINT_KEY]["problem_type"] = self.problem_type

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.model.config.problem_type = checkpoint.get(CHECKPOINT_KEY, {}).get("problem_type", self.problem_type)

    def count_items(self, batch: Batch) -> torch.Tensor:
        return DataModule.real_rows(batch).sum()

    def make_metrics(self) -> Mapping[str, Metric]:
        if self.problem_type == REGRESSION:
            return {"loss": MeanMetric(nan_strategy="disable"), "correlation": Correlation()}
        f1_class: Any = MultilabelF1Score if self.problem_type == MULTI_LABEL else MulticlassF1Score
        f1 = f1_class(len(self.label_names), average="macro", ignore_index=IGNORE)
        return {"loss": MeanMetric(nan_strategy="disable"), "accuracy": MeanMetric(), "f1": f1}

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        logits = self._logits(batch)
        labels = self.require_labels(batch)
        real = DataModule.real_rows(batch)
        if self.problem_type == REGRESSION:
            metrics["loss"].update((logits[real, 0] - labels[real]).square())
            metrics["correlation"].update(logits[real, 0], labels[real])
            return
        if self.problem_type == MULTI_LABEL:
            losses = functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none").mean(dim=1)
            predicted = (logits > 0).long()
            labels = labels >= 0.5  # round soft labels
        else:
            losses = functional.cross_entropy(logits, labels, reduction="none")
            predicted = logits.argmax(dim=1)
        all_correct = (predicted == labels).view(len(real), -1).all(dim=1)
        filler_rows = (~real).nonzero().flatten()
        metrics["loss"].update(losses[real])
        metrics["accuracy"].update(all_correct[real].float())
        metrics["f1"].update(predicted, labels.long().index_fill(0, filler_rows, IGNORE))

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        logits = self._logits(batch)
        if self.problem_type == REGRESSION:
            return [{"prediction": value} for value in logits[:, 0].tolist()]
        if self.problem_type == MULTI_LABEL:
            rows = []
            for probabilities in logits.sigmoid().tolist():
                likely = {name: p for name, p in zip(self.label_names, probabilities, strict=True) if p > 0.5}
                rows.append({"prediction": list(likely), "probability": list(likely.values())})
            return rows
        best = logits.softmax(dim=1).max(dim=1)
        return [
            {"prediction": self.label_names[index], "probability": probability}
            for index, probability in zip(best.indices.tolist(), best.values.tolist(), strict=True)
        ]

    def _logits(self, batch: Batch) -> torch.Tensor:
        return self(**self.model_inputs(batch, "labels")).logits.float()

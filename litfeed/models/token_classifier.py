"""A tagger of words."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torchmetrics import MeanMetric, Metric

from litfeed.datamodules import DataModule
from litfeed.datamodules.supervised.labels.vocabulary import split_tag
from litfeed.datamodules.supervised.views import FIRST_WORD, WORD_STARTS
from litfeed.kinds import IGNORE
from litfeed.models.base import Batch
from litfeed.models.labelled import LabelledModel
from litfeed.models.metrics import EntityF1


class TokenClassifier(LabelledModel):
    """A tagger of words, for `TokenClassificationDataModule`.

    It logs the loss and accuracy over words. If the tags mark entities, it adds their precision, recall and F1.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        label_names: The tags, in order. The `litfeed` command fills them in from the data. By default those
            of the model's own configuration.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class = transformers.AutoModelForTokenClassification

    def make_metrics(self) -> Mapping[str, Metric]:
        metrics: dict[str, Metric] = {"loss": MeanMetric(nan_strategy="disable"), "accuracy": MeanMetric()}
        if any(name == "O" or split_tag(name)[0] for name in self.label_names):
            metrics["entities"] = EntityF1(self.label_names)
        return metrics

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        scored = (self.require_labels(batch) != IGNORE) & DataModule.real_rows(batch)[:, None]
        logits, labels = self._logits(batch)[scored], batch["labels"][scored]
        metrics["loss"].update(torch.nn.functional.cross_entropy(logits, labels, reduction="none"))
        predicted = logits.argmax(dim=1)
        metrics["accuracy"].update((predicted == labels).float())
        if "entities" in metrics:
            metrics["entities"].update(predicted, labels, scored.sum(dim=1).tolist())

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        """Return a tag for each word of a window. `litfeed predict` joins a sentence's windows."""
        rows = zip(self._logits(batch).argmax(dim=2), batch[WORD_STARTS], batch[FIRST_WORD].tolist(), strict=True)
        return [
            {FIRST_WORD: first, "prediction": [self.label_names[number] for number in predicted[starts].tolist()]}
            for predicted, starts, first in rows
        ]

    def _logits(self, batch: Batch) -> torch.Tensor:
        return self(**self.model_inputs(batch, "labels", WORD_STARTS, FIRST_WORD)).logits.float()

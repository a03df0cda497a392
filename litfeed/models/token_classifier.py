"""A tagger of words."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torchmetrics import MeanMetric, Metric

from litfeed.datamodules import DataModule
from litfeed.datamodules.supervised.labels.vocabulary import split_tag
from litfeed.datamodules.supervised.views import FIRST_WORD, WORD_STARTS
from litfeed.examples import IGNORE
from litfeed.models.base import Batch
from litfeed.models.labelled import LabelledModel
from litfeed.models.metrics import EntityF1


class TokenClassifier(LabelledModel):
    """Reports loss and accuracy over words and, where the tags mark entities, their precision, recall and F1."""

    auto_class = transformers.AutoModelForTokenClassification

    def make_metrics(self) -> Mapping[str, Metric]:
        metrics: dict[str, Metric] = {"loss": MeanMetric("disable"), "accuracy": MeanMetric()}
        if any(name == "O" or split_tag(name)[0] for name in self.label_names):
            metrics["entities"] = EntityF1(self.label_names)
        return metrics

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        scored = (self.labels_of(batch) != IGNORE) & DataModule.real_rows(batch)[:, None]
        logits, labels = self._logits(batch)[scored], batch["labels"][scored]
        metrics["loss"].update(torch.nn.functional.cross_entropy(logits, labels, reduction="none"))
        metrics["accuracy"].update(((chosen := logits.argmax(dim=1)) == labels).float())
        if "entities" in metrics:
            metrics["entities"].update(chosen, labels, scored.sum(dim=1).tolist())

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        """A tag for each word of a window. `litfeed predict` joins a sentence's windows."""
        rows = zip(self._logits(batch).argmax(dim=2), batch[WORD_STARTS], batch[FIRST_WORD].tolist(), strict=True)
        return [
            {FIRST_WORD: first, "prediction": [self.label_names[number] for number in chosen[starts].tolist()]}
            for chosen, starts, first in rows
        ]

    def _logits(self, batch: Batch) -> torch.Tensor:
        return self(**self.inputs(batch, "labels", WORD_STARTS, FIRST_WORD)).logits.float()

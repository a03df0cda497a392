"""A masked language model."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch.nn.functional import cross_entropy
from torchmetrics import MeanMetric, Metric

from litfeed.datamodules import DataModule, TextDataModule
from litfeed.errors import DataError
from litfeed.examples import IGNORE
from litfeed.models.base import Batch, Model
from litfeed.models.metrics import TokenLoss


class MaskedLM(Model):
    """Reports loss, perplexity and accuracy over the chosen tokens, and predicts by filling in a text's mask tokens."""

    auto_class = transformers.AutoModelForMaskedLM

    def setup(self, stage: str) -> None:
        if isinstance(self.data, TextDataModule) and self.data.collator is None:
            raise DataError("The batches are a causal LM's, with nothing masked. Set collator to a MaskedLMCollator.")
        super().setup(stage)

    def loss(self, batch: Batch) -> torch.Tensor:
        logits, labels, _ = self._scored(batch)
        return cross_entropy(logits, labels, reduction="sum") / max(len(labels), 1)

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.catalog.names if self.data else ()), "accuracy": MeanMetric()}

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        logits, labels, rows = self._scored(batch)
        sources = batch["source_id"][rows] if "source_id" in batch else None
        metrics["loss"].update(cross_entropy(logits, labels, reduction="none"), sources)
        metrics["accuracy"].update((logits.argmax(dim=-1) == labels).float())

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        if self.data is None:
            raise DataError("Predicting text needs the tokenizer of a litfeed DataModule. Pass datamodule= to predict.")
        tokenizer = self.data.engine.tokenizer
        hidden = batch["input_ids"] == tokenizer.mask_token_id
        filled = torch.where(hidden, self(**self.inputs(batch, "labels")).logits.argmax(dim=-1), batch["input_ids"])
        return [
            {
                "prediction": tokenizer.decode(ids, skip_special_tokens=True),
                "tokens": [tokenizer.decode(token).strip() for token in ids[where].tolist()],
            }
            for ids, where in zip(filled, hidden, strict=True)
        ]

    def _scored(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The logits, the label and the row of each chosen token, fillers apart."""
        scored = (batch["labels"] != IGNORE) & DataModule.real_rows(batch)[:, None]
        logits = self(**self.inputs(batch, "labels")).logits
        return logits[scored].float(), batch["labels"][scored], scored.nonzero()[:, 0]

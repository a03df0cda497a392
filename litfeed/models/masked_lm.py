"""A masked language model."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch.nn.functional import cross_entropy
from torchmetrics import MeanMetric, Metric

from litfeed.datamodules import DataModule, TextDataModule
from litfeed.errors import DataError
from litfeed.kinds import IGNORE
from litfeed.models.base import Batch, Model
from litfeed.models.metrics import TokenLoss


class MaskedLM(Model):
    """A masked language model, for a `TextDataModule` with a `MaskedLMCollator`.

    It logs the loss, perplexity and accuracy over the labelled tokens, and predicts by filling in mask tokens.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class = transformers.AutoModelForMaskedLM

    def setup(self, stage: str) -> None:
        if isinstance(self.data, TextDataModule) and self.data.collator is None:
            raise DataError("The batches are a causal LM's, with nothing masked. Set collator to a MaskedLMCollator.")
        super().setup(stage)

    def loss(self, batch: Batch) -> torch.Tensor:
        logits, labels, _ = self._labelled_tokens(batch)
        return cross_entropy(logits, labels, reduction="sum") / max(len(labels), 1)

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.source_names if self.data else ()), "accuracy": MeanMetric()}

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        logits, labels, rows = self._labelled_tokens(batch)
        sources = batch["source_id"][rows] if "source_id" in batch else None
        metrics["loss"].update(cross_entropy(logits, labels, reduction="none"), sources)
        metrics["accuracy"].update((logits.argmax(dim=-1) == labels).float())

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        if self.data is None:
            raise DataError("Predicting text needs the tokenizer of a litfeed DataModule. Pass datamodule= to predict.")
        tokenizer = self.data.engine.tokenizer
        is_mask = batch["input_ids"] == tokenizer.mask_token_id
        predicted = self(**self.model_inputs(batch, "labels")).logits.argmax(dim=-1)
        filled = torch.where(is_mask, predicted, batch["input_ids"])
        return [
            {
                "prediction": tokenizer.decode(ids, skip_special_tokens=True),
                "tokens": [tokenizer.decode(token).strip() for token in ids[masked].tolist()],
            }
            for ids, masked in zip(filled, is_mask, strict=True)
        ]

    def _labelled_tokens(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return the logits, the label and the row of each labelled token, leaving out filler rows."""
        scored = (batch["labels"] != IGNORE) & DataModule.real_rows(batch)[:, None]
        logits = self(**self.model_inputs(batch, "labels")).logits
        return logits[scored].float(), batch["labels"][scored], scored.nonzero()[:, 0]

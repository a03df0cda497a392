"""A causal language model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import transformers
from torchmetrics import Metric

from litfeed.errors import DataError
from litfeed.examples import IGNORE
from litfeed.models.base import Batch, Model
from litfeed.models.metrics import TokenLoss


class CausalLM(Model):
    """Reports token-weighted loss and perplexity, and predicts by generating.

    Args:
        max_new_tokens: The most tokens that a prediction has.
    """

    auto_class: ClassVar[Any] = transformers.AutoModelForCausalLM

    def __init__(self, model: Any, *, max_new_tokens: int = 128, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.max_new_tokens = max_new_tokens

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.catalog.names if self.data else ())}

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        logits = self(**self.inputs(batch, "labels")).logits[:, :-1]
        labels = batch["labels"][:, 1:]
        rows = torch.arange(len(labels), device=labels.device)[:, None].expand_as(labels)
        owners = batch["seq_idx"][:, 1:].long() if "seq_idx" in batch else rows
        scored = labels != IGNORE
        if "row_id" in batch:
            scored &= batch["row_id"][owners] >= 0
        losses = torch.nn.functional.cross_entropy(logits[scored].float(), labels[scored], reduction="none")
        metrics["loss"].update(losses, batch["source_id"][owners[scored]] if "source_id" in batch else None)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        if self.data is None:
            raise DataError("Predicting text needs the tokenizer of a litfeed DataModule. Pass datamodule= to predict.")
        engine, width = self.data.engine, batch["input_ids"].shape[1]
        # A prompt that fills the model's context leaves no room, and gets one token.
        room = getattr(self.model.config, "max_position_embeddings", None) or width + self.max_new_tokens
        made = self.model.generate(
            **self.generation_inputs(batch),
            max_new_tokens=max(min(self.max_new_tokens, room - width), 1),
            pad_token_id=engine.pad_id,
        )
        texts = engine.tokenizer.batch_decode(made[:, width:], skip_special_tokens=True)
        return [{"prediction": text} for text in texts]

    def generation_inputs(self, batch: Batch) -> Batch:
        """`generate` rejects the keys that it does not know."""
        return {name: batch[name] for name in ("input_ids", "attention_mask")}

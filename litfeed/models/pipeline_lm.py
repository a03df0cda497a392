"""A causal language model that reads a pipeline engine's batches, unsplit."""

from collections.abc import Mapping
from typing import Any

import torch
from torchmetrics import Metric

from litfeed.examples import IGNORE
from litfeed.models.causal_lm import CausalLM


def additive(forbidden: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`PipelineCollator`'s mask as `transformers` wants it, where a boolean true would mean the opposite."""
    return torch.zeros_like(forbidden, dtype=dtype).masked_fill_(forbidden, torch.finfo(dtype).min)


class PipelineLM(CausalLM):
    """Trains on `PipelineCollator` batches in one piece: the loss that a split model has to match."""

    def loss(self, batch: Any) -> torch.Tensor:
        return self.token_losses(batch).mean()

    def measure(self, batch: Any, metrics: Mapping[str, Metric]) -> None:
        metrics["loss"].update(self.token_losses(batch), None)

    def token_losses(self, batch: Any) -> torch.Tensor:
        (ids, forbidden, positions), labels = batch
        mask = additive(forbidden, self.model.dtype)
        logits = self(input_ids=ids, attention_mask=mask, position_ids=positions, use_cache=False).logits
        scored = labels != IGNORE
        return torch.nn.functional.cross_entropy(logits[scored].float(), labels[scored], reduction="none")

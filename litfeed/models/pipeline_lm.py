"""A causal language model that takes the batches of a pipeline engine."""

from collections.abc import Mapping
from typing import Any

import torch
from torchmetrics import Metric

from litfeed.in_trainer import LoaderHooks
from litfeed.kinds import IGNORE
from litfeed.models.causal_lm import CausalLM


def additive(forbidden: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Convert `PipelineCollator`'s mask to an additive one, since `transformers` reads true as allowed."""
    return torch.zeros_like(forbidden, dtype=dtype).masked_fill_(forbidden, torch.finfo(dtype).min)


class PipelineLM(CausalLM):
    """Trains on `PipelineCollator` batches without splitting the model into stages.

    Its loss is the reference that a pipeline-parallel run has to match.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        max_new_tokens: The most tokens to generate for one prediction.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    def loss(self, batch: Any) -> torch.Tensor:
        losses = self.token_losses(batch)
        return losses.sum() / max(len(losses), 1)

    def count_items(self, batch: Any) -> torch.Tensor:
        return (batch[-1] != IGNORE).sum()

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return super().training_step(self._unlabelled_if_filler(batch), batch_idx)

    def update_metrics(self, batch: Any, metrics: Mapping[str, Metric]) -> None:
        metrics["loss"].update(self.token_losses(self._unlabelled_if_filler(batch)), None)

    def token_losses(self, batch: Any) -> torch.Tensor:
        (ids, forbidden, positions), labels = batch
        mask = additive(forbidden, self.model.dtype)
        logits = self(input_ids=ids, attention_mask=mask, position_ids=positions, use_cache=False).logits
        scored = labels != IGNORE
        return torch.nn.functional.cross_entropy(logits[scored].float(), labels[scored], reduction="none")

    def _unlabelled_if_filler(self, batch: Any) -> Any:
        """These batches have no `row_id` to mark a filler, so the Trainer's loader is asked."""
        if self._trainer is None or not LoaderHooks.of(self.trainer).is_filler:
            return batch
        inputs, labels = batch
        return inputs, torch.full_like(labels, IGNORE)

"""A causal language model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import transformers
from torchmetrics import Metric

from litfeed.errors import DataError
from litfeed.kinds import IGNORE
from litfeed.models.base import Batch, Model, ModelOrName
from litfeed.models.metrics import TokenLoss


class CausalLM(Model):
    """A causal language model, for text, instructions and chats.

    It logs the mean loss per token and the perplexity, and predicts by generating.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        max_new_tokens: The most tokens to generate for one prediction.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.

    Example:
        >>> data = ChatDataModule("chats.jsonl", "HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> Trainer(max_epochs=1).fit(CausalLM("HuggingFaceTB/SmolLM2-135M-Instruct"), datamodule=data)
    """

    auto_class: ClassVar[Any] = transformers.AutoModelForCausalLM

    def __init__(self, model: ModelOrName, *, max_new_tokens: int = 128, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.max_new_tokens = max_new_tokens

    def count_items(self, batch: Batch) -> torch.Tensor:
        return (batch["labels"][:, 1:] != IGNORE).sum()

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.source_names if self.data else ())}

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        logits = self(**self.model_inputs(batch, "labels")).logits[:, :-1]
        labels = batch["labels"][:, 1:]
        rows = torch.arange(len(labels), device=labels.device)[:, None].expand_as(labels)
        # The example that each token belongs to: its segment in a packed batch, or else its row.
        example_ids = batch["seq_idx"][:, 1:].long() if "seq_idx" in batch else rows
        scored = labels != IGNORE
        if "row_id" in batch:
            scored &= batch["row_id"][example_ids] >= 0
        losses = torch.nn.functional.cross_entropy(logits[scored].float(), labels[scored], reduction="none")
        metrics["loss"].update(losses, batch["source_id"][example_ids[scored]] if "source_id" in batch else None)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        if self.data is None:
            raise DataError("Predicting text needs the tokenizer of a litfeed DataModule. Pass datamodule= to predict.")
        engine = self.data.engine
        width = batch["input_ids"].shape[1]
        context_length = getattr(self.model.config, "max_position_embeddings", None) or width + self.max_new_tokens
        generated = self.model.generate(
            **self.generation_inputs(batch),
            max_new_tokens=max(min(self.max_new_tokens, context_length - width), 1),  # one even if the context is full
            pad_token_id=engine.pad_id,
        )
        texts = engine.tokenizer.batch_decode(generated[:, width:], skip_special_tokens=True)
        return [{"prediction": text} for text in texts]

    def generation_inputs(self, batch: Batch) -> Batch:
        """Return the keys to pass to `generate`, which rejects any that it does not know."""
        return {name: batch[name] for name in ("input_ids", "attention_mask")}

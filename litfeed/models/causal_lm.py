"""A causal language model."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import transformers
from torch.nn.functional import cross_entropy
from torchmetrics import Metric

from litfeed.errors import DataError
from litfeed.kinds import IGNORE
from litfeed.model_checks import Behaviour, next_token_logits, observe
from litfeed.models.base import Batch, Model, ModelOrName
from litfeed.models.metrics import TokenLoss
from litfeed.probing import is_transformers_model, model_name


class CausalLM(Model):
    """A causal language model, for text, instructions and chats.

    It logs the mean loss per token and the perplexity, and predicts by generating. The loss is the model's own where
    a probe shows that to be the next-token loss, and is otherwise computed from the logits.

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
        self._observed: tuple[int, Behaviour | None] | None = None
        """The id of the model that was observed, which a user may wrap or replace, and what was found."""

    def loss(self, batch: Batch) -> torch.Tensor:
        """Return the mean loss of the batch's trained tokens, plus the model's auxiliary losses; finite with none."""
        labels = batch["labels"].clone()
        labels[:, 0] = IGNORE  # prompt tuning would predict it from its virtual tokens
        count = (labels != IGNORE).sum()
        inputs = self._inputs_without_labels(batch)
        behaviour = self._checked_behaviour(inputs)
        if behaviour is None or not behaviour.has_next_token_loss:
            scored = labels[:, 1:] != IGNORE
            logits = next_token_logits(self(**inputs).logits, labels)[scored]
            return cross_entropy(logits.float(), labels[:, 1:][scored], reduction="sum") / count.clamp(min=1)
        if behaviour.num_items == "used":
            return self(**inputs, labels=labels, num_items_in_batch=count.clamp(min=1).float()).loss
        return torch.where(count > 0, self(**inputs, labels=labels).loss, 0)  # the mean over no labels is NaN

    def _inputs_without_labels(self, batch: Batch) -> Batch:
        inputs = self.model_inputs(batch, "labels", "num_items_in_batch")
        # A cache is of no use here, and some models fail to make one.
        return inputs | {"use_cache": False} if is_transformers_model(self.model) else inputs

    @torch.compiler.disable
    def _checked_behaviour(self, inputs: Batch) -> Behaviour | None:
        """Return how the model behaves, or raise a `DataError` if its logits for these inputs would be wrong."""
        if self._observed is None or self._observed[0] != id(self.model):
            self._observed = (id(self.model), observe(self.model, inputs["input_ids"]))
        behaviour = self._observed[1]
        if behaviour is not None and (error := behaviour.refusal(model_name(self.model), inputs)):
            raise error
        return behaviour

    def count_items(self, batch: Batch) -> torch.Tensor:
        return (batch["labels"][:, 1:] != IGNORE).sum()

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.source_names if self.data else ())}

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        inputs = self._inputs_without_labels(batch)
        self._checked_behaviour(inputs)
        logits = next_token_logits(self(**inputs).logits, batch["labels"])
        labels = batch["labels"][:, 1:]
        rows = torch.arange(len(labels), device=labels.device)[:, None].expand_as(labels)
        # The example that each token belongs to: its segment in a packed batch, or else its row.
        example_ids = batch["seq_idx"][:, 1:].long() if "seq_idx" in batch else rows
        scored = labels != IGNORE
        if "row_id" in batch:
            scored &= batch["row_id"][example_ids] >= 0
        losses = cross_entropy(logits[scored].float(), labels[scored], reduction="none")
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

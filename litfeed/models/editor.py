"""A minimal model that reads both the editor text and the target of an editing batch."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torchmetrics import Metric

from litfeed.datamodules import DataModule
from litfeed.kinds import IGNORE
from litfeed.models.base import Batch, Model, ModelOrName
from litfeed.models.metrics import TokenLoss


class Editor(Model):
    """A baseline for `EditorDataModule` and the other editing tasks.

    A causal LM averages its last hidden states over the editor text. A linear map of that vector is added to its
    embeddings as it reads the target. The loss is on `labels`, which follow the target, or on the target itself if
    there are none. Every edit weighs the same in training, however long it is.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class = transformers.AutoModelForCausalLM

    def __init__(self, model: ModelOrName, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        width = self.model.get_input_embeddings().embedding_dim
        self.edit = torch.nn.Linear(width, width)
        for parameter in self.edit.parameters():  # so that training starts from the unedited model
            torch.nn.init.zeros_(parameter)

    def token_losses(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the loss of each scored token, and the row that it is in."""
        ids, mask = _move_padding_right(batch["editor_attention_mask"], batch["editor_input_ids"])
        hidden = self.model.base_model(input_ids=ids, attention_mask=mask).last_hidden_state
        summary = (hidden * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)

        ids, mask = batch["target_input_ids"], batch["target_attention_mask"]
        labels = ids.masked_fill(mask == 0, IGNORE)
        if (output := batch.get("labels")) is not None:
            labels = torch.cat([torch.full_like(ids, IGNORE), output], dim=1)
            ids = torch.cat([ids, output.clamp(min=0)], dim=1)
            mask = torch.cat([mask, output != IGNORE], dim=1)
        ids, labels, mask = _move_padding_right(mask, ids, labels)
        embeddings = self.model.get_input_embeddings()(ids) + self.edit(summary)[:, None]
        logits = self.model(inputs_embeds=embeddings, attention_mask=mask).logits[:, :-1]
        scored = labels[:, 1:] != IGNORE
        losses = torch.nn.functional.cross_entropy(logits[scored].float(), labels[:, 1:][scored], reduction="none")
        return losses, scored.nonzero()[:, 0]

    def loss(self, batch: Batch) -> torch.Tensor:
        """Return the mean over the edits of each one's mean loss per token."""
        losses, rows = self.token_losses(batch)
        return (losses / rows.bincount(minlength=1)[rows]).sum() / len(batch["target_input_ids"])

    def count_items(self, batch: Batch) -> torch.Tensor:
        return DataModule.real_rows(batch).sum()

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.source_names if self.data else ())}

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        losses, rows = self.token_losses(batch)
        real = DataModule.real_rows(batch)[rows]
        metrics["loss"].update(losses[real], batch["source_id"][rows[real]] if "source_id" in batch else None)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        losses, rows = self.token_losses(batch)
        by_row = losses.split(rows.bincount(minlength=len(batch["target_input_ids"])).tolist())
        return [{"log_likelihood": -row.sum().item(), "tokens": len(row)} for row in by_row]


def _move_padding_right(mask: torch.Tensor, *columns: torch.Tensor) -> list[torch.Tensor]:
    """Return the columns and then the mask, with all padding on the right, where it shifts no token's position."""
    width = max(int(mask.sum(dim=1).max()), 1)
    order = mask.argsort(dim=1, descending=True, stable=True)[:, :width]
    return [column.gather(1, order) for column in (*columns, mask)]

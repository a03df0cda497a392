"""The least model that reads both streams of an editing batch."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torchmetrics import Metric

from litfeed.datamodules import DataModule
from litfeed.examples import IGNORE
from litfeed.models.base import Batch, Model
from litfeed.models.metrics import TokenLoss


class Editor(Model):
    """A causal LM sums the editor text up in a vector, which is added to its embeddings as it reads the target.

    It is scored on `labels`, which follow the target, or on the target itself where there are none.
    """

    auto_class = transformers.AutoModelForCausalLM

    def __init__(self, model: Any, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        width = self.model.get_input_embeddings().embedding_dim
        self.edit = torch.nn.Linear(width, width)
        for parameter in self.edit.parameters():  # so that training starts from the unedited model
            torch.nn.init.zeros_(parameter)

    def token_losses(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss of each scored token, and its row."""
        ids, mask = _padded_right(batch["editor_attention_mask"], batch["editor_input_ids"])
        hidden = self.model.base_model(input_ids=ids, attention_mask=mask).last_hidden_state
        summary = (hidden * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True).clamp(min=1)

        ids, mask = batch["target_input_ids"], batch["target_attention_mask"]
        labels = ids.masked_fill(mask == 0, IGNORE)
        if (output := batch.get("labels")) is not None:
            labels = torch.cat([torch.full_like(ids, IGNORE), output], dim=1)
            ids, mask = torch.cat([ids, output.clamp(min=0)], dim=1), torch.cat([mask, output != IGNORE], dim=1)
        ids, labels, mask = _padded_right(mask, ids, labels)
        embeddings = self.model.get_input_embeddings()(ids) + self.edit(summary)[:, None]
        logits = self.model(inputs_embeds=embeddings, attention_mask=mask).logits[:, :-1]
        scored = labels[:, 1:] != IGNORE
        losses = torch.nn.functional.cross_entropy(logits[scored].float(), labels[:, 1:][scored], reduction="none")
        return losses, scored.nonzero()[:, 0]

    def loss(self, batch: Batch) -> torch.Tensor:
        losses, _ = self.token_losses(batch)
        return losses.sum() / max(len(losses), 1)

    def make_metrics(self) -> Mapping[str, Metric]:
        return {"loss": TokenLoss(self.data.catalog.names if self.data else ())}

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        losses, rows = self.token_losses(batch)
        real = DataModule.real_rows(batch)[rows]
        metrics["loss"].update(losses[real], batch["source_id"][rows[real]] if "source_id" in batch else None)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        losses, rows = self.token_losses(batch)
        by_row = losses.split(rows.bincount(minlength=len(batch["target_input_ids"])).tolist())
        return [{"log_likelihood": -row.sum().item(), "tokens": len(row)} for row in by_row]


def _padded_right(mask: torch.Tensor, *columns: torch.Tensor) -> list[torch.Tensor]:
    """The columns, then the mask, with all padding moved to the right, so that no position depends on it."""
    order = mask.argsort(dim=1, descending=True, stable=True)[:, : max(int(mask.sum(dim=1).max()), 1)]
    return [column.gather(1, order) for column in (*columns, mask)]

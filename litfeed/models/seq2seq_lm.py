"""An encoder-decoder model."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torchmetrics import Metric

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.examples import IGNORE
from litfeed.models.base import Batch, Model
from litfeed.models.metrics import TokenLoss
from litfeed.models.rouge import Rouge


class Seq2SeqLM(Model):
    """Reports token-weighted loss, perplexity and ROUGE, and predicts by generating.

    Args:
        max_new_tokens: The most tokens that a prediction has.
        rouge: Whether evaluation generates, which takes far longer than the loss alone.
    """

    auto_class = transformers.AutoModelForSeq2SeqLM

    def __init__(self, model: Any, *, max_new_tokens: int = 128, rouge: bool = True, **kwargs: Any) -> None:
        if layers := (kwargs.get("config") or {}).get("num_hidden_layers"):  # which alone changes only the encoder
            kwargs["config"] = {"num_decoder_layers": layers, "decoder_layers": layers} | kwargs["config"]
        super().__init__(model, **kwargs)
        self.max_new_tokens, self.rouge = max_new_tokens, rouge

    def make_metrics(self) -> Mapping[str, Metric]:
        metrics: dict[str, Metric] = {"loss": TokenLoss(self.data.catalog.names if self.data else ())}
        return metrics | {"rouge": Rouge()} if self.rouge else metrics

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        labels, real = self.labels_of(batch), DataModule.real_rows(batch)
        scored = (labels != IGNORE) & real[:, None]
        losses = torch.nn.functional.cross_entropy(
            self(**batch).logits[scored].float(), labels[scored], reduction="none"
        )
        metrics["loss"].update(losses, batch["source_id"][scored.nonzero()[:, 0]] if "source_id" in batch else None)
        if self.rouge:
            made = self._generate(batch)[real]  # a filler is run too: a sharded model needs every rank
            metrics["rouge"].update(self._decode(made), self._decode([row[row != IGNORE] for row in labels[real]]))

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        return [{"prediction": text} for text in self._decode(self._generate(batch))]

    def _generate(self, batch: Batch) -> torch.Tensor:
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
        return self.model.generate(**inputs, max_new_tokens=self.max_new_tokens)

    def _decode(self, rows: Any) -> list[str]:
        if self.data is None:
            raise DataError("Generating text needs the tokenizer of a litfeed DataModule. Pass one as datamodule=.")
        return [self.data.engine.tokenizer.decode(row, skip_special_tokens=True) for row in rows]

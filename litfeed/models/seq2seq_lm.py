"""An encoder-decoder model."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
import transformers
from torchmetrics import Metric

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.kinds import IGNORE
from litfeed.models.base import Batch, Model, ModelOrName
from litfeed.models.metrics import TokenLoss
from litfeed.models.rouge import Rouge


class Seq2SeqLM(Model):
    """An encoder-decoder model such as T5 or BART, for `Seq2SeqDataModule`.

    It logs the mean loss per token, the perplexity and ROUGE, and predicts by generating.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        max_new_tokens: The most tokens to generate for one prediction.
        rouge: Generate during evaluation, to log ROUGE. That takes far longer than the loss alone.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class = transformers.AutoModelForSeq2SeqLM

    def __init__(self, model: ModelOrName, *, max_new_tokens: int = 128, rouge: bool = True, **kwargs: Any) -> None:
        layers = (kwargs.get("config") or {}).get("num_hidden_layers")
        if layers:  # by itself that setting would change only the encoder
            kwargs["config"] = {"num_decoder_layers": layers, "decoder_layers": layers} | kwargs["config"]
        super().__init__(model, **kwargs)
        self.max_new_tokens = max_new_tokens
        self.rouge = rouge

    def make_metrics(self) -> Mapping[str, Metric]:
        metrics: dict[str, Metric] = {"loss": TokenLoss(self.data.source_names if self.data else ())}
        if self.rouge:
            metrics["rouge"] = Rouge()
        return metrics

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        labels = self.require_labels(batch)
        real = DataModule.real_rows(batch)
        scored = (labels != IGNORE) & real[:, None]
        losses = torch.nn.functional.cross_entropy(
            self(**batch).logits[scored].float(), labels[scored], reduction="none"
        )
        metrics["loss"].update(losses, batch["source_id"][scored.nonzero()[:, 0]] if "source_id" in batch else None)
        if self.rouge:
            generated = self._generate(batch)[real]  # fillers are run too, since a sharded model needs every rank
            references = [row[row != IGNORE] for row in labels[real]]
            metrics["rouge"].update(self._decode(generated), self._decode(references))

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        return [{"prediction": text} for text in self._decode(self._generate(batch))]

    def _generate(self, batch: Batch) -> torch.Tensor:
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
        return self.model.generate(**inputs, max_new_tokens=self.max_new_tokens)

    def _decode(self, rows: Iterable[torch.Tensor]) -> list[str]:
        if self.data is None:
            raise DataError("Generating text needs the tokenizer of a litfeed DataModule. Pass one as datamodule=.")
        return [self.data.engine.tokenizer.decode(row, skip_special_tokens=True) for row in rows]

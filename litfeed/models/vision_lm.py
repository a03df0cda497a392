"""A language model that also reads images."""

from typing import Any

import torch
import transformers
from torch.nn.functional import cross_entropy

from litfeed.examples import IGNORE
from litfeed.models.base import Batch
from litfeed.models.causal_lm import CausalLM


class VisionLM(CausalLM):
    """Reports token-weighted loss and perplexity, and predicts by generating.

    Args:
        config: Changes to the configuration. One that only its parts know, as `num_hidden_layers`, goes to each.
    """

    auto_class = transformers.AutoModelForImageTextToText

    def __init__(self, model: Any, *, config: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if config and not isinstance(model, torch.nn.Module):
            whole = transformers.AutoConfig.from_pretrained(model)
            loose = {name: value for name, value in config.items() if not hasattr(whole, name)}
            config = {name: value for name, value in config.items() if name not in loose}
            for part in whole.sub_configs:
                known = {name: value for name, value in loose.items() if hasattr(getattr(whole, part), name)}
                config |= {part: known | config.get(part, {})} if known else {}
        super().__init__(model, config=config, **kwargs)

    def loss(self, batch: Batch) -> torch.Tensor:
        """Worked out here, since some vision models take no notice of `num_items_in_batch`."""
        labels = batch["labels"][:, 1:]
        scored = labels != IGNORE
        logits = self(**self.inputs(batch, "labels", "num_items_in_batch")).logits[:, :-1][scored]
        loss = cross_entropy(logits.float(), labels[scored], reduction="sum")
        if "pixel_values" not in batch:  # DDP waits for a gradient of every parameter, the image encoder's too
            loss = loss + 0 * sum(weight.sum() for weight in self.parameters() if weight.requires_grad)
        return loss / batch.get("num_items_in_batch", max(len(logits), 1))

    def generation_inputs(self, batch: Batch) -> Batch:
        return self.inputs(batch)

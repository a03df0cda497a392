"""A language model that also reads images."""

from typing import Any

import torch
import transformers

from litfeed.models.base import Batch, ModelOrName
from litfeed.models.causal_lm import CausalLM


class VisionLM(CausalLM):
    """A vision-language model, for `VisionChatDataModule`.

    It logs the mean loss per token and the perplexity, and predicts by generating.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        config: Changes to the model's configuration. A setting that only its sub-models have, such as
            `num_hidden_layers`, is applied to each of them.
        max_new_tokens: The most tokens to generate for one prediction.
        pretrained: Load the trained weights. If false, the weights are random.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class = transformers.AutoModelForImageTextToText

    def __init__(self, model: ModelOrName, *, config: dict[str, Any] | None = None, **kwargs: Any) -> None:
        if config and not isinstance(model, torch.nn.Module):
            config = _apply_to_sub_configs(config, transformers.AutoConfig.from_pretrained(model))
        super().__init__(model, config=config, **kwargs)

    def loss(self, batch: Batch) -> torch.Tensor:
        loss = super().loss(batch)
        if "pixel_values" not in batch:  # DDP waits for a gradient of every parameter, the image encoder's too
            loss = loss + 0 * sum(weight.sum() for weight in self.parameters() if weight.requires_grad)
        return loss

    def generation_inputs(self, batch: Batch) -> Batch:
        return self.model_inputs(batch)


def _apply_to_sub_configs(changes: dict[str, Any], config: Any) -> dict[str, Any]:
    """Move each change that the top-level config has no setting for into the sub-configs that have one."""
    top_level = {name: value for name, value in changes.items() if hasattr(config, name)}
    others = {name: value for name, value in changes.items() if name not in top_level}
    for part in config.sub_configs:
        for_part = {name: value for name, value in others.items() if hasattr(getattr(config, part), name)}
        if for_part:
            top_level[part] = for_part | top_level.get(part, {})
    return top_level

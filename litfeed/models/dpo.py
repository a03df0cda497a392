"""Direct preference optimisation."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch.nn.functional import cross_entropy, logsigmoid
from torchmetrics import MeanMetric, Metric

from litfeed.kinds import IGNORE
from litfeed.models.base import Batch, Model, ModelOrName


def answer_log_probs(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the summed log-probability of the labels of each row, or of each segment of a packed batch."""
    labels = batch["labels"][:, 1:]
    scored = labels != IGNORE
    log_probs = -cross_entropy(logits[:, :-1][scored].float(), labels[scored], reduction="none")
    if "seq_idx" in batch:
        example_ids = batch["seq_idx"][:, 1:][scored].long()
        count = len(batch["cu_seq_lens_q"]) - 1
    else:
        example_ids = scored.nonzero()[:, 0]
        count = len(labels)
    return log_probs.new_zeros(count).index_add(0, example_ids, log_probs)


class DPO(Model):
    """Direct preference optimisation, for `PreferenceDataModule`. The reference is a frozen copy of the model.

    Training widens the margin between the rewards of the chosen and the rejected answer. An unpaired answer is compared
    with a reward of zero, as in a binary classifier: a good one is pushed above it and a bad one below.

    It logs the loss, the share of positive margins and the mean margin, and predicts the rewards.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        beta: Scales the reward, which is the log-ratio of an answer's probability under the model and the reference.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    auto_class = transformers.AutoModelForCausalLM

    def __init__(self, model: ModelOrName, *, beta: float = 0.1, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.beta = beta
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):  # its noise would drown the small log-ratios
                module.p = 0.0
        self.reference = copy.deepcopy(self.model).requires_grad_(False)

    def rewards(self, batch: Batch) -> torch.Tensor:
        """Return the reward of each row, or of each segment of a packed batch."""
        inputs = self.model_inputs(batch, "labels", "label", "preference") | {"use_cache": False}
        with torch.no_grad():
            reference_log_probs = answer_log_probs(self.reference.eval()(**inputs).logits, batch)
        return self.beta * (answer_log_probs(self(**inputs).logits, batch) - reference_log_probs)

    def margins(self, batch: Batch) -> torch.Tensor:
        """Return the reward margin of each pair or unpaired row, leaving out fillers and padding."""
        rewards = self.rewards(batch)
        real = batch["row_id"] >= 0 if "row_id" in batch else torch.ones_like(rewards, dtype=torch.bool)
        if "label" in batch:  # unpaired
            if "seq_idx" in batch:  # a segment with no labels is padding
                answered = batch["seq_idx"][batch["labels"] != IGNORE]
                real = real & (answered.bincount(minlength=len(real)) > 0)
            return torch.where(batch["label"], rewards, -rewards)[real]
        if "preference" in batch:  # packed pairs
            return rewards[real & (batch["preference"] > 0)] - rewards[real & (batch["preference"] < 0)]
        chosen, rejected = rewards[real].view(2, int(real.sum()) // 2)
        return chosen - rejected

    def loss(self, batch: Batch) -> torch.Tensor:
        margins = self.margins(batch)
        return -logsigmoid(margins).sum() / max(len(margins), 1)

    def count_items(self, batch: Batch) -> torch.Tensor:
        answers = (batch["labels"] != IGNORE).any(dim=1).sum()
        if "seq_idx" in batch:  # a segment with no labels is padding
            answers = (batch["seq_idx"][batch["labels"] != IGNORE].bincount() > 0).sum()
        return answers if "label" in batch else answers // 2

    def make_metrics(self) -> Mapping[str, Metric]:
        return {name: MeanMetric() for name in ("loss", "reward_accuracy", "reward_margin")}

    def update_metrics(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        margins = self.margins(batch)
        metrics["loss"].update(-logsigmoid(margins))
        metrics["reward_accuracy"].update((margins > 0).float())
        metrics["reward_margin"].update(margins)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        rewards = self.rewards(batch)
        if "label" in batch:
            return [{"reward": reward} for reward in rewards.tolist()]
        pairs = rewards.view(2, -1).T.tolist()
        return [{"chosen_reward": chosen, "rejected_reward": rejected} for chosen, rejected in pairs]

    def predict_step(self, batch: Batch, batch_idx: int) -> list[dict[str, Any]]:
        if "label" not in batch and "row_id" in batch:  # a pair gives one prediction
            batch = batch | {name: batch[name].chunk(2)[0] for name in ("row_id", "source_id")}
        return super().predict_step(batch, batch_idx)

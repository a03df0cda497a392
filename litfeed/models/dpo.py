"""Direct preference optimisation."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch.nn.functional import cross_entropy, logsigmoid
from torchmetrics import MeanMetric, Metric

from litfeed.examples import IGNORE
from litfeed.models.base import Batch, Model


def answer_log_probs(logits: torch.Tensor, batch: Batch) -> torch.Tensor:
    """The summed log-probability of the labels of each row, or of each segment of a packed batch."""
    labels = batch["labels"][:, 1:]
    scored = labels != IGNORE
    log_probs = -cross_entropy(logits[:, :-1][scored].float(), labels[scored], reduction="none")
    if "seq_idx" in batch:
        owners, count = batch["seq_idx"][:, 1:][scored].long(), len(batch["cu_seq_lens_q"]) - 1
    else:
        owners, count = scored.nonzero()[:, 0], len(labels)
    return log_probs.new_zeros(count).index_add(0, owners, log_probs)


class DPO(Model):
    """Widens the margin of the chosen answer's reward over the rejected one's, against a frozen copy of the model.

    An unpaired answer is compared with a reward of zero, as a binary classifier: a good one is pushed above it and a
    bad one below. Reports the loss, the share of positive margins and the mean margin, and predicts the rewards.

    Args:
        beta: A reward is this times the log-ratio of the model's probability to the copy's.
    """

    auto_class = transformers.AutoModelForCausalLM

    def __init__(self, model: Any, *, beta: float = 0.1, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self.beta = beta
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):  # its noise would drown the small log-ratios
                module.p = 0.0
        self.reference = copy.deepcopy(self.model).requires_grad_(False)

    def rewards(self, batch: Batch) -> torch.Tensor:
        """Of each row or segment."""
        inputs = self.inputs(batch, "labels", "label", "preference") | {"use_cache": False}
        with torch.no_grad():
            before = answer_log_probs(self.reference.eval()(**inputs).logits, batch)
        return self.beta * (answer_log_probs(self(**inputs).logits, batch) - before)

    def margins(self, batch: Batch) -> torch.Tensor:
        """Of each pair or unpaired row, fillers and padding apart."""
        rewards = self.rewards(batch)
        real = batch["row_id"] >= 0 if "row_id" in batch else torch.ones_like(rewards, dtype=torch.bool)
        if "label" in batch:
            if "seq_idx" in batch:
                answered = batch["seq_idx"][batch["labels"] != IGNORE]
                real = real & (answered.bincount(minlength=len(real)) > 0)
            return torch.where(batch["label"], rewards, -rewards)[real]
        if "preference" in batch:
            return rewards[real & (batch["preference"] > 0)] - rewards[real & (batch["preference"] < 0)]
        chosen, rejected = rewards[real].view(2, int(real.sum()) // 2)
        return chosen - rejected

    def loss(self, batch: Batch) -> torch.Tensor:
        margins = self.margins(batch)
        return -logsigmoid(margins).sum() / max(len(margins), 1)

    def make_metrics(self) -> Mapping[str, Metric]:
        return {name: MeanMetric() for name in ("loss", "reward_accuracy", "reward_margin")}

    def measure(self, batch: Batch, metrics: Mapping[str, Metric]) -> None:
        margins = self.margins(batch)
        metrics["loss"].update(-logsigmoid(margins))
        metrics["reward_accuracy"].update((margins > 0).float())
        metrics["reward_margin"].update(margins)

    def predict_rows(self, batch: Batch) -> list[dict[str, Any]]:
        rewards = self.rewards(batch)
        if "label" in batch:
            return [{"reward": reward} for reward in rewards.tolist()]
        return [{"chosen_reward": ours, "rejected_reward": theirs} for ours, theirs in rewards.view(2, -1).T.tolist()]

    def predict_step(self, batch: Batch, batch_idx: int) -> list[dict[str, Any]]:
        if "label" not in batch and "row_id" in batch:  # a pair gives one prediction
            batch = batch | {name: batch[name].chunk(2)[0] for name in ("row_id", "source_id")}
        return super().predict_step(batch, batch_idx)

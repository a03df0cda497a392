"""How a language model treats later tokens, padding, `labels` and `num_items_in_batch`, found on a few short rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from litfeed.errors import DataError
from litfeed.kinds import IGNORE
from litfeed.probing import (
    Probe,
    difference,
    is_transformers_model,
    ordinary_tokens,
    per_token,
    sample,
)

_ROWS, _WIDTH, _HALF = 4, 16, 7

NumItems = Literal["used", "ignored", "rejected"]


@dataclass(frozen=True)
class Behaviour:
    """What `observe` found.

    Args:
        sees_later_tokens: Whether a token's logits depend on the tokens after it.
        changed_by_padding: The sides on which padding changes the logits of real tokens.
        has_next_token_loss: Whether `.loss` is the mean next-token loss of unshifted labels, plus any auxiliary terms.
        num_items: What the model does with `num_items_in_batch`.
    """

    sees_later_tokens: bool
    changed_by_padding: tuple[str, ...]
    has_next_token_loss: bool
    num_items: NumItems

    @property
    def is_faultless(self) -> bool:
        return self.has_next_token_loss and not self.sees_later_tokens and not self.changed_by_padding

    def refusal(self, name: str, inputs: Mapping[str, Any]) -> DataError | None:
        """Return the error to raise if the model's logits for these inputs are unfit for a next-token loss."""
        mask = inputs.get("attention_mask")
        if self.sees_later_tokens:
            return DataError(
                f"{name} lets each token see the ones after it, so it would learn to copy and not to predict them. "
                "If it is an encoder such as BERT, load it with is_decoder=True (XLM: causal=True), or train it with "
                "TextDataModule and a MaskedLMCollator. Otherwise use a causal model.",
                "not_causal",
            )
        if mask is None:
            return None
        for side in self.changed_by_padding:
            if side == "left" and "position_ids" in inputs:  # these are how a module makes left padding right
                continue
            if not mask[:, 0 if side == "left" else -1].all():
                remedy = 'PaddingCollator(side="right")' if "right" not in self.changed_by_padding else "batch_size=1"
                return DataError(
                    f"{name} gives other logits for an example when it is padded on the {side}. Use {remedy}.",
                    "changed_by_padding",
                )
        return None


def next_token_logits(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the logits that predict `labels[:, 1:]`. Prompt tuning puts positions of its own before them."""
    return logits[:, -labels.shape[1] : -1]


def observe(model: nn.Module, input_ids: Tensor) -> Behaviour | None:
    """Run a language model on made-up rows, and leave it as it was. Return None if it gives no logits for them.

    Args:
        model: A model that takes `input_ids` and `attention_mask`, and returns `.logits`.
        input_ids: Any real batch, for its device and as a source of valid ids.
    """
    rows = _Rows(Probe(model, input_ids.device), ordinary_tokens(model, input_ids))
    try:
        logits = rows.run(rows.ids(0)).logits
    except Exception:  # it needs other inputs, or the real call will fail in the same way
        return None
    if per_token(logits, _ROWS, _WIDTH) is None or logits.shape[-1] <= rows.pool.max():
        return None
    sides = tuple(side for side in ("right", "left") if rows.changed_by_padding(side))
    return Behaviour(rows.sees_later_tokens(), sides, *rows.loss_behaviour(logits))


@dataclass
class _Rows:
    """The experiments of `observe`."""

    probe: Probe
    pool: Tensor

    def ids(self, seed: int) -> Tensor:
        return sample(self.pool, (_ROWS, _WIDTH), seed)

    def run(self, ids: Tensor, mask: Tensor | None = None, **others: Any) -> Any:
        if is_transformers_model(self.probe.model):
            others["use_cache"] = False
        return self.probe(input_ids=ids, attention_mask=torch.ones_like(ids) if mask is None else mask, **others)

    def logits(self, ids: Tensor, mask: Tensor | None = None) -> Any:
        return per_token(self.run(ids, mask).logits, *ids.shape)

    def sees_later_tokens(self) -> bool:
        changes: dict[int, Tensor] = {}

        def change(seed: int) -> Tensor:
            """Replace the ends of the first two rows. The other rows show what rounding alone does."""
            if seed not in changes:
                ids, others = self.ids(2 * seed), self.ids(2 * seed)
                others[:2, _HALF:] = self.ids(2 * seed + 1)[:2, _HALF:]
                changes[seed] = difference(self.logits(ids), self.logits(others))
            return changes[seed]

        return self.probe.always_differs(lambda seed: change(seed)[:2, :_HALF], noise=lambda seed: change(seed)[2:])

    def changed_by_padding(self, side: str) -> bool:
        real = slice(None, _HALF) if side == "right" else slice(-_HALF, None)

        def change(seed: int) -> Tensor:
            ids = self.ids(seed)
            mask = torch.zeros_like(ids)
            mask[:, real] = mask[-1] = 1
            return difference(self.logits(ids[:, real].contiguous()), self.logits(ids, mask)[:, real])[:-1]

        try:
            return self.probe.always_far_apart(change)
        except Exception:  # a model that cannot take such a batch says so itself
            return False

    def loss_behaviour(self, logits: Tensor) -> tuple[bool, NumItems]:
        """Change one label a row and watch the loss. Auxiliary terms cancel, since the inputs stay the same."""
        ids = self.ids(0)
        scores = next_token_logits(logits, ids)[..., self.pool].float()
        likeliest = self.pool[scores.argmax(dim=-1)]
        least_likely = self.pool[scores.masked_fill(scores < -1e9, torch.inf).argmin(dim=-1)]
        easy = torch.full_like(ids, IGNORE)
        easy[:, 1], easy[:, -1] = likeliest[:, 0], likeliest[:, -1]
        hard, with_first_label = easy.clone(), easy.clone()
        hard[:, 1] = with_first_label[:, 0] = least_likely[:, 0]

        def expected(labels: Tensor) -> float:
            predictions = next_token_logits(logits, ids).flatten(0, 1).float()
            return float(cross_entropy(predictions, labels[:, 1:].flatten()))

        def own(labels: Tensor, **others: Any) -> float:
            return float(self.run(ids, labels=labels.clone(), **others).loss)

        try:
            own_easy, own_hard, own_with_first = own(easy), own(hard), own(with_first_label)
        except Exception:  # it takes no labels, or returns no loss
            return False, "rejected"
        gap = expected(hard) - expected(easy)
        rounding = expected(hard) * (2**-7 if self.probe.is_coarse else 1e-5)
        is_right = abs(own_hard - own_easy - gap) <= gap / 2 + rounding  # which leaves room for label smoothing
        # Nothing predicts a row's first token, unless prompt tuning has put positions before it.
        if logits.shape[1] == _WIDTH and abs(own_with_first - own_easy) > gap / 8 + 1e-5 * expected(hard):
            is_right = False
        try:
            quartered = own(hard, num_items_in_batch=4.0 * (hard != IGNORE).sum())
        except Exception:
            return is_right, "rejected"
        return is_right, "used" if own_hard - quartered > expected(hard) / 4 else "ignored"

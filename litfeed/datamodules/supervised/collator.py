"""Padding that leaves a classifier's result as it is for the row alone."""

from typing import TYPE_CHECKING, Any, Literal, Self

from litfeed.collators import CollatorContext, PaddingCollator
from litfeed.examples import Examples

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Side = Literal["left", "right"]


class ClassificationCollator(PaddingCollator):
    """Unless `side` is given, pads where `padding_side` says."""

    _adds_positions = False

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        collator.side = self.side or padding_side(context.tokenizer)
        # A decoder such as GPT-2 would count the padding among its positions.
        collator._adds_positions = collator.side == "left" and _side_away_from_cls(context.tokenizer) is None
        return collator

    def collate(self, examples: Examples) -> Any:
        batch = super().collate(examples)
        if self._adds_positions and "attention_mask" in batch:
            batch.setdefault("position_ids", (batch["attention_mask"].cumsum(dim=1) - 1).clamp(min=0))
        return batch


def padding_side(tokenizer: "PreTrainedTokenizerBase") -> Side:
    """Return the tokenizer's side, unless padding there would take the place of its classification token."""
    return _side_away_from_cls(tokenizer) or ("left" if tokenizer.padding_side == "left" else "right")


def _side_away_from_cls(tokenizer: "PreTrainedTokenizerBase") -> Side | None:
    """BERT classifies from a row's first position and XLNet from its last, whatever the attention mask says."""
    cls = tokenizer.cls_token_id
    if cls is None:
        return None
    # XLM's tokenizer calls its closing separator `cls_token` too, and its model reads the first position.
    return "left" if tokenizer("a")["input_ids"][-1] == cls != tokenizer.sep_token_id else "right"

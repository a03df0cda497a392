"""One example a row."""

from typing import Any, Literal, Self

import numpy as np
import torch

from litfeed.collators.base import Collator, CollatorContext, padded, tensor
from litfeed.errors import DataError, check_choice, check_count
from litfeed.examples import Examples
from litfeed.kinds import IGNORE, LISTED_KINDS, PerToken, Tokens
from litfeed.ragged import Array, Ragged


class PaddingCollator(Collator):
    """Puts each example in a row of its own, and pads each stream to the batch's longest.

    Padding is masked by position and never by token id, so an EOS that also pads is still trained.

    Args:
        side: Where the padding goes. By default on the right, except that classification goes by the tokenizer.
        multiple_of: Round the width up to a multiple of this.
        length: Pad to this fixed width.
        as_tuple: Give `(input_ids, attention_mask)` alone, at a fixed width: `length`, or else `max_length`.
        pad_token_id: By default the tokenizer's pad token, or else its EOS.
    """

    keeps_labels = True
    as_tuple = False

    def __init__(
        self,
        *,
        side: Literal["left", "right"] | None = None,
        multiple_of: int | None = None,
        length: int | None = None,
        as_tuple: bool = False,
        pad_token_id: int | None = None,
    ) -> None:
        check_choice("side", side, None, "left", "right")
        check_count("multiple_of", multiple_of)
        check_count("length", length)
        self.side, self.multiple_of, self.length, self.pad_token_id = side, multiple_of, length, pad_token_id
        if as_tuple:
            self.as_tuple, self.keeps_labels = True, False

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        if self.as_tuple:
            collator.length = self.length or context.width
        return collator

    def collate(self, examples: Examples) -> Any:
        batch: dict[str, Any] = {}
        slots: dict[str, Array] = {}
        kinds = {name: examples.kind(name) for name in examples.columns}
        for name, kind in kinds.items():
            if isinstance(kind, Tokens):
                stream = examples.ragged(name)
                slots[name] = self.slots(stream)
                batch[name] = padded(stream.values, slots[name], self.pad_value(kind))
                if mask_name := kind.mask_name(name):
                    is_full = len(stream.values) == slots[name].size  # filling is quicker than converting
                    mask = np.ones(slots[name].shape, np.int64) if is_full else slots[name].astype(np.int64)
                    batch[mask_name] = torch.from_numpy(mask)
        for name, kind in kinds.items():
            if isinstance(kind, PerToken):
                batch[name] = padded(examples.ragged(name).values, slots[kind.of], kind.pad)
            elif not isinstance(kind, Tokens):
                batch[name] = collate_per_example(examples, name)
        if self.side == "left" and examples.has_token_labels():
            # After padding, a row's first token would be predicted from a pad.
            batch["labels"][np.arange(len(examples)), slots["input_ids"].argmax(axis=1)] = IGNORE
        if self.as_tuple and "input_ids" not in batch:
            raise DataError(f"as_tuple needs input_ids, but the batch has {', '.join(batch)}. Leave it out.")
        return (batch["input_ids"], batch["attention_mask"]) if self.as_tuple else batch

    def widths(self, batches: Ragged) -> Array:
        return np.array([self.width(longest) for longest in batches.reduce(np.maximum).tolist()], np.int64)

    def slots(self, stream: Ragged) -> Array:
        """Return `[rows, width]`, true where a token of the stream goes and false where padding does."""
        lengths = stream.lengths
        width = self.width(max(lengths.tolist()))
        if len(stream.values) == len(lengths) * width:  # text windows, as a rule
            return np.ones((len(lengths), width), bool)
        positions = np.arange(width, dtype=np.int32)
        return (positions[::-1] if self.side == "left" else positions) < lengths.astype(np.int32)[:, None]

    def width(self, longest: int) -> int:
        if self.length is not None and longest > self.length:
            raise DataError(
                f"The collator pads to length={self.length}, but an example has {longest} tokens. "
                "Raise it, or set max_length."
            )
        width = self.length or longest
        return width + -width % (self.multiple_of or 1)


def collate_per_example(examples: Examples, name: str) -> torch.Tensor | list[Any]:
    """Return a column that has nothing to do with tokens: a list, or a tensor with a row an example."""
    column, kind = examples.columns[name], examples.kind(name)
    if not isinstance(column, Ragged):
        return tensor(column)
    if isinstance(kind, LISTED_KINDS):
        return examples.values(name)
    lengths = column.lengths
    return padded(column.values, np.arange(lengths.max()) < lengths[:, None], getattr(kind, "pad", 0))

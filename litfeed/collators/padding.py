"""One example a row."""

from typing import Any, Literal, Self

import numpy as np
import torch

from litfeed.collators.base import Collator, CollatorContext, spread, tensor
from litfeed.errors import DataError, check_choice, check_count
from litfeed.examples import IGNORE, Examples
from litfeed.ragged import Array, Ragged


class PaddingCollator(Collator):
    """Pads each column, masking by position and never by token id, so an EOS that also pads is still trained.

    Args:
        side: Where the padding goes.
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
        side: Literal["left", "right"] = "right",
        multiple_of: int | None = None,
        length: int | None = None,
        as_tuple: bool = False,
        pad_token_id: int | None = None,
    ) -> None:
        check_choice("side", side, "left", "right")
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
        batch = {}
        slots: dict[int, Array] = {}  # per-token columns share their offsets, and so their slots
        for name, column in examples.columns.items():
            if isinstance(column, Ragged) and name.endswith("input_ids"):
                found = slots[id(column.offsets)] = self.slots(name, column)
                batch[name] = spread(column, found, self.fill_value(name))
                batch[name.removesuffix("input_ids") + "attention_mask"] = torch.from_numpy(found.astype(np.int64))
        for name, column in examples.columns.items():
            if not isinstance(column, Ragged):
                batch[name] = tensor(column)
            elif not name.endswith("input_ids"):
                shared = slots.get(id(column.offsets))
                found = self.slots(name, column) if shared is None else shared
                batch[name] = spread(column, found, self.fill_value(name))
        if self.side == "left" and "labels" in examples.per_token():
            # After padding, a row's first token would be predicted from a pad.
            first = batch["attention_mask"].argmax(dim=1, keepdim=True)
            batch["labels"].scatter_(1, first, IGNORE)
        if self.as_tuple and "input_ids" not in batch:
            raise DataError(f"as_tuple needs input_ids, but the batch has {', '.join(batch)}. Leave it out.")
        return (batch["input_ids"], batch["attention_mask"]) if self.as_tuple else batch

    def widths(self, batches: Ragged) -> Array:
        return np.array([self.width(longest) for longest in batches.reduce(np.maximum).tolist()], np.int64)

    def slots(self, name: str, column: Ragged) -> Array:
        """Where in the padded column its values go. A column that is not made of tokens is only made rectangular."""
        longest = int((lengths := column.lengths).max())
        if not name.endswith(("input_ids", "labels")) or column.values.dtype.kind == "f":
            return np.arange(longest) < lengths[:, None]
        if len(column.values) == len(lengths) * (width := self.width(longest)):  # text windows, as a rule
            return np.ones((len(lengths), width), bool)
        return (
            np.arange(width, dtype=np.int32)[:: 1 if self.side == "right" else -1] < lengths.astype(np.int32)[:, None]
        )

    def width(self, longest: int) -> int:
        if self.length is not None and longest > self.length:
            raise DataError(
                f"The collator pads to length={self.length}, but an example has {longest} tokens. "
                "Raise it, or set max_length."
            )
        width = self.length or longest
        return width + -width % (self.multiple_of or 1)

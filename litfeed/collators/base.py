"""What all collators share."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from litfeed.errors import DataError
from litfeed.examples import IGNORE, Example, Examples
from litfeed.ragged import Array, Ragged

SEED = "_seed"


@dataclass(frozen=True)
class CollatorContext:
    """What a collator learns from its DataModule."""

    tokenizer: Any
    pad_id: int
    max_length: int | None
    sampler: Any
    width: int | None = None
    """A width that holds every example, for batches of one shape."""


class Collator:
    """A new collator defines `collate`. Called directly, it takes a list of dicts."""

    packs = False
    """Whether it lays examples end to end, as a packing sampler's budget assumes."""
    keeps_labels = False
    """Whether the batch is a dict with exactly its examples' labels, so that the plan tells `num_items_in_batch`."""
    seeded = False
    """Whether it draws at random. Each example then has a `SEED` that the epoch and the example alone decide."""
    cuts = False
    """Whether it leaves tokens out, which setup then counts."""
    causal_only = False
    """Whether it serves only tasks that predict the next token."""
    height: int | None = None
    """The rows in every batch, if it fills short ones."""
    pad_token_id: int | None = None

    def __call__(self, examples: Examples | Sequence[Example]) -> Any:
        return self.collate(examples if isinstance(examples, Examples) else Examples.from_dicts(examples))

    def collate(self, examples: Examples) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define collate(examples).")

    def default_sampler(self) -> Any:
        """The sampler to use when the user names none, if it needs a certain kind."""
        return None

    def check(self, sampler: Any) -> None:
        """Raise a `DataError` if it cannot collate this sampler's batches."""

    def widths(self, batches: Ragged) -> Array | None:
        """How wide each batch comes out, given the lengths in it; None if that is not known."""
        return None

    def bound(self, context: CollatorContext) -> Self:
        """A copy with whatever was left unset filled in."""
        collator = copy.copy(self)
        if collator.pad_token_id is None:
            collator.pad_token_id = context.pad_id
        return collator

    def fill_value(self, name: str) -> int:
        """What pads the column."""
        if not name.endswith("input_ids"):
            return IGNORE if name == "labels" else 0
        if self.pad_token_id is None:
            raise DataError(f"{type(self).__name__} needs pad_token_id when it is used outside a DataModule.")
        return self.pad_token_id


class FunctionCollator(Collator):
    """A user's function, which gets a list of dicts of lists."""

    def __init__(self, function: Callable[[list[dict[str, Any]]], Any]) -> None:
        self.function = function

    def collate(self, examples: Examples) -> Any:
        return self.function(list(examples))


def batch_dtype(values: Array) -> Any:
    """Whole numbers become int64 and fractions float32, as models expect."""
    return np.bool_ if (kind := values.dtype.kind) == "b" else np.float32 if kind == "f" else np.int64


def tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values.astype(batch_dtype(values)))


def spread(column: Ragged, slots: Array, fill: int) -> torch.Tensor:
    """The column's values in the places where `slots` is true, and `fill` elsewhere."""
    if len(column.values) == slots.size:
        return tensor(column.values.reshape(slots.shape))
    padded = np.empty(slots.shape, batch_dtype(column.values))
    padded.fill(fill)
    padded[slots] = column.values
    return torch.from_numpy(padded)

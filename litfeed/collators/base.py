"""What all collators share."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch

from litfeed.errors import DataError, excerpt
from litfeed.examples import Example, Examples
from litfeed.kinds import Kind
from litfeed.ragged import Array, Ragged
from litfeed.samplers import Sampler

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, ProcessorMixin

SEED = "_seed"
CollateFunction = Callable[..., Any]
"""Takes a list of examples, each a dict of Python values, and returns a batch."""

_BATCH_DTYPES: dict[str, type[np.generic]] = {"b": np.bool_, "f": np.float32}


@dataclass(frozen=True)
class CollatorContext:
    """What a DataModule tells its collator."""

    tokenizer: "PreTrainedTokenizerBase"
    pad_id: int
    max_length: int | None
    sampler: Sampler
    width: int | None = None
    """A width that holds every example, for batches of one shape."""
    processor: "ProcessorMixin | None" = None


class Collator:
    """Turns examples into a batch. A subclass defines `collate`. Called directly, a collator takes a list of dicts.

    Attributes:
        packs: Whether it lays examples end to end, as a packing sampler's budget assumes.
        keeps_labels: Whether the batch is a dict with exactly its examples' labels, so that `num_items_in_batch` can be
            worked out from the plan.
        seeded: Whether it draws at random. Each example then has a column `SEED`, set by the epoch and the example.
        cuts: Whether it leaves tokens out, which setup then counts.
        causal_only: Whether it serves only tasks that predict the next token.
        height: The rows in every batch, if it fills short ones.
        pad_token_id: What pads streams of tokens. A DataModule fills it in.
    """

    packs = False
    keeps_labels = False
    seeded = False
    cuts = False
    causal_only = False
    height: int | None = None
    pad_token_id: int | None = None

    def __call__(self, examples: Examples | Sequence[Example]) -> Any:
        return self.collate(examples if isinstance(examples, Examples) else Examples.from_dicts(examples))

    def collate(self, examples: Examples) -> Any:
        """Return the batch. `examples.columns` holds flat arrays, and `examples.kind(name)` says what each is."""
        raise NotImplementedError(f"{type(self).__name__} must define collate(examples).")

    def default_sampler(self) -> Sampler | None:
        """Return the sampler to use when the user names none, if it needs a certain kind."""
        return None

    def check(self, sampler: Sampler) -> None:
        """Raise a `DataError` if it cannot collate this sampler's batches."""

    def widths(self, batches: Ragged) -> Array | None:
        """Return how wide each batch comes out, given the lengths in it; None if that is not known."""
        return None

    def bound(self, context: CollatorContext) -> Self:
        """Return a copy with whatever was left unset filled in."""
        collator = copy.copy(self)
        if collator.pad_token_id is None:
            collator.pad_token_id = context.pad_id
        return collator

    def pad_value(self, kind: Kind) -> float:
        """Return what pads a column of this kind."""
        pad = getattr(kind, "pad", 0)
        if pad is not None:
            return pad
        if self.pad_token_id is None:
            raise DataError(f"{type(self).__name__} needs pad_token_id when it is used outside a DataModule.")
        return self.pad_token_id


class FunctionCollator(Collator):
    """Wraps a user's function, which gets a list of dicts."""

    def __init__(self, function: CollateFunction) -> None:
        self.function = function

    def collate(self, examples: Examples) -> Any:
        return self.function(list(examples))


def as_collator(given: Collator | CollateFunction) -> Collator:
    """Return the value of the option `collator` as a `Collator`."""
    if isinstance(given, Collator):
        return given
    if not callable(given) or isinstance(given, type):
        raise DataError(f"collator is {excerpt(given)}; expected a Collator object or a function.")
    return FunctionCollator(given)


def batch_dtype(values: Array) -> type[np.generic]:
    """Whole numbers become int64 and fractions float32, as models expect."""
    return _BATCH_DTYPES.get(values.dtype.kind, np.int64)


def tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values.astype(batch_dtype(values)))


def padded(values: Array, slots: Array, pad: float) -> torch.Tensor:
    """Return a tensor with the values, in order, in the places where `slots` is true, and `pad` elsewhere."""
    shape = slots.shape + values.shape[1:]
    if len(values) == slots.size:
        return tensor(values.reshape(shape))
    result = np.empty(shape, batch_dtype(values))
    result.fill(pad)
    result[slots] = values
    return torch.from_numpy(result)

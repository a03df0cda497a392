"""Batches of one shape, as pipeline-parallel engines need them."""

from typing import Literal, Self

import numpy as np
import torch

from litfeed.collators.base import Collator, CollatorContext, padded
from litfeed.errors import DataError, check_choice, check_count
from litfeed.examples import Examples
from litfeed.kinds import IGNORE
from litfeed.samplers import RandomSampler, Sampler

_DEFAULT_BATCH_SIZE = 8

PipelineBatch = tuple[tuple[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


class PipelineCollator(Collator):
    """Gives `((input_ids, attention_mask, position_ids), labels)`, with the labels already shifted.

    A batch is always `batch_size` high and `max_length - 1` wide. The mask is boolean, `[batch, 1, L, L]`, and true
    where attention is forbidden. Padding is on the right, where the causal mask hides it from every real token.

    Args:
        batch_size: By default the sampler's, or 8.
        max_length: By default the DataModule's.
        fill: What fills a short batch: rows with no labels, or its real rows again. The second is for a loss that
            is a mean over each microbatch, which a microbatch with no labels would make NaN.
        pad_token_id: By default the tokenizer's pad token, or else its EOS.
    """

    causal_only = True

    def __init__(
        self,
        *,
        batch_size: int | None = None,
        max_length: int | None = None,
        fill: Literal["unlabelled", "repeat"] = "unlabelled",
        pad_token_id: int | None = None,
    ) -> None:
        check_count("batch_size", batch_size)
        check_count("max_length", max_length, least=2)
        check_choice("fill", fill, "unlabelled", "repeat")
        self.height, self.max_length, self.fill, self.pad_token_id = batch_size, max_length, fill, pad_token_id

    def default_sampler(self) -> Sampler:
        return RandomSampler(self.height or _DEFAULT_BATCH_SIZE)  # at one width, sorting by length saves nothing

    def check(self, sampler: Sampler) -> None:
        name, size = type(sampler).__name__, getattr(sampler, "batch_size", None)
        if size is None or sampler.packs:
            raise DataError(
                f"PipelineCollator makes batches of one height, which {name} does not. "
                "Set batch_size in place of max_tokens, or use RandomSampler."
            )
        if size > (self.height or size):
            raise DataError(f"{name} puts {size} rows in a batch, and PipelineCollator {self.height}. Set only one.")

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        collator.height = self.height or getattr(context.sampler, "batch_size", None)
        collator.max_length = self.max_length or context.width
        return collator

    def collate(self, examples: Examples) -> PipelineBatch:
        if self.max_length is None:
            raise DataError("PipelineCollator needs max_length when it is used outside a DataModule.")
        count, height, width = len(examples), self.height or len(examples), self.max_length - 1
        if (longest := int(examples.ids.lengths.max())) > self.max_length or count > height:
            raise DataError(
                f"PipelineCollator has room for {height} rows of {self.max_length} tokens, but got {count} of up to "
                f"{longest}. Set max_length and batch_size on the DataModule alone."
            )
        if self.fill == "repeat":
            examples = examples.take(np.arange(height) % count)
        lengths = np.pad(examples.ids.lengths, (0, height - len(examples)))
        slots = np.arange(self.max_length) < lengths[:, None]
        targets = examples.ragged("labels" if examples.has_token_labels() else "input_ids")
        ids = padded(examples.ids.values, slots, self.pad_value(examples.kind("input_ids")))[:, :-1].contiguous()
        labels = padded(targets.values, slots, IGNORE)[:, 1:].contiguous()
        # Real copies, not views: engines send these between processes.
        forbidden = torch.from_numpy(~np.tri(width, dtype=bool)).repeat(height, 1, 1, 1)
        return (ids, forbidden, torch.arange(width).repeat(height, 1)), labels

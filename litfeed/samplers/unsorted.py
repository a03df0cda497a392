"""Samplers that keep to a token budget without sorting by length. They serve evaluation and prediction."""

import numpy as np

from litfeed.errors import check_count
from litfeed.ragged import Array, Ragged
from litfeed.samplers.base import Sampler, resolve_budget


class SourceOrderSampler(Sampler):
    """Batches within `max_tokens` that keep the order of the source.

    Prediction uses it when batches carry no row ids, since only the order then matches an output to its row.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
    """

    def __init__(self, max_tokens: int | None = None) -> None:
        super().__init__(shuffle=False)
        check_count("max_tokens", max_tokens)
        self.max_tokens = max_tokens

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        budget = resolve_budget(self.max_tokens, lengths)
        starts = [0]
        width = 0
        for index, length in enumerate(lengths.tolist()):
            width = max(width, length)
            if width * (index + 1 - starts[-1]) > budget:
                starts.append(index)
                width = length
        return Ragged(np.arange(len(lengths)), np.array([*starts, len(lengths)]))


class MixedLengthSampler(SourceOrderSampler):
    """Batches within `max_tokens` of examples of any length, in one fixed random order.

    Lightning weighs a logged value by the rows in its batch. Over batches that are sorted by length, a mean per token
    would then count the tokens of short examples many times over.

    Args:
        max_tokens: The token budget of a batch, per device. By default 4,096, or the longest example if that is more.
    """

    def batches(self, lengths: Array, rng: np.random.Generator) -> Ragged:
        order = np.random.default_rng(0).permutation(len(lengths))
        if lengths.min() == lengths.max():
            order = np.arange(len(lengths))
        return Ragged(order, super().batches(lengths[order], rng).offsets)

"""Batches with no padding at all."""

import numpy as np
import torch

from litfeed.collators.padding import PaddingCollator
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.ragged import Array, Ragged


class TruncatingCollator(PaddingCollator):
    """Cuts every per-token column to the batch's shortest row, so that no pad token enters a statistic.

    With `LongestFirstSampler` or `BucketSampler`, batch mates are of like length and little is cut.
    """

    keeps_labels = False
    cuts = True

    def __init__(self) -> None:
        super().__init__(pad_token_id=0)  # never used

    def collate(self, examples: Examples) -> dict[str, torch.Tensor]:
        if not examples.streams():
            raise DataError(f"TruncatingCollator needs input_ids, but the columns are {', '.join(examples.columns)}.")
        for name, kind in examples.streams().items():
            if kind.mask:  # a decoder's labels are no input, and enter no statistic
                examples = examples.cut(stop=int(examples.ragged(name).lengths.min()), stream=name)
        return super().collate(examples)

    def widths(self, batches: Ragged) -> Array:
        return batches.reduce(np.minimum)

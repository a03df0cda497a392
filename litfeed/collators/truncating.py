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
        sequences = {name: column for name, column in examples.columns.items() if isinstance(column, Ragged)}
        streams = sorted((name for name in sequences if name.endswith("input_ids")), key=len)
        if not streams:
            raise DataError(f"TruncatingCollator needs input_ids, but the columns are {', '.join(examples.columns)}.")
        columns = dict(examples.columns)
        for stream in streams:
            lengths = sequences[stream].lengths
            for name, column in sequences.items():
                if np.array_equal(column.lengths, lengths):
                    columns[name] = column.cut(stop=int(lengths.min()))
        return super().collate(Examples(columns))

    def widths(self, batches: Ragged) -> Array:
        return batches.reduce(np.minimum)

"""Making one batch. This is the work that a loader's workers do."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from litfeed.collators import Collator
from litfeed.collators.base import SEED
from litfeed.kinds import IGNORE
from litfeed.ragged import Array
from litfeed.splitmix import splitmix64
from litfeed.splits import Split


class BatchRequest(NamedTuple):
    """What a worker is told about a batch."""

    indices: Array
    """The examples. Empty for a filler: a batch that only keeps this rank in step with the others."""
    seed: tuple[int, int]
    """The DataModule's seed and the epoch, for a collator that draws at random."""
    row_ids: bool
    num_items_in_batch: float | None


@dataclass
class BatchMaker:
    """Takes examples from a split and collates them. To a `DataLoader` it is a dataset that is indexed by requests."""

    split: Split
    collator: Collator

    def __getitem__(self, request: BatchRequest) -> Any:
        is_filler = not len(request.indices)
        indices = self.split.lengths.argmin(0, keepdims=True) if is_filler else request.indices
        examples = self.split.take(indices)
        columns = examples.columns
        if request.row_ids:
            columns["row_id"] = np.array([-1]) if is_filler else self.split.rows[indices]
            columns["source_id"] = self.split.source_ids(indices)
        if self.collator.seeded:
            columns[SEED] = splitmix64(indices, *request.seed)
        if request.num_items_in_batch is None:
            return self.collator.collate(examples)
        if is_filler:  # with no labels it adds nothing to the loss, and num_items_in_batch keeps the divisor above zero
            columns["labels"] = examples.ids.with_values(np.full(len(examples.ids.values), IGNORE))
        batch = self.collator.collate(examples)
        # `torch.tensor` would add a sixth to the time of a batch.
        batch["num_items_in_batch"] = torch.from_numpy(np.array(request.num_items_in_batch, np.float32))
        return batch

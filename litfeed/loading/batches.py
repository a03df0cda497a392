"""Making one batch. This is the work that loader workers do."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from litfeed.collators import Collator
from litfeed.collators.base import SEED
from litfeed.examples import IGNORE
from litfeed.ragged import Array
from litfeed.splitmix import splitmix64
from litfeed.splits import Split


class BatchRequest(NamedTuple):
    """What a worker is told about a batch."""

    indices: Array
    """Empty for a batch that only keeps this rank in step with the others."""
    seed: tuple[int, int]
    row_ids: bool
    items: float | None


@dataclass
class BatchMaker:
    split: Split
    collator: Collator

    def __getitem__(self, order: BatchRequest) -> Any:
        is_filler = not len(order.indices)
        indices = self.split.lengths.argmin(0, keepdims=True) if is_filler else order.indices
        examples = self.split.take(indices)
        columns = examples.columns
        if order.row_ids:
            columns["row_id"] = np.array([-1]) if is_filler else self.split.rows[indices]
            columns["source_id"] = self.split.source_ids(indices)
        if self.collator.seeded:
            columns[SEED] = splitmix64(indices, *order.seed)
        if order.items is None:
            return self.collator.collate(examples)
        if is_filler:  # with no labels it adds nothing to the sum, and `items` keeps the divisor above zero
            columns["labels"] = examples.ids.with_values(np.full(len(examples.ids.values), IGNORE))
        batch = self.collator.collate(examples)
        batch["num_items_in_batch"] = order.items
        return batch

"""A whole split: the views of its sources, end to end."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.digests import digest
from litfeed.examples import Examples
from litfeed.ragged import Array, offsets_of
from litfeed.splits.view import View


class Split:
    def __init__(self, name: str, views: Sequence[View]) -> None:
        self.name = name
        self.views = list(views)
        self.bounds = offsets_of([len(view) for view in self.views])
        self.lengths, self.targets, self.rows = (self._joined(name) for name in ("lengths", "targets", "rows"))

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def identity(self) -> str:
        """A hash of the examples and their order."""
        sources = [(view.store.content, view.selection.share) for view in self.views]
        return digest(sources, *(numbers.astype(np.int64).tobytes() for numbers in (self.rows, self.lengths)))

    def source_ids(self, indices: Array) -> Array:
        return np.array([view.selection.source_id for view in self.views])[self._view_of(indices)]

    def take(self, indices: Array) -> Examples:
        if len(self.views) == 1:
            return self.views[0].take(indices)
        owners = self._view_of(indices)
        # Every source has its say in which columns there are, so that all batches have the same ones.
        pieces = [view.take(indices[owners == n] - self.bounds[n]) for n, view in enumerate(self.views) if len(view)]
        return Examples.concatenate(pieces).take(owners.argsort(kind="stable").argsort())

    def to_dataset(self, indices: Array) -> Any:
        import datasets
        import pyarrow as pa

        def table(block: Array) -> pa.Table:
            arrays = {}
            for name, column in self.take(block).columns.items():
                if isinstance(column, np.ndarray):
                    arrays[name] = pa.array(column)
                else:
                    values = column.values.astype(np.int32) if name.endswith("input_ids") else column.values
                    arrays[name] = pa.ListArray.from_arrays(column.offsets.astype(np.int32), values)
            return pa.table(arrays)

        blocks = np.array_split(indices, -(-len(indices) // 1024))
        whole = pa.concat_tables(map(table, blocks))
        return datasets.Dataset(whole, fingerprint=digest(self.identity, self.targets.tobytes(), indices.tobytes()))

    def _view_of(self, indices: Array) -> Array:
        return self.bounds.searchsorted(indices, "right") - 1

    def _joined(self, name: str) -> Array:
        arrays = [getattr(view, name) for view in self.views]
        return arrays[0] if len(arrays) == 1 else np.concatenate([np.zeros(0, np.int64), *arrays])

"""A whole split: the views of its sources, end to end."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from litfeed.columns import flat_values
from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.kinds import LISTED_KINDS, Tokens
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.splits.view import View, budget_lengths

if TYPE_CHECKING:
    import datasets

_EXAMPLES_A_TABLE = 1024


class Split:
    """The examples of one split.

    Args:
        name: Such as "train".
        views: One for each source.

    Attributes:
        bounds: Where each view's examples start, and where the last one's stop.
        lengths: What each example takes of a batch's budget.
        targets: How many of each example's tokens the loss is computed on.
        rows: Each example's row in its source.
    """

    def __init__(self, name: str, views: Sequence[View]) -> None:
        self.name = name
        self.views = list(views)
        self.bounds = offsets_of([len(view) for view in self.views])
        self.lengths = _common_budget_lengths(self.views)
        self.targets = _joined([view.targets for view in self.views])
        self.rows = _joined([view.rows for view in self.views])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @cached_property
    def identity(self) -> str:
        """A hash of the examples and their order."""
        sources = [(view.store.manifest.content, view.selection.share) for view in self.views]
        lengths = _joined([view.lengths for view in self.views])
        return digest(sources, self.rows.astype(np.int64).tobytes(), lengths.astype(np.int64).tobytes())

    def count_tokens(self) -> int:
        return sum(int(lengths.sum()) for view in self.views for lengths in view.budgeted_streams().values())

    def source_ids(self, indices: Array) -> Array:
        return np.array([view.selection.source_id for view in self.views])[self._view_of(indices)]

    def take(self, indices: Array) -> Examples:
        """Return these examples, with the columns that all the sources have."""
        if len(self.views) == 1:
            return self.views[0].take(indices)
        owners = self._view_of(indices)
        # Sources with no example in this batch take part too, so that all batches have the same columns.
        pieces = [view.take(indices[owners == n] - self.bounds[n]) for n, view in enumerate(self.views) if len(view)]
        return Examples.concatenate(pieces).take(owners.argsort(kind="stable").argsort())

    def to_dataset(self, indices: Array) -> "datasets.Dataset":
        from litfeed.splits.dataset import ExampleDataset  # importing `datasets` is slow

        blocks = np.array_split(indices, -(-len(indices) // _EXAMPLES_A_TABLE))
        try:
            table = pa.concat_tables([_as_table(self.take(block)) for block in blocks], promote_options="permissive")
        except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise DataError(
                f"A datasets.Dataset needs one type a column, and a kept column has several ({error}). "
                "Give it one with `transform`, or leave it out of keep_columns."
            ) from error
        shards = [view.store.manifest.shards for view in self.views]  # unlike the identity, they cover kept columns
        fingerprint = digest(self.identity, shards, self.targets.tobytes(), indices.tobytes())
        return ExampleDataset(table, fingerprint=fingerprint)

    def _view_of(self, indices: Array) -> Array:
        return self.bounds.searchsorted(indices, "right") - 1


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate([np.zeros(0, np.int64), *arrays])


def _common_budget_lengths(views: Sequence[View]) -> Array:
    """A batch can hold examples of several sources, so with several streams the bound must hold across them."""
    streams = [view.budgeted_streams() for view in views if len(view)] if len(views) > 1 else []
    names = [name for name in streams[0] if all(name in each for each in streams)] if streams else []
    if len(names) < 2:
        return _joined([view.lengths for view in views])
    return budget_lengths([np.concatenate([each[name] for each in streams]) for name in names])


def _as_table(examples: Examples) -> pa.Table:
    arrays = {}
    for name, column in examples.columns.items():
        kind, values = examples.kind(name), flat_values(column)
        if isinstance(kind, LISTED_KINDS):
            arrays[name] = pa.array(examples.values(name))
            continue
        array = pa.array(values.astype(np.int32) if isinstance(kind, Tokens) else values.ravel())
        for size in reversed(values.shape[1:]):
            array = pa.FixedSizeListArray.from_arrays(array, size)
        if isinstance(column, Ragged):
            array = pa.ListArray.from_arrays(column.offsets.astype(np.int32), array)
        arrays[name] = array
    return pa.table(arrays)

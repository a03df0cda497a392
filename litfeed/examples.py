"""Examples held column by column: what an Encoder makes, the Store keeps and a Collator receives."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from litfeed.errors import DataError
from litfeed.ragged import Array, Ragged, join, offsets_of, slices

Column = Ragged | Array
Example = Mapping[str, Any]

IGNORE = -100

# Columns with a leading underscore are bookkeeping and never reach a batch.
ROW = "_row"
"""The row that an example came from."""
TRAINED = "_trained"
"""Per token, whether it is trained. With the ids it gives `labels`, in an eighth of the space."""
TARGETS = "_targets"
"""How many labels an example has after the shift by one."""
CUTS = "_cuts"
"""The lengths, ascending, to which an example may be cut and still end on a whole turn."""
CONTINUES = "_continues"
"""Whether an example carries on the document of the one before it."""
LABEL_WEIGHTS = "_label_weights"
"""How far each of an example's classes applies. Empty unless its labels are soft."""


class Examples:
    """Each column holds a sequence (`Ragged`) or a number per example.

    Per-token columns share one `offsets` array with the ids they belong to, and that is how they are recognised.
    """

    __slots__ = ("columns",)

    def __init__(self, columns: dict[str, Column]) -> None:
        self.columns = columns

    @classmethod
    def from_dicts(cls, examples: Sequence[Example]) -> Examples:
        names = examples[0].keys() if examples else ()
        for example in examples:
            if example.keys() != names:
                raise DataError(
                    f"One example has the columns {list(names)} and another {list(example)}. "
                    "Give every example the same columns."
                )
        return cls({name: _column(name, [example[name] for example in examples]) for name in names}).aligned()

    @classmethod
    def concatenate(cls, pieces: Sequence[Examples]) -> Examples:
        """The pieces end to end, with the columns that all of them have."""
        columns: dict[str, Column] = {}
        for name, first in pieces[0].columns.items():
            if all(name in piece.columns for piece in pieces):
                concatenate: Any = Ragged.concatenate if isinstance(first, Ragged) else np.concatenate
                columns[name] = concatenate([piece.columns[name] for piece in pieces])
        joined = cls(columns)
        for name in set(columns).intersection(*(piece.per_token() for piece in pieces)):
            columns[name] = joined.ids.with_values(joined.ragged(name).values)
        return joined

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The examples as dicts of lists and numbers."""
        for index in range(len(self)):
            yield {name: column[index].tolist() for name, column in self.columns.items()}

    def ragged(self, name: str) -> Ragged:
        column = self.columns[name]
        assert isinstance(column, Ragged), f"{name} holds one number an example"
        return column

    def numbers(self, name: str) -> Array:
        column = self.columns[name]
        assert not isinstance(column, Ragged), f"{name} holds a sequence an example"
        return column

    @property
    def ids(self) -> Ragged:
        return self.ragged("input_ids")

    def per_token(self) -> list[str]:
        """The columns that run along `input_ids`, itself included."""
        offsets = getattr(self.columns.get("input_ids"), "offsets", None)
        return [name for name, c in self.columns.items() if isinstance(c, Ragged) and c.offsets is offsets]

    def aligned(self) -> Examples:
        """With every column that has the lengths of `input_ids` marked as per-token."""
        if isinstance(ids := self.columns.get("input_ids"), Ragged):
            for name, column in self.columns.items():
                if isinstance(column, Ragged) and np.array_equal(column.offsets, ids.offsets):
                    self.columns[name] = ids.with_values(column.values)
        return self

    def take(self, indices: Array, lengths: Array | None = None) -> Examples:
        """These examples, their per-token columns cut to `lengths` if given."""
        per_token = self.per_token()
        tokens = None
        if per_token:
            starts = self.ids.offsets[indices]
            stops = self.ids.offsets[indices + 1] if lengths is None else starts + lengths
            tokens = slices(starts, stops), offsets_of(stops - starts)
        return Examples(
            {
                name: Ragged(join(self.ragged(name).values, tokens[0]), tokens[1])
                if tokens and name in per_token
                else column.take(indices)
                for name, column in self.columns.items()
            }
        )

    def cut(self, start: Array | int = 0, stop: Array | int | None = None) -> Examples:
        """With `[start:stop]` of every per-token column."""
        cut = {name: self.ragged(name).cut(start, stop) for name in self.per_token()}
        return Examples(self.columns | {name: cut["input_ids"].with_values(c.values) for name, c in cut.items()})

    def trained(self) -> Ragged | None:
        """Per token, whether it has a label; None where labels do not run along the tokens."""
        if TRAINED in self.columns:
            return self.ragged(TRAINED)
        if "labels" in self.per_token():
            return self.ids.with_values(self.ragged("labels").values != IGNORE)
        return None

    def count_targets(self) -> Array:
        """Per example, the labels that a causal model is scored on: all but that of the first token."""
        if (trained := self.trained()) is None:
            return np.maximum(self.ids.lengths - 1, 0)
        return trained.reduce(np.add) - trained.opens_with(True)


def _column(name: str, values: list[Any]) -> Column:
    try:
        values = [value.tolist() if hasattr(value, "tolist") else value for value in values]
        column = Ragged.from_lists(values) if isinstance(values[0], list | tuple) else np.array(values)
        flat = column.values if isinstance(column, Ragged) else column
        if flat.ndim == 1 and flat.dtype.kind in "biuf":
            return column
    except (TypeError, ValueError):
        pass
    raise DataError(f'Column "{name}" must hold a number in every example, or a flat list of numbers in every example.')

"""Many sequences in one flat buffer, so that no Python object is made per token."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]

# Below this mean length, one index a value is quicker than one slice a sequence.
_SHORT = 32


def offsets_of(lengths: ArrayLike) -> Array:
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


def slices(starts: Array, stops: Array) -> list[slice]:
    return list(map(slice, starts.tolist(), stops.tolist()))


def join(values: Array, pieces: list[slice]) -> Array:
    """The slices of `values`, end to end. One copy a slice is far quicker than one index a token."""
    return np.frombuffer(bytearray().join(map(values.data.__getitem__, pieces)), values.dtype)


class Ragged:
    """Sequence `i` is `values[offsets[i]:offsets[i + 1]]`."""

    __slots__ = ("offsets", "values")

    def __init__(self, values: Array, offsets: Array) -> None:
        self.values = values
        self.offsets = offsets

    @classmethod
    def from_lists(cls, lists: Sequence[Any], dtype: DTypeLike | None = None) -> Ragged:
        offsets = offsets_of([len(items) for items in lists])
        items = chain.from_iterable(lists)
        if dtype is None:
            return cls(np.array(list(items), None if offsets[-1] else np.int64), offsets)
        return cls(np.fromiter(items, dtype, offsets[-1]), offsets)

    @classmethod
    def concatenate(cls, pieces: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([piece.lengths for piece in pieces])
        return cls(np.concatenate([piece.values for piece in pieces]), offsets_of(lengths))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]

    def with_values(self, values: Array) -> Ragged:
        return Ragged(values, self.offsets)

    def take(self, indices: Array) -> Ragged:
        return self._between(self.offsets[indices], self.offsets[indices + 1])

    def cut(self, start: Array | int = 0, stop: Array | int | None = None) -> Ragged:
        """`sequence[start:stop]` of every sequence; neither bound is negative."""
        first, end = self.offsets[:-1], self.offsets[1:]
        stops = end if stop is None else np.minimum(first + stop, end)
        return self._between(np.minimum(first + start, stops), stops)

    def _between(self, starts: Array, stops: Array) -> Ragged:
        offsets = offsets_of(lengths := stops - starts)
        if offsets[-1] < _SHORT * len(lengths):
            return Ragged(self.values[np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)], offsets)
        return Ragged(join(self.values, slices(starts, stops)), offsets)

    def replace(self, indices: Array, others: Ragged) -> Ragged:
        order = np.arange(len(self))
        order[indices] = len(self) + np.arange(len(others))
        return Ragged.concatenate([self, others]).take(order)

    def interleave(self, other: Ragged) -> Ragged:
        """`self[0], other[0], self[1], other[1], …`"""
        return Ragged.concatenate([self, other]).take(np.arange(2 * len(self)).reshape(2, -1).T.ravel())

    def prepend(self, value: int, where: Array) -> Ragged:
        return self._insert(self.offsets[:-1], value, where)

    def append(self, value: int, where: Array) -> Ragged:
        return self._insert(self.offsets[1:], value, where)

    def _insert(self, positions: Array, value: int, where: Array) -> Ragged:
        return Ragged(np.insert(self.values, positions[where], value), self.offsets + offsets_of(where))

    def opens_with(self, value: int) -> Array:
        return self._holds(self.offsets[:-1], value)

    def closes_with(self, value: int) -> Array:
        return self._holds(self.offsets[1:] - 1, value)

    def _holds(self, positions: Array, value: int) -> Array:
        found = self.lengths > 0
        found[found] = self.values[positions[found]] == value
        return found

    def starts_with(self, heads: Ragged) -> Array:
        """For each sequence, whether it begins with the matching one of `heads`."""
        found = self.lengths >= heads.lengths
        if not found.all():
            heads = heads.cut(stop=self.lengths)
        differing = np.flatnonzero(self.cut(stop=heads.lengths).values != heads.values)
        found[heads.offsets.searchsorted(differing, "right") - 1] = False
        return found

    def positions(self) -> Array:
        """Each value's position within its sequence."""
        return np.arange(len(self.values)) - self.offsets[:-1].repeat(self.lengths)

    def reduce(self, operation: np.ufunc, dtype: DTypeLike = np.int64) -> Array:
        """The sum, maximum and so on of each sequence; 0 for an empty one."""
        filled = self.lengths > 0
        result = np.zeros(len(self), dtype)
        result[filled] = operation.reduceat(self.values, self.offsets[:-1][filled], dtype=dtype)
        return result

"""Many sequences in one flat buffer, so that no Python object is made per token."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Location = tuple[list[int], list[int], list[int]]
"""Stretches of values: the shard of each, and where in that shard it starts and stops."""

# Below this mean length, one index a value is quicker than one slice a sequence.
_SHORT = 32


def offsets_of(lengths: ArrayLike) -> Array:
    """Return where each of these sequences starts when they are laid end to end, and where the last one stops."""
    lengths = np.asarray(lengths)
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:], dtype=np.int64)
    return offsets


class Ragged:
    """Sequences of different lengths. Sequence `i` is `values[offsets[i]:offsets[i + 1]]`.

    Args:
        values: The items of all sequences, end to end. An item is a number or an array.
        offsets: Where each sequence starts, from 0, and where the last one stops.
    """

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
        # A piece with no values has no say in the dtype.
        values = [piece.values for piece in pieces if len(piece.values)] or [pieces[0].values]
        return cls(np.concatenate(values), offsets_of(lengths))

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
        return Ragged(self.gather(self.locate(starts, stops)), offsets)

    def locate(self, starts: Array, stops: Array) -> Location:
        """Return where these stretches of `values` lie. The result serves every column with the same offsets."""
        return [0] * len(starts), starts.tolist(), stops.tolist()

    def gather(self, location: Location) -> Array:
        """Return a copy of the located stretches, end to end. One copy a slice is far quicker than an index a token."""
        return _gather([self.values.data], location, self.values)

    def values_at(self, positions: Array) -> Array:
        """Return `values[positions]`, for positions that ascend."""
        return self.values[positions]

    @property
    def shard_starts(self) -> Array:
        """Where in `values` each shard starts. Here all values are in one."""
        return self.offsets[:1]

    def replace(self, indices: Array, others: Ragged) -> Ragged:
        """Return a copy with `others` in place of the sequences at `indices`."""
        order = np.arange(len(self))
        order[indices] = len(self) + np.arange(len(others))
        return Ragged.concatenate([self, others]).take(order)

    def interleave(self, other: Ragged) -> Ragged:
        """`self[0], other[0], self[1], other[1], …`"""
        return Ragged.concatenate([self, other]).take(np.arange(2 * len(self)).reshape(2, -1).T.ravel())

    def prepend(self, value: int, where: Array) -> Ragged:
        """Return a copy with `value` before each sequence for which `where` is true."""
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


class ShardedRagged(Ragged):
    """A `Ragged` whose values stay in the memory-mapped shards that hold them, so that a batch copies only its own.

    Args:
        shards: The column of each shard, all with the same dtype and shape of item.
        offsets: Those of the whole column, if another column has already worked them out.
    """

    def __init__(self, shards: Sequence[Ragged], offsets: Array | None = None) -> None:
        self._arrays = [shard.values for shard in shards]
        self._buffers = [values.data for values in self._arrays]
        self._starts = offsets_of([len(values) for values in self._arrays])
        self._inner_starts = self._starts[1:-1]
        if offsets is None:
            ends = [shard.offsets[1:] + start for shard, start in zip(shards, self._starts.tolist(), strict=False)]
            offsets = np.concatenate([[0], *ends])
        self.offsets = offsets

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        """All the values, copied into memory. Only small columns, such as classes, should be asked for them."""
        return np.concatenate(self._arrays)

    def __getitem__(self, index: int) -> Array:
        return self.gather(self.locate(self.offsets[index : index + 1], self.offsets[index + 1 : index + 2]))

    @property
    def shard_starts(self) -> Array:
        return self._starts[:-1]

    def locate(self, starts: Array, stops: Array) -> Location:
        shards = self._inner_starts.searchsorted(starts, "right")
        shard_starts = self._starts[shards]
        return shards.tolist(), (starts - shard_starts).tolist(), (stops - shard_starts).tolist()

    def gather(self, location: Location) -> Array:
        return _gather(self._buffers, location, self._arrays[0])

    def values_at(self, positions: Array) -> Array:
        groups = np.split(positions, positions.searchsorted(self._inner_starts))
        shards = zip(self._arrays, self._starts.tolist(), groups, strict=False)
        return np.concatenate([values[group - start] for values, start, group in shards])

    def _between(self, starts: Array, stops: Array) -> Ragged:
        if self._starts[-1] < _SHORT * len(self):  # small enough to keep in memory
            return super()._between(starts, stops)
        return Ragged(self.gather(self.locate(starts, stops)), offsets_of(stops - starts))


def _gather(buffers: Sequence[memoryview], location: Location, like: Array) -> Array:
    shards, starts, stops = location
    pieces: Any = map(getitem, map(buffers.__getitem__, shards), map(slice, starts, stops))
    values = np.frombuffer(bytearray().join(pieces), like.dtype)
    return values if like.ndim == 1 else values.reshape(-1, *like.shape[1:])

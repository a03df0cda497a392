"""A hash of an entry's examples that does not depend on where its shards begin and end.

A checkpoint holds it, and must resume on a machine with other workers, which cut other shards. So each array is hashed
as a polynomial: workers hash their own shards, and the results are combined without reading the data again.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np

from litfeed.columns import flat_values
from litfeed.digests import digest
from litfeed.examples import ROW, Examples
from litfeed.kinds import Text
from litfeed.ragged import Array, Ragged

Checksums = dict[str, tuple[int, int]]
"""For each array: the sum of `value * _BASE ** position`, and the number of values."""

_BASE = 0x9E3779B97F4A7C15
_MODULUS = 2**64
_BLOCK = 1 << 15


def checksums(examples: Examples) -> Checksums:
    found = {}
    for name, column in examples.columns.items():
        kind = examples.kind(name)
        # None of these changes what is trained, and their stored form depends on where chunks begin.
        if name == ROW or kind.kept or (name.startswith("_") and isinstance(kind, Text)):
            continue
        found[name] = _checksum(flat_values(column).ravel())
        if isinstance(column, Ragged):
            found[f"{name}.lengths"] = _checksum(column.lengths)
    return found


def combine(pieces: Iterable[Checksums]) -> str:
    """Return the hash of the examples of all the pieces, in this order."""
    total: Checksums = {}
    for piece in pieces:
        for name, checksum in piece.items():
            total[name] = _append(total.get(name, (0, 0)), checksum)
    return digest(sorted(total.items()))


def _append(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    return (first[0] + second[0] * pow(_BASE, first[1], _MODULUS)) % _MODULUS, first[1] + second[1]


def _checksum(values: Array) -> tuple[int, int]:
    total = 0, 0
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        if block.dtype.kind == "f":
            block = _float_bits(block)
        total = _append(total, (int(block.astype(np.uint64) @ _powers()[: len(block)]), len(block)))
    return total


def _float_bits(values: Array) -> Array:
    """A whole number gives what it would as an integer, since another shard may have stored it as one."""
    values = values.astype(np.float64)
    is_whole = (values == np.trunc(values)) & (np.abs(values) < 2**62)
    bits = values.view(np.uint64)
    bits = bits ^ (bits >> np.uint64(32))  # multiplying would push the top bits out
    return np.where(is_whole, np.where(is_whole, values, 0).astype(np.int64).view(np.uint64), bits)


@cache
def _powers() -> Array:
    factors = np.full(_BLOCK, _BASE, np.uint64)
    factors[0] = 1
    return factors.cumprod()

"""Rows that the user passes as Python objects."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import xxhash

from litfeed.sources.errors import reading_errors
from litfeed.sources.part import Part, ReadOptions, Row, Rows
from litfeed.sources.rows import Fault, PlacedRow, as_row, group_into_chunks

_ENCODER = msgspec.msgpack.Encoder(
    enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else pickle.dumps(value)
)


class InlineRows(Part):
    """A list of rows, or any iterable that can be read more than once. Its digest is a hash of the rows."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        self.name = name
        self.values = values
        self.digest, self.size = hash_rows(values)

    def chunks(self, options: ReadOptions) -> Iterator[Rows]:
        with reading_errors(self.name):
            for rows in group_into_chunks(self.name, place_rows(self.values), "row"):
                rows.rows = pickle.loads(pickle.dumps(rows.rows))  # a transform may change its row in place
                yield rows


def place_rows(values: Iterable[Any]) -> Iterator[PlacedRow]:
    """Yield each value as a row, with its number and size."""
    for number, value in enumerate(values, 1):
        row, data = _serialize(value)
        yield number, row, len(data)


def hash_rows(values: Iterable[Any]) -> tuple[str, int]:
    """Return the rows' digest and their total size."""
    hasher = xxhash.xxh3_128()
    size = 0
    for value in values:
        data = _serialize(value)[1]
        hasher.update(data)
        size += len(data)
    return hasher.hexdigest(), size


def _serialize(value: Any) -> tuple[Row | Fault, bytes]:
    """Return the value as a row, and the bytes by which it is hashed and measured."""
    if isinstance(value, Mapping):
        value = dict(value)
    row = value if isinstance(value, Fault) else as_row(value)
    try:
        return row, _ENCODER.encode(str(row) if isinstance(row, Fault) else row)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, pickle.PicklingError) as error:
        return Fault(f"the row holds a value that is not plain data ({error})"), _ENCODER.encode(None)

"""Rows that are Python objects already."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
import xxhash

from litfeed.sources.file import reading_errors
from litfeed.sources.part import Part, ReadOptions, Row, Rows
from litfeed.sources.rows import Fault, as_row, gather

_ENCODER = msgspec.msgpack.Encoder(
    enc_hook=lambda value: value.tolist() if hasattr(value, "tolist") else pickle.dumps(value)
)


class InlineRows(Part):
    """Rows that can be gone through more than once, known by their content."""

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        self.name, self.values = name, values
        self.digest, self.size = hash_rows(values)

    def chunks(self, options: ReadOptions) -> Iterator[Rows]:
        with reading_errors(self.name):
            for rows in gather(self.name, entries(self.values), "row"):
                rows.rows = pickle.loads(pickle.dumps(rows.rows))  # a transform may change its row in place
                yield rows


def entries(values: Iterable[Any]) -> Iterator[tuple[int, Row | Fault, int]]:
    for number, value in enumerate(values, 1):
        row, data = _encoded(value)
        yield number, row, len(data)


def hash_rows(values: Iterable[Any]) -> tuple[str, int]:
    """The rows' digest and size."""
    hasher, size = xxhash.xxh3_128(), 0
    for value in values:
        data = _encoded(value)[1]
        hasher.update(data)
        size += len(data)
    return hasher.hexdigest(), size


def _encoded(value: Any) -> tuple[Row | Fault, bytes]:
    row = value if isinstance(value, Fault) else as_row(dict(value) if isinstance(value, Mapping) else value)
    try:
        return row, _ENCODER.encode(str(row) if isinstance(row, Fault) else row)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, pickle.PicklingError) as error:
        return Fault(f"the row holds a value that is not plain data ({error})"), _ENCODER.encode(None)

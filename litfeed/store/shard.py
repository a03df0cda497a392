"""One shard: a file of examples that is written once, named by its hash, and memory-mapped ever after.

It holds the size of its header (8 bytes), the header (MessagePack), and then flat little-endian arrays.
"""

from __future__ import annotations

import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from litfeed.columns import Column, flat_values
from litfeed.digests import write_new_file
from litfeed.events import RowEvent
from litfeed.examples import ROW, Examples
from litfeed.kinds import Kind, PerToken
from litfeed.ragged import Array, Ragged
from litfeed.store.checksum import Checksums, checksums
from litfeed.store.encoded import EncodedRows, FileSpan

SUFFIX = ".shard"

_ALIGNMENT = 8

ChunkId = tuple[int, int, int]
"""A chunk's place in its source: the number of its part, of its range in that part, and its own in that range."""


class ChunkRecord(NamedTuple):
    """A chunk whose rows the shard holds."""

    id: ChunkId
    rows: int
    line_count: int
    """See `Rows.line_count`."""
    bad_rows: int


class ArrayRecord(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    start: int
    """In bytes, from the end of the header."""


class Header(msgspec.Struct):
    build: str
    """The id of the build that wrote the shard. Only that build may take it up after an interruption."""
    chunks: list[ChunkRecord]
    kinds: dict[str, Kind]
    files: list[FileSpan]
    events: list[RowEvent]
    """The distinct events. The array `events.index` points into this list."""
    checksums: Checksums
    arrays: dict[str, ArrayRecord]


_HEADER_DECODER = msgspec.msgpack.Decoder(Header)


@dataclass
class Shard:
    """An open shard. Its arrays are read-only views of the file."""

    header: Header
    arrays: dict[str, Array]

    @classmethod
    def open(cls, path: Path) -> Shard:
        # Unlike Python's mmap, Arrow's keeps no file descriptor, and an entry can have thousands of shards.
        with pa.memory_map(str(path)) as file:
            data = np.frombuffer(file.read_buffer(), np.uint8)
        size = int.from_bytes(data[:8].data, "little")
        header, body = _HEADER_DECODER.decode(data[8 : 8 + size].data), _aligned(8 + size)
        arrays = {
            name: np.ndarray(record.shape, record.dtype, data, body + record.start)
            for name, record in header.arrays.items()
        }
        return cls(header, arrays)

    @property
    def row_count(self) -> int:
        return len(self.arrays["rows.hash"])

    def examples(self, first_row: int, stop_row: int) -> Examples:
        """Return the examples of these rows, with no copy of their values."""
        if not self.header.kinds:
            return Examples({})
        is_whole = stop_row - first_row == self.row_count
        rows = self.arrays[f"{ROW}.values"]
        first, stop = (0, len(rows)) if is_whole else rows.searchsorted([first_row, stop_row]).tolist()
        columns: dict[str, Column] = {}
        for name, kind in self.header.kinds.items():
            values = self.arrays[f"{name}.values"]
            offsets = self.arrays.get(f"{kind.of if isinstance(kind, PerToken) else name}.offsets")
            if offsets is None:
                columns[name] = values[first:stop]
            elif is_whole:
                columns[name] = Ragged(values, offsets)
            else:
                own = offsets[first : stop + 1]
                columns[name] = Ragged(values[own[0] : own[-1]], own - own[0])
        return Examples(columns, self.header.kinds)


def serialize(
    encoded: EncodedRows, chunks: Sequence[ChunkRecord], build: str, attachments: Mapping[str, bytes]
) -> tuple[str, Header, bytes]:
    """Return the file name, the header and the bytes of a shard that holds these rows, and `attachments` as arrays."""
    examples = encoded.examples
    kinds = {name: examples.kind(name) for name in examples.columns}
    events = {event: index for index, event in enumerate(dict.fromkeys(event for _, event in encoded.events))}
    arrays = {
        "rows.line": encoded.lines,
        "rows.hash": encoded.hashes,
        "events.row": np.array([row for row, _ in encoded.events], np.int64),
        "events.index": np.array([events[event] for _, event in encoded.events], np.int32),
        **{name: np.frombuffer(data, np.uint8) for name, data in attachments.items()},
    }
    for name, column in examples.columns.items():
        arrays[f"{name}.values"] = flat_values(column)
        if isinstance(column, Ragged) and not isinstance(kinds[name], PerToken):
            arrays[f"{name}.offsets"] = column.offsets
    records, body, start = {}, list[bytes | memoryview](), 0
    for name, values in arrays.items():
        records[name] = ArrayRecord(values.dtype.str, values.shape, start)
        body += [np.ascontiguousarray(values).data, _padding(values.nbytes)]
        start += _aligned(values.nbytes)
    header = Header(build, list(chunks), kinds, encoded.files, list(events), checksums(examples), records)
    packed = msgspec.msgpack.encode(header)
    data = b"".join([len(packed).to_bytes(8, "little"), packed, _padding(len(packed)), *body])
    return xxhash.xxh3_128_hexdigest(data) + SUFFIX, header, data


def write_shard(path: Path, data: bytes) -> None:
    """Write by rename, so that a file with a shard's name is always whole."""
    temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    try:
        write_new_file(temporary, data)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _aligned(size: int) -> int:
    return math.ceil(size / _ALIGNMENT) * _ALIGNMENT


def _padding(size: int) -> bytes:
    return bytes(_aligned(size) - size)

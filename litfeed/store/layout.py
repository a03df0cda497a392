"""What an entry holds: flat little-endian arrays, one a file, and a manifest that describes them.

Each column is one array across all shards, so a batch is one gather whichever shards its examples came from. Arrow
IPC would cut a column at every record batch.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from litfeed.events import RowEvent
from litfeed.examples import Examples
from litfeed.ragged import Array

FORMAT = 1
MANIFEST = "manifest.json"


class FileSpan(NamedTuple):
    """The rows from `first_row` up to the next span come from this file."""

    first_row: int
    name: str
    unit: str


@dataclass
class Shard:
    """The examples of a run of rows, and what is known of each of those rows. Rows count from the run's start."""

    examples: Examples
    lines: Array
    hashes: Array
    files: list[FileSpan]
    events: list[tuple[int, RowEvent]] = field(default_factory=list)

    def place(self, row: int) -> str:
        span = next(span for span in reversed(self.files) if span.first_row <= row)
        return f"{span.name}, {span.unit} {self.lines[row]}"


class ArrayFile(msgspec.Struct):
    dtype: str
    size: int = 0
    """In bytes."""
    digest: str = ""


class PartRecord(msgspec.Struct):
    name: str
    digest: str
    rows: int = 0
    chunks: int = 0


class Manifest(msgspec.Struct):
    format: int
    source: str
    """For people who list the cache."""
    parts: list[PartRecord]
    columns: list[str] = []
    arrays: dict[str, ArrayFile] = {}
    files: list[FileSpan] = []
    events: list[RowEvent] = []
    """The distinct notes; the array `events.index` points into them."""

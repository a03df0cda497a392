"""Reading an entry."""

import mmap
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from litfeed.digests import digest, read_record
from litfeed.events import ROW_STATUSES, RowEvent, Status
from litfeed.examples import LABEL_WEIGHTS, ROW, Column, Examples
from litfeed.ragged import Array, Ragged
from litfeed.store.layout import MANIFEST, FileSpan, Manifest, Shard

_ROWS_A_COPY = 4096


def read_manifest(folder: Path) -> Manifest | None:
    record = read_record(folder / MANIFEST)
    return None if record is None else msgspec.convert(record, Manifest)


class Store:
    """One source's examples, in the order of their rows, and the place, hash and notes of every row."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder = folder
        self.manifest = manifest
        self._arrays = {name: _map(folder / name, file.dtype) for name, file in manifest.arrays.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.folder, self.manifest)  # a worker maps the files itself

    def __len__(self) -> int:
        return len(self.examples)

    @cached_property
    def examples(self) -> Examples:
        shared: dict[str, Array] = {}
        columns: dict[str, Column] = {}
        for index, name in enumerate(self.manifest.columns):
            values = self._arrays[f"{index}.values"]
            if (offsets := self.manifest.arrays.get(f"{index}.offsets")) is None:
                columns[name] = values
            else:
                columns[name] = Ragged(values, shared.setdefault(offsets.digest, self._arrays[f"{index}.offsets"]))
        return Examples(columns)

    @property
    def rows(self) -> Array:
        """Each example's row."""
        return self.examples.numbers(ROW) if self.manifest.columns else np.zeros(0, np.int64)

    @property
    def hashes(self) -> Array:
        """Each row's hash."""
        return self._arrays["rows.hash"]

    @property
    def row_count(self) -> int:
        return len(self.hashes)

    @property
    def content(self) -> str:
        """A hash of the examples, whatever made them."""
        arrays = {name: file for name, file in self.manifest.arrays.items() if name[0].isdigit()}
        if LABEL_WEIGHTS in self.manifest.columns and not len(self.examples.ragged(LABEL_WEIGHTS).values):
            # The same examples had no such column in 0.1, whose checkpoints hold this hash.
            index = self.manifest.columns.index(LABEL_WEIGHTS)
            del arrays[f"{index}.values"], arrays[f"{index}.offsets"]
        return digest(sorted(file.digest for file in arrays.values()))

    def noted_rows(self) -> dict[RowEvent, Array]:
        indices, rows = self._arrays["notes.index"], self._arrays["notes.row"]
        order = indices.argsort(kind="stable")
        groups = np.split(rows[order], indices[order].searchsorted(np.arange(1, len(self.manifest.events))))
        return {
            event: rows
            for event, rows in zip(self.manifest.events, groups, strict=False)
            if event.status in ROW_STATUSES
        }

    def reading_notes(self, status: Status) -> list[str]:
        """What was left unread, or what was guessed."""
        return sorted(event.cause for event in self.manifest.events if event.status == status)

    def place(self, row: int) -> str:
        span = self.manifest.files[self._span_of(row)]
        return f"{span.name}, {span.unit} {self._arrays['rows.line'][row]}"

    def rename(self, names: Sequence[str]) -> None:
        """Take today's names for the parts: the same content may have been cached from another place."""
        first_rows = list(accumulate((part.rows for part in self.manifest.parts), initial=0))
        for index, span in enumerate(self.manifest.files):
            part = bisect_right(first_rows, span.first_row) - 1
            if span.name == self.manifest.parts[part].name:
                self.manifest.files[index] = span._replace(name=names[part])
        for record, name in zip(self.manifest.parts, names, strict=True):
            record.name = name

    def shards(self, start: int, stop: int) -> Iterator[Shard]:
        """The rows from `start` to `stop`, ready to be written to another entry."""
        for first in range(start, stop, _ROWS_A_COPY):
            end = min(first + _ROWS_A_COPY, stop)
            examples = self.examples.take(np.arange(*self.rows.searchsorted([first, end])))
            if examples.columns:
                examples.columns[ROW] = examples.numbers(ROW) - first
            spans = self.manifest.files[self._span_of(first) : self._span_of(end - 1) + 1]
            inner_events = slice(*self._arrays["notes.row"].searchsorted([first, end]))
            events = zip(
                self._arrays["notes.row"][inner_events].tolist(), self._arrays["notes.index"][inner_events], strict=True
            )
            yield Shard(
                examples,
                self._arrays["rows.line"][first:end],
                self.hashes[first:end],
                [FileSpan(max(span.first_row - first, 0), span.name, span.unit) for span in spans],
                [(row - first, self.manifest.events[index]) for row, index in events],
            )

    def _span_of(self, row: int) -> int:
        return bisect_right(self.manifest.files, row, key=lambda span: span.first_row) - 1


def _map(path: Path, dtype: str) -> Array:
    if not path.stat().st_size:
        return np.zeros(0, dtype)
    with path.open("rb") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), dtype)

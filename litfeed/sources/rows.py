"""Checks that a value can be a row, and groups rows into chunks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from litfeed.errors import excerpt
from litfeed.layouts.values import MAX_DEPTH, too_deep
from litfeed.sources.part import CHUNK_BYTES, Row, Rows

MAX_ROW_BYTES = 64 << 20

TOO_LARGE = f"the row is larger than the limit of {MAX_ROW_BYTES >> 20} MB"
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"

# Bytes alone do not bound a chunk's memory, since a very short row takes far more than its text does.
_MAX_CHUNK_ROWS = 1 << 15


@dataclass(frozen=True)
class Fault:
    """What a reader gives in place of a row that it could not parse."""

    cause: str

    def __str__(self) -> str:
        return self.cause


PlacedRow = tuple[int, Row | Fault, int]
"""A row's line number, the row, and its size in bytes."""


def as_row(value: Any) -> Row | Fault:
    """Return a dict as it is, a string as `{"text": value}`, and a fault for anything else."""
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        return Fault(f"the row is {excerpt(value)}; expected an object with named fields, or a string")
    return Fault(TOO_DEEP) if too_deep(value) else value


def add_row(rows: Rows, row: Row | Fault) -> None:
    """Append a row. For a fault, append an empty row and record the cause."""
    if isinstance(row, Fault):
        rows.faults[len(rows.rows)] = row.cause
        row = {}
    rows.rows.append(row)


def group_into_chunks(
    file: str,
    placed_rows: Iterable[PlacedRow],
    unit: Literal["line", "row"] = "line",
    first_chunk_rows: int = _MAX_CHUNK_ROWS,
    guesses: Iterable[str] = (),
) -> Iterator[Rows]:
    """Group rows into chunks of about `CHUNK_BYTES`.

    The first chunk holds at most `first_chunk_rows` rows, and that limit doubles with each chunk.
    """
    lines: list[int] = []
    chunk = Rows(file, [], lines, unit, guesses=list(guesses))
    max_rows = first_chunk_rows
    for line, row, size in placed_rows:
        add_row(chunk, row if size <= MAX_ROW_BYTES else Fault(TOO_LARGE))
        lines.append(line)
        chunk.size += size
        if chunk.size >= CHUNK_BYTES or len(lines) == max_rows:
            yield chunk
            lines = []
            chunk = Rows(file, [], lines, unit, guesses=chunk.guesses)
            max_rows = min(2 * max_rows, _MAX_CHUNK_ROWS)
    if lines:
        yield chunk

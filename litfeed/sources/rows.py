"""What may be a row, and how rows that come one by one are gathered into chunks."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from litfeed.errors import excerpt
from litfeed.layouts.values import MAX_DEPTH, too_deep
from litfeed.sources.part import CHUNK_BYTES, Row, Rows

MAX_ROW_BYTES = 64 << 20

TOO_LARGE = f"the row is larger than the limit of {MAX_ROW_BYTES >> 20} MB"
TOO_DEEP = f"the row is nested deeper than the limit of {MAX_DEPTH} levels"

# A very short row takes far more memory than its text does.
_MAX_CHUNK_ROWS = 1 << 15


class Fault(str):
    """Why a row is bad. It stands where the row would."""


def as_row(value: Any) -> Row | Fault:
    """A mapping is a row and a string is a row's text; anything else is a fault."""
    if isinstance(value, str):
        return {"text": value}
    if not isinstance(value, dict):
        return Fault(f"the row is {excerpt(value)}; expected an object with named fields, or a string")
    return Fault(TOO_DEEP) if too_deep(value) else value


def add_row(rows: Rows, row: Row | Fault) -> None:
    if isinstance(row, Fault):
        rows.faults[len(rows.rows)] = str(row)
        row = {}
    rows.rows.append(row)


def gather(
    file: str,
    entries: Iterable[tuple[int, Row | Fault, int]],
    unit: Literal["line", "row"] = "line",
    first_count: int = _MAX_CHUNK_ROWS,
    guesses: Iterable[str] = (),
) -> Iterator[Rows]:
    """Chunks of (line, row, size) entries. The first holds at most `first_count` rows, and that doubles."""
    lines: list[int] = []
    rows, count = Rows(file, [], lines, unit, guesses=list(guesses)), first_count
    for line, row, size in entries:
        add_row(rows, row if size <= MAX_ROW_BYTES else Fault(TOO_LARGE))
        lines.append(line)
        rows.size += size
        if rows.size >= CHUNK_BYTES or len(lines) == count:
            yield rows
            lines = []
            rows, count = Rows(file, [], lines, unit, guesses=rows.guesses), min(2 * count, _MAX_CHUNK_ROWS)
    if lines:
        yield rows

"""Finds a CSV or TSV file's separator and header from its first lines.

`csv.Sniffer` is not used: it picks a separator that occurs inside quoted text, and it gives up on a file with one
column or with a few ragged rows.
"""

import contextlib
import csv
from collections import Counter
from typing import NamedTuple

from litfeed.layouts.values import normalize_name
from litfeed.sources.part import ReadOptions

SAMPLE_LINES = 200
_MAX_TITLE_ROWS = 8


class TableFormat(NamedTuple):
    separator: str
    title_lines: int = 0
    """The number of lines above the header."""
    space_after_separator: bool = False
    width: int = 0
    """For a table with no header, the number of cells in most rows."""


class _SampleRow(NamedTuple):
    lines_above: int
    cells: list[str]


class _Score(NamedTuple):
    """How well a separator fits the sample. Earlier fields count before later ones."""

    known_names: int = 0
    has_several_columns: bool = False
    share_of_rows_that_fit: float = 0
    width: int = 0


def detect_table_format(sample: list[str], separators: str, options: ReadOptions) -> TableFormat:
    """Try each separator on the sample and return the best fit. Of equally good separators the first wins."""
    candidates = [_try_separator(sample, separator, options) for separator in separators]
    _, best = max(candidates, key=lambda candidate: candidate[0])
    return best


def count_known_names(cells: list[str], names: tuple[str, ...]) -> int:
    """Count the column names among the cells. A number is never one, though `names` may hold positions."""
    return len(
        {normalize_name(cell.strip(' \t"')) for cell in cells if not cell.strip().isdecimal()}.intersection(names)
    )


def _try_separator(sample: list[str], separator: str, options: ReadOptions) -> tuple[_Score, TableFormat]:
    rows = _parse_sample(sample, separator)
    if not rows:
        return _Score(), TableFormat(separator)
    rows_by_width = Counter(len(row.cells) for row in rows)
    if options.headerless:
        # Of equally common widths the smaller wins, since a separator inside a text makes a row wider.
        width = max(rows_by_width, key=lambda width: (rows_by_width[width], width > 1, -width))
        known_names = 0
        table_format = TableFormat(separator, width=width)
    else:
        header = _find_header(rows, options.names)
        width = len(header.cells)
        known_names = count_known_names(header.cells, options.names)
        spaced = width > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
        table_format = TableFormat(separator, header.lines_above, spaced)
    return _Score(known_names, width > 1, rows_by_width[width] / len(rows), width), table_format


def _find_header(rows: list[_SampleRow], names: tuple[str, ...]) -> _SampleRow:
    """Return the first row, unless one soon after it has more known names and those above it could be a title."""
    best = 0
    filled_cells = [[cell for cell in row.cells if cell.strip()] for row in rows[: _MAX_TITLE_ROWS + 1]]
    for index, cells in enumerate(filled_cells):
        known = count_known_names(cells, names)
        if (known, len(cells)) <= (count_known_names(filled_cells[best], names), len(filled_cells[best])):
            continue
        # A single known name may be a value in the data, so it needs more evidence.
        below_a_title = all(_could_be_title(above, len(cells)) for above in filled_cells[:index])
        if known > 1 or (known == 1 and below_a_title):
            best = index
    return rows[best]


def _could_be_title(cells: list[str], header_width: int) -> bool:
    is_one_phrase = len(cells) == 1 and " " in cells[0]
    return len(cells) < header_width or is_one_phrase


def _parse_sample(sample: list[str], separator: str) -> list[_SampleRow]:
    reader = csv.reader(sample, delimiter=separator)
    rows = []
    lines_above = 0
    with contextlib.suppress(csv.Error):  # reading the file itself reports it, with its line
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_SampleRow(lines_above, cells))
            lines_above = reader.line_num
    return rows

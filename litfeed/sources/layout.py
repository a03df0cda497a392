"""Which separator a table uses and where its header is, judged from its first lines."""

import contextlib
import csv
from collections import Counter
from typing import NamedTuple

from litfeed.layouts.values import folded
from litfeed.sources.part import ReadOptions

SAMPLE_LINES = 200
_MAX_TITLE_ROWS = 8


class Layout(NamedTuple):
    separator: str
    title_lines: int = 0
    spaced: bool = False
    """A space follows each separator, and is no part of the values."""
    width: int = 0
    """In a table with no header, how many cells most rows have."""


class _Record(NamedTuple):
    lines_above: int
    cells: list[str]


def find_layout(sample: list[str], separators: str, reading: ReadOptions) -> Layout:
    """The layout that explains the sample best. Of equally good separators the first is taken."""
    judged = [_judge(_records(sample, separator), separator, reading) for separator in separators]
    return max(judged, key=lambda pair: pair[0])[1]


def _judge(records: list[_Record], separator: str, reading: ReadOptions) -> tuple[tuple[float, ...], Layout]:
    if not records:
        return (), Layout(separator)
    widths = Counter(len(record.cells) for record in records)
    if reading.headerless:
        # Of equally common widths the smaller is taken, since a separator inside a text makes a row wider.
        width = max(widths, key=lambda width: (widths[width], width > 1, -width))
        return (width > 1, widths[width] / len(records), width), Layout(separator, width=width)
    lines_above, header = _header(records, reading.names)
    width = len(header)
    spaced = width > 1 and all(cell.startswith(" ") for cell in header[1:])
    score = (count_known(header, reading.names), width > 1, widths[width] / len(records), width)
    return score, Layout(separator, lines_above, spaced)


def _header(records: list[_Record], names: tuple[str, ...]) -> _Record:
    """The first row, unless one soon after it has more known names and what is above that one can be a title."""
    best = 0
    filled = [[cell for cell in record.cells if cell.strip()] for record in records[: _MAX_TITLE_ROWS + 1]]
    for index, cells in enumerate(filled):
        known = count_known(cells, names)
        if (known, len(cells)) <= (count_known(filled[best], names), len(filled[best])):
            continue
        # One known name may be a value in the data, so the rows above must then be narrower or be lone phrases.
        titled = all(len(row) < len(cells) or (len(row) == 1 and " " in row[0]) for row in filled[:index])
        if known > 1 or (known and titled):
            best = index
    return records[best]


def count_known(cells: list[str], names: tuple[str, ...]) -> int:
    return len({folded(cell.strip(' \t"')) for cell in cells if not cell.strip().isdecimal()}.intersection(names))


def _records(sample: list[str], separator: str) -> list[_Record]:
    reader = csv.reader(sample, delimiter=separator)
    records, lines_above = [], 0
    with contextlib.suppress(csv.Error):  # the real reading reports it, with its line
        for cells in reader:
            if "".join(cells).strip():
                records.append(_Record(lines_above, cells))
            lines_above = reader.line_num
    return records

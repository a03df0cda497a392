"""Which separator a table uses and where its header is, judged from its first lines."""

import contextlib
import csv
from collections import Counter
from typing import NamedTuple

from litfeed.sources.part import Reading

SAMPLE_LINES = 200
_MAX_TITLE_ROWS = 8


class Layout(NamedTuple):
    separator: str
    title_lines: int = 0
    spaced: bool = False
    """A space follows each separator, and is no part of the values."""


class _Record(NamedTuple):
    lines_above: int
    cells: list[str]


def find_layout(sample: list[str], separators: str, reading: Reading) -> Layout:
    """The layout that explains the sample best. Of equally good separators the first is taken."""
    judged = [_judge(_records(sample, separator), separator, reading) for separator in separators]
    return max(judged, key=lambda pair: pair[0])[1]


def _judge(records: list[_Record], separator: str, reading: Reading) -> tuple[tuple[float, ...], Layout]:
    if not records:
        return (), Layout(separator)
    widths = Counter(len(record.cells) for record in records)
    if reading.headerless:
        width, count = widths.most_common(1)[0]
        return (width > 1, count / len(records), width), Layout(separator)
    lines_above, header = _header(records, reading.names)
    width = len(header)
    spaced = width > 1 and all(cell.startswith(" ") for cell in header[1:])
    score = (_known(header, reading.names), width > 1, widths[width] / len(records), width)
    return score, Layout(separator, lines_above, spaced)


def _header(records: list[_Record], names: tuple[str, ...]) -> _Record:
    """The first row, unless one soon after it has more known names and what is above that one can be a title."""
    best = 0
    filled = [[cell for cell in record.cells if cell.strip()] for record in records[: _MAX_TITLE_ROWS + 1]]
    for index, cells in enumerate(filled):
        known = _known(cells, names)
        if (known, len(cells)) <= (_known(filled[best], names), len(filled[best])):
            continue
        # One known name may be a value in the data, so the rows above must then be narrower or be lone phrases.
        titled = all(len(row) < len(cells) or (len(row) == 1 and " " in row[0]) for row in filled[:index])
        if known > 1 or (known and titled):
            best = index
    return records[best]


def _known(cells: list[str], names: tuple[str, ...]) -> int:
    return len({cell.strip(' \t"').lower() for cell in cells}.intersection(names))


def _records(sample: list[str], separator: str) -> list[_Record]:
    reader = csv.reader(sample, delimiter=separator)
    records, lines_above = [], 0
    with contextlib.suppress(csv.Error):  # the real reading reports it, with its line
        for cells in reader:
            if "".join(cells).strip():
                records.append(_Record(lines_above, cells))
            lines_above = reader.line_num
    return records

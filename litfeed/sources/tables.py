"""CSV and TSV. Every value stays the string that was written."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from litfeed.errors import DataError, excerpt
from litfeed.sources.file import File
from litfeed.sources.layout import SAMPLE_LINES, Layout, count_known, find_layout
from litfeed.sources.part import ReadOptions, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, Fault, gather

Record = tuple[int, list[str] | Fault]

_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_WELL_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)[\t\n])*+(?P<open>"(?:[^"]++|"")*+)?')


def read_csv(file: File, reading: ReadOptions) -> Iterator[Rows]:
    return _read(file, reading, ",;\t|", quotes=True)


def read_tsv(file: File, reading: ReadOptions) -> Iterator[Rows]:
    return _read(file, reading, "\t" if reading.headerless else "\t,;|", quotes=True)


def read_unquoted_tsv(file: File, reading: ReadOptions) -> Iterator[Rows]:
    return _read(file, reading, "\t", quotes=False)


def _read(file: File, reading: ReadOptions, separators: str, *, quotes: bool) -> Iterator[Rows]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    lines = file.lines()
    sample, first = list(islice(lines, SAMPLE_LINES)), 1
    if sample and (declared := _SEPARATOR_LINE.fullmatch(sample[0])):
        sample, first, separators = sample[1:], 2, declared[1]
    layout = find_layout(sample, separators, reading)
    body, first = chain(sample[layout.title_lines :], lines), first + layout.title_lines
    if layout.separator == "\t":
        records = _tabbed(file.name, body, first, layout, quotes)
    else:
        records = _quoted(file.name, body, first, layout)
    filled: Iterator[Record] = (record for record in records if "".join(record[1]).strip())
    if reading.same_width:
        filled = _of_one_width(filled, layout.width, reading)
    titles = [text for text in sample[: layout.title_lines] if text.strip(f" {layout.separator}")]
    guesses = [f"{excerpt(titles[0])}, above the header, is taken for a title"] if titles else []
    rows = _by_position(filled) if reading.headerless else _by_name(file.name, filled)
    return gather(file.name, rows, guesses=guesses)


def _tabbed(file: str, lines: Iterator[str], first: int, layout: Layout, quotes: bool) -> Iterator[Record]:
    """Spreadsheets quote TSV as they do CSV, while most corpora mean a quote as text. The first quotes tell which."""
    for line, text in enumerate(lines, first):
        if quotes and '"' in text:
            sample = [text, *islice(lines, SAMPLE_LINES)]
            found = _WELL_QUOTED_TSV.fullmatch("\n".join(sample) + "\n")
            if found and (not found["open"] or (len(sample) > SAMPLE_LINES and "\t" not in found["open"])):
                yield from _quoted(file, chain(sample, lines), line, layout)
            else:
                yield from _tabbed(file, chain(sample, lines), line, layout, quotes=False)
            return
        yield line, text.split("\t")


def _quoted(file: str, lines: Iterable[str], first: int, layout: Layout) -> Iterator[Record]:
    ended = (text + "\n" for text in lines)
    reader = csv.reader(ended, delimiter=layout.separator, skipinitialspace=layout.spaced, strict=True)
    remedy = "Close the quote, and double any quote inside a quoted field"
    if layout.separator == "\t":
        remedy += '; or, if quotes are plain text in this file, set format="unquoted_tsv"'
    while True:
        line = first + reader.line_num
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if first + reader.line_num > line + 1:
                raise DataError(f"{file}, line {line}: a quote runs into later lines ({error}). {remedy}.") from None
            yield line, Fault(f"a quote is out of place ({error})")
            continue
        if layout.separator == "\t" and first + reader.line_num > line + 1 and _holds_rows(cells):
            raise DataError(f"{file}, line {line}: a quoted field takes in what look like later rows. {remedy}.")
        yield line, cells


def _holds_rows(cells: list[str]) -> bool:
    return any("\n" in cell and "\t" in cell for cell in cells) and all(
        "\t" in text for text in "\t".join(cells).split("\n") if text
    )


def _of_one_width(records: Iterator[Record], width: int, reading: ReadOptions) -> Iterator[Record]:
    """With no header to go by, a separator inside a text would cut it short, or shift the cells after it."""
    for index, (line, cells) in enumerate(records):
        if isinstance(cells, Fault):
            yield line, cells
        elif index == 0 and count_known(cells, reading.names) >= min(len(cells), 2):
            yield line, Fault("the row looks like a header. In `columns`, give the columns' names, not positions")
        elif len(cells) == width:
            yield line, cells
        else:
            extra = [at for at in range(width, len(cells)) if cells[at].strip() and str(at) not in reading.ignored]
            cause = f"the row has {len(cells)} field{'s' * (len(cells) != 1)}, but most have {width}"
            if extra:
                cause += f". Quote a text that holds the separator; if nothing is cut, add {extra} to ignore_columns"
            lacks_cells = any(str(at) not in reading.ignored for at in range(len(cells), width))
            yield line, Fault(cause) if extra or lacks_cells else cells[:width]


def _by_position(records: Iterator[Record]) -> Iterator[tuple[int, Row | Fault, int]]:
    for line, cells in records:
        yield line, cells if isinstance(cells, Fault) else dict(enumerate(cells)), _size(cells)


def _by_name(file: str, records: Iterator[Record]) -> Iterator[tuple[int, Row | Fault, int]]:
    line, header = next(records, (1, []))
    if isinstance(header, Fault):
        raise DataError(f"{file}, line {line}: in the header, {header}. Repair the header.")
    names = [name.strip() or position for position, name in enumerate(header)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"{file}, line {line}: the header has {excerpt(twice[0])} twice. "
            "Rename one, or give positions in `columns` if the file has no header."
        )
    unnamed = [name for name in names if isinstance(name, int)]
    expected = f"the header on line {line} has {len(names)}: {excerpt(names)}"
    for line, cells in records:
        row: Row | Fault
        if isinstance(cells, Fault):
            row = cells
        elif len(cells) != len(names):
            row = Fault(f"the row has {len(cells)} field{'s' * (len(cells) != 1)}, but {expected}")
        elif cells == header and len(header) > 1:
            row = Fault("the row repeats the header")
        else:
            row = dict(zip(names, cells, strict=False))
            for position in unnamed:
                if not row[position]:  # a separator at the end of each line makes no column
                    del row[position]
        yield line, row, _size(cells)


def _size(cells: list[str] | Fault) -> int:
    return sum(map(len, cells)) + len(cells)

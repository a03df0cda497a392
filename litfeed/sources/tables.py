"""The readers of CSV and TSV files. Every value stays the string that was written."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from litfeed.errors import DataError, excerpt
from litfeed.sources.file import File
from litfeed.sources.part import ReadOptions, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, Fault, PlacedRow, group_into_chunks
from litfeed.sources.table_format import SAMPLE_LINES, TableFormat, count_known_names, detect_table_format

NumberedCells = tuple[int, list[str] | Fault]
"""The line on which a row starts, and its cells."""

# Excel's way to declare a separator on the first line: "sep=;".
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
# Cells that are either wholly quoted or free of quotes. The sample may end inside a quoted cell, which is `open`.
_WELL_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]++|"")*+"|[^"\t\n]*+)[\t\n])*+(?P<open>"(?:[^"]++|"")*+)?')


def read_csv(file: File, options: ReadOptions) -> Iterator[Rows]:
    return _read_table(file, options, ",;\t|", may_quote=True)


def read_tsv(file: File, options: ReadOptions) -> Iterator[Rows]:
    return _read_table(file, options, "\t" if options.headerless else "\t,;|", may_quote=True)


def read_unquoted_tsv(file: File, options: ReadOptions) -> Iterator[Rows]:
    return _read_table(file, options, "\t", may_quote=False)


def _read_table(file: File, options: ReadOptions, separators: str, *, may_quote: bool) -> Iterator[Rows]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    lines = file.lines()
    sample = list(islice(lines, SAMPLE_LINES))
    first_line = 1
    if sample and (declared := _SEPARATOR_LINE.fullmatch(sample[0])):
        separators = declared[1]
        sample = sample[1:]
        first_line += 1
    table_format = detect_table_format(sample, separators, options)
    body = chain(sample[table_format.title_lines :], lines)
    first_line += table_format.title_lines

    if table_format.separator == "\t":
        split = _split_at_tabs(file.name, body, first_line, table_format, may_quote)
    else:
        split = _split_with_quotes(file.name, body, first_line, table_format)
    filled: Iterator[NumberedCells] = (
        (line, cells) for line, cells in split if isinstance(cells, Fault) or "".join(cells).strip()
    )
    if options.same_width:
        filled = _require_width(filled, table_format.width, options)
    rows = _key_by_position(filled) if options.headerless else _key_by_header(file.name, filled)

    titles = [text for text in sample[: table_format.title_lines] if text.strip(f" {table_format.separator}")]
    guesses = [f"{excerpt(titles[0])}, above the header, is taken for a title"] if titles else []
    return group_into_chunks(file.name, rows, guesses=guesses)


def _split_at_tabs(
    file: str, lines: Iterator[str], first_line: int, table_format: TableFormat, may_quote: bool
) -> Iterator[NumberedCells]:
    """Split lines into cells, and decide at the first quote whether quotes enclose cells or are text.

    Spreadsheets quote TSV as they do CSV, while in most corpora a quote is part of the text.
    """
    for line, text in enumerate(lines, first_line):
        if may_quote and '"' in text:
            sample = [text, *islice(lines, SAMPLE_LINES)]
            if _quotes_enclose_cells(sample):
                yield from _split_with_quotes(file, chain(sample, lines), line, table_format)
            else:
                yield from _split_at_tabs(file, chain(sample, lines), line, table_format, may_quote=False)
            return
        yield line, text.split("\t")


def _quotes_enclose_cells(sample: list[str]) -> bool:
    found = _WELL_QUOTED_TSV.fullmatch("\n".join(sample) + "\n")
    if not found:
        return False
    if not found["open"]:
        return True
    file_may_go_on = len(sample) > SAMPLE_LINES
    return file_may_go_on and "\t" not in found["open"]


def _split_with_quotes(
    file: str, lines: Iterable[str], first_line: int, table_format: TableFormat
) -> Iterator[NumberedCells]:
    reader = csv.reader(
        (text + "\n" for text in lines),
        delimiter=table_format.separator,
        skipinitialspace=table_format.space_after_separator,
        strict=True,
    )
    is_tsv = table_format.separator == "\t"
    remedy = "Close the quote, and double any quote inside a quoted field"
    if is_tsv:
        remedy += '; or, if quotes are plain text in this file, set format="unquoted_tsv"'
    while True:
        lines_before = reader.line_num
        line = first_line + lines_before
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if reader.line_num - lines_before > 1:
                raise DataError(f"{file}, line {line}: a quote runs into later lines ({error}). {remedy}.") from None
            yield line, Fault(f"a quote is out of place ({error})")
            continue
        if is_tsv and reader.line_num - lines_before > 1 and _swallows_rows(cells):
            raise DataError(f"{file}, line {line}: a quoted field takes in what look like later rows. {remedy}.")
        yield line, cells


def _swallows_rows(cells: list[str]) -> bool:
    """Whether a quoted cell spans lines that all have tabs, as when two stray quotes in different rows pair up."""
    if not any("\n" in cell and "\t" in cell for cell in cells):
        return False
    return all("\t" in text for text in "\t".join(cells).split("\n") if text)


def _require_width(rows: Iterator[NumberedCells], width: int, options: ReadOptions) -> Iterator[NumberedCells]:
    """Turn rows of another width into faults, since a separator inside a text cuts it short and shifts later cells."""
    for index, (line, cells) in enumerate(rows):
        if isinstance(cells, Fault):
            yield line, cells
        elif index == 0 and count_known_names(cells, options.names) >= min(len(cells), 2):
            yield line, Fault("the row looks like a header. In `columns`, give the columns' names, not positions")
        elif len(cells) == width:
            yield line, cells
        else:
            yield line, _fit_to_width(cells, width, options.ignored)


def _fit_to_width(cells: list[str], width: int, ignored: tuple[str, ...]) -> list[str] | Fault:
    """Accept a row of another width only if its extra cells are blank or ignored, and its missing cells are ignored."""
    extra = [index for index in range(width, len(cells)) if cells[index].strip() and str(index) not in ignored]
    missing = [index for index in range(len(cells), width) if str(index) not in ignored]
    if not extra and not missing:
        return cells[:width]
    cause = f"the row has {_field_count(cells)}, but most have {width}"
    if extra:
        cause += f". Quote a text that holds the separator; if nothing is cut, add {extra} to ignore_columns"
    return Fault(cause)


def _key_by_position(rows: Iterator[NumberedCells]) -> Iterator[PlacedRow]:
    for line, cells in rows:
        yield line, cells if isinstance(cells, Fault) else dict(enumerate(cells)), _size(cells)


def _key_by_header(file: str, rows: Iterator[NumberedCells]) -> Iterator[PlacedRow]:
    line, header = next(rows, (1, []))
    if isinstance(header, Fault):
        raise DataError(f"{file}, line {line}: in the header, {header}. Repair the header.")
    names = [name.strip() or position for position, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"{file}, line {line}: the header has {excerpt(repeated[0])} twice. "
            "Rename one, or give positions in `columns` if the file has no header."
        )
    unnamed = [name for name in names if isinstance(name, int)]
    expected = f"the header on line {line} has {len(names)}: {excerpt(names)}"
    for line, cells in rows:
        row: Row | Fault
        if isinstance(cells, Fault):
            row = cells
        elif len(cells) != len(names):
            row = Fault(f"the row has {_field_count(cells)}, but {expected}")
        elif cells == header and len(header) > 1:
            row = Fault("the row repeats the header")
        else:
            row = dict(zip(names, cells, strict=False))
            for position in unnamed:
                if not row[position]:  # a separator at the end of each line makes no column
                    del row[position]
        yield line, row, _size(cells)


def _field_count(cells: list[str]) -> str:
    return "1 field" if len(cells) == 1 else f"{len(cells)} fields"


def _size(cells: list[str] | Fault) -> int:
    if isinstance(cells, Fault):
        return 2 * len(cells.cause)  # the row's text is gone, so this stands in for it
    return sum(map(len, cells)) + len(cells)

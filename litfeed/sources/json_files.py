"""The reader of JSON files. It tells from the content how the rows are laid out, since the suffix is no guide."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Literal

from litfeed.errors import DataError, excerpt
from litfeed.layouts.nested import key_of_envelope, rows_under
from litfeed.sources.file import File
from litfeed.sources.json_lines import JsonLines, cut_lines
from litfeed.sources.json_values import JsonValues, cut_values, skip_space
from litfeed.sources.part import Chunk, ReadOptions, Rows
from litfeed.sources.rows import as_row, group_into_chunks

# A whole array on the first line, with another value on the next.
_ARRAY_PER_LINE = re.compile(rb"\s*\[[^\n]*\][ \t\r]*\n\s*[\[{]")
# An object whose first line ends in an opening bracket, or in a comma with an indented line after it.
_INDENTED_OBJECT = re.compile(rb'\s*\{\s*\n\s*"|\s*\{[^\n]*(,[ \t\r]*\n[ \t]|[\[{][ \t\r]*\n)')


def read_json(file: File, options: ReadOptions) -> Iterator[Chunk]:
    chunks = _cut(file)
    first_two = list(islice(chunks, 2))
    if options.unwraps and len(first_two) == 1 and first_two[0].holds_one_object:
        inner_rows = _unwrap_envelope(first_two[0].parse(), options)
        if inner_rows is not None:
            return inner_rows
    return chain(first_two, chunks)


def json_style(head: bytes) -> Literal["array", "indented objects", "lines"]:
    """Tell from a file's first block how it holds its rows."""
    if head.startswith(b"[", skip_space(head)) and not _ARRAY_PER_LINE.match(head):
        return "array"
    return "indented objects" if _INDENTED_OBJECT.match(head) else "lines"


def _cut(file: File) -> Iterator[JsonValues | JsonLines]:
    blocks = file.utf8_blocks()
    head = next(blocks)
    style = json_style(head)
    if style == "array":
        bracket = skip_space(head)
        line = 1 + head.count(b"\n", 0, bracket)
        return cut_values(file.name, chain([head[bracket + 1 :]], blocks), line, in_array=True)
    if style == "indented objects":
        return cut_values(file.name, chain([head], blocks), 1, in_array=False)
    return cut_lines(file.name, chain([head], blocks))


def _unwrap_envelope(parsed: Rows, options: ReadOptions) -> Iterator[Rows] | None:
    """Return the rows of a file such as `{"version": 1, "data": [...]}`, or None if its object is itself a row."""
    envelope = parsed.rows[0]
    try:
        key = key_of_envelope(envelope, options.names, options.ignored)
        rows = [] if key is None else list(rows_under(envelope, key, options.names, options.ignored))
    except DataError as error:
        raise DataError(f"{parsed.file}: {error}") from None
    if not rows:
        return None
    mean_size = parsed.size // len(rows)
    placed_rows = ((number, as_row(row), mean_size) for number, row in enumerate(rows, 1))
    return group_into_chunks(parsed.file, placed_rows, "row", guesses=[f"the rows are those under {excerpt(key)}"])

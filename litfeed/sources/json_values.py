"""JSON whose rows span or share lines: one array, or indented objects one after another."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

import msgspec
import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.layouts.nested import key_of_envelope, rows_under
from litfeed.sources.file import File, oversized
from litfeed.sources.json_lines import JsonLines, any_too_deep, cut_lines, decode_row, malformed
from litfeed.sources.part import Chunk, ReadOptions, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, add_row, as_row, gather

_OBJECTS = msgspec.json.Decoder(dict)
_SPACE = re.compile(rb"\s*")
_ARRAY_A_LINE = re.compile(rb"\s*\[[^\n]*\][ \t\r]*\n\s*[\[{]")
_INDENTED_OBJECT = re.compile(rb'\s*\{\s*\n\s*"|\s*\{[^\n]*(,[ \t\r]*\n[ \t]|[\[{][ \t\r]*\n)')
_IS_MARK = bytes(code in b'"[]{},' for code in range(256))
_DEPTH_CHANGE = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)


def read_json(file: File, reading: ReadOptions) -> Iterator[Chunk]:
    chunks = _cut(file)
    head = list(islice(chunks, 2))
    is_one_object = len(head) == 1 and reading.unwraps and head[0].holds_one_object
    return (is_one_object and _rows_inside(head[0].parse(), reading)) or chain(head, chunks)


def _rows_inside(whole: Rows, reading: ReadOptions) -> Iterator[Rows] | None:
    """The rows of a file such as `{"version": 1, "data": [...]}`. None if the object is itself a row."""
    try:
        key = key_of_envelope(whole.rows[0], reading.names, reading.ignored)
        rows = [] if key is None else list(rows_under(whole.rows[0], key, reading.names, reading.ignored))
    except DataError as error:
        raise DataError(f"{whole.file}: {error}") from None
    if not rows:
        return None
    entries = ((number, as_row(row), whole.size // len(rows)) for number, row in enumerate(rows, 1))
    return gather(whole.file, entries, "row", guesses=[f"the rows are those under {excerpt(key)}"])


def json_style(head: bytes) -> Literal["array", "indented objects", "lines"]:
    """Tell from a file's first block how it holds its rows. The suffixes `.json` and `.jsonl` are used for all."""
    if head.startswith(b"[", _text_start(head, 0)) and not _ARRAY_A_LINE.match(head):
        return "array"
    return "indented objects" if _INDENTED_OBJECT.match(head) else "lines"


def _cut(file: File) -> Iterator["JsonValues | JsonLines"]:
    blocks = file.blocks()
    head = next(blocks)
    style = json_style(head)
    if style == "array":
        start = _text_start(head, 0)
        line = 1 + head.count(b"\n", 0, start)
        return _cut_values(file.name, chain([head[start + 1 :]], blocks), line, in_array=True)
    if style == "indented objects":
        return _cut_values(file.name, chain([head], blocks), 1, in_array=False)
    return cut_lines(file.name, chain([head], blocks))


@dataclass
class JsonValues:
    """Whole values, with one byte between each and the next if they come from an array."""

    file: str
    data: bytes
    ends: np.ndarray
    gap: int
    first_line: int
    size: int

    @property
    def holds_one_object(self) -> bool:
        return len(self.ends) == 1 and not self.gap

    def parse(self) -> Rows:
        codes = np.frombuffer(self.data, np.uint8)
        starts = [_text_start(self.data, start) for start in [0, *(self.ends[:-1] + self.gap).tolist()]]
        lines = (self.first_line + np.searchsorted(np.flatnonzero(codes == ord("\n")), starts)).tolist()
        texts = [self.data[start:end] for start, end in zip(starts, self.ends.tolist(), strict=True)]
        with contextlib.suppress(ValueError, RecursionError):
            objects = list(map(_OBJECTS.decode, texts))
            if not any_too_deep(objects, codes, self.ends):
                return Rows(self.file, objects, lines, size=self.size)
        rows = Rows(self.file, [], lines, size=self.size)
        for line, text in zip(lines, texts, strict=True):
            try:
                add_row(rows, decode_row(text, self.file, line))
            except json.JSONDecodeError as error:
                # Not a row fault: after a stray quote or bracket, nobody can tell where the next row starts.
                place = f"{self.file}, line {line + error.lineno - 1}"
                raise DataError(f"{place}: {malformed(error)}. Repair the file there.") from None
        return rows


def _cut_values(file: str, blocks: Iterator[bytes], line: int, *, in_array: bool) -> Iterator[JsonValues]:
    data, closed = b"", False
    while not closed and (more := _take(blocks, len(data))):  # doubling keeps the rescans of a large row linear
        data += more
        ends, close = _find_ends(data, in_array)
        closed = close is not None
        if close is not None and data[ends[-1] + 1 if len(ends) else 0 : close].strip():
            ends = np.append(ends, close)
        if (ends[0] if len(ends) else len(data)) > MAX_ROW_BYTES:
            raise oversized(file, line + data.count(b"\n", 0, _text_start(data, 0)))
        used = close + 1 if close is not None else int(ends[-1]) + in_array if len(ends) else 0
        if len(ends):
            yield JsonValues(file, data[:used], ends, in_array, line, used)
        line += data.count(b"\n", 0, used)
        data = data[used:]
    for rest in chain([data], blocks):
        line += rest.count(b"\n", 0, _text_start(rest, 0))
        if closed and rest.strip():
            raise DataError(f"{file}, line {line}: more follows the end of the array. Keep all rows in one array.")
        if not closed and (in_array or rest.strip()):
            raise DataError(
                f"{file}, line {line}: the JSON is still open when the file ends. "
                "Fetch the file again if it was cut short, or look for a missing quote or bracket from that line on."
            )


def _find_ends(data: bytes, in_array: bool) -> tuple[np.ndarray, int | None]:
    """Where the values end, and where the array does if that is in `data`, which starts between two values."""
    plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    places = np.flatnonzero(np.frombuffer(plain.translate(_IS_MARK), bool))
    marks = np.frombuffer(plain, np.uint8)[places]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    places, marks = places[outside], marks[outside]
    changes = _DEPTH_CHANGE[marks]
    depths = np.cumsum(changes, dtype=np.int32)
    if not in_array:
        return places[(depths <= 0) & (changes < 0)] + 1, None
    commas, closes = places[(depths == 0) & (marks == ord(","))], places[depths < 0]
    return (commas[commas < closes[0]], int(closes[0])) if len(closes) else (commas, None)


def _take(blocks: Iterable[bytes], size: int) -> bytes:
    """The next blocks, until they hold more than `size` bytes or would make a row that is past the limit."""
    taken = bytearray()
    for block in blocks:
        taken += block
        if len(taken) > min(size, MAX_ROW_BYTES - size):
            break
    return bytes(taken)


def _text_start(data: bytes, start: int) -> int:
    return _SPACE.match(data, start).end()  # type: ignore[union-attr]

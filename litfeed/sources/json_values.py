"""Reads JSON whose rows are not one per line: an array, or indented objects one after another.

The file is scanned for the places where rows end, and each row is then decoded by msgspec. A streaming parser such as
ijson would need no scan, but it gives no line numbers and refuses the NaN that Python's `json` writes.
"""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from litfeed.errors import DataError
from litfeed.sources.errors import oversized
from litfeed.sources.json_lines import OBJECT_DECODER, any_too_deep, decode_row, describe_syntax_error
from litfeed.sources.part import Rows
from litfeed.sources.rows import MAX_ROW_BYTES, add_row

_SPACE = re.compile(rb"\s*")
# Lookup tables, indexed by a byte's value.
_IS_PUNCTUATION = bytes(code in b'"[]{},' for code in range(256))
_DEPTH_CHANGE = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)


@dataclass
class JsonValues:
    """A chunk of whole JSON values, not yet decoded."""

    file: str
    data: bytes
    ends: np.ndarray
    """The offset in `data` just after each value. In an array, the comma or closing bracket is there."""
    in_array: bool
    first_line: int
    size: int

    @property
    def holds_one_object(self) -> bool:
        return len(self.ends) == 1 and not self.in_array

    def parse(self) -> Rows:
        codes = np.frombuffer(self.data, np.uint8)
        comma_width = 1 if self.in_array else 0
        starts = [skip_space(self.data, start) for start in [0, *(self.ends[:-1] + comma_width).tolist()]]
        line_ends = np.flatnonzero(codes == ord("\n"))
        lines = (self.first_line + np.searchsorted(line_ends, starts)).tolist()
        texts = [self.data[start:end] for start, end in zip(starts, self.ends.tolist(), strict=True)]
        with contextlib.suppress(ValueError, RecursionError):
            objects = list(map(OBJECT_DECODER.decode, texts))
            if not any_too_deep(objects, codes, self.ends):
                return Rows(self.file, objects, lines, size=self.size)
        return self._parse_one_by_one(lines, texts)

    def _parse_one_by_one(self, lines: list[int], texts: list[bytes]) -> Rows:
        rows = Rows(self.file, [], lines, size=self.size)
        for line, text in zip(lines, texts, strict=True):
            try:
                add_row(rows, decode_row(text, self.file, line))
            except json.JSONDecodeError as error:
                # This spoils more than one row: after a stray quote or bracket, the next row's start is unknown.
                place = f"{self.file}, line {line + error.lineno - 1}"
                raise DataError(f"{place}: {describe_syntax_error(error)}. Repair the file there.") from None
        return rows


def cut_values(file: str, blocks: Iterator[bytes], first_line: int, *, in_array: bool) -> Iterator[JsonValues]:
    """Cut blocks of bytes into chunks of whole values. For an array, `blocks` starts after the opening bracket."""
    line = first_line
    data = b""
    closed = False
    while not closed and (more := _read_more(blocks, len(data))):
        data += more
        ends, closing_bracket = _find_ends(data, in_array)
        closed = closing_bracket is not None
        first_row_size = ends[0] if len(ends) else len(data)
        if first_row_size > MAX_ROW_BYTES:
            raise oversized(file, line + _leading_line_ends(data))
        if closing_bracket is not None:
            used = closing_bracket + 1
        elif len(ends):
            used = int(ends[-1]) + (1 if in_array else 0)
        else:
            used = 0
        if len(ends):
            yield JsonValues(file, data[:used], ends, in_array, line, used)
        line += data.count(b"\n", 0, used)
        data = data[used:]

    # Only white space may be left, and an array must have been closed.
    for rest in chain([data], blocks):
        line += _leading_line_ends(rest)
        if closed and rest.strip():
            raise DataError(f"{file}, line {line}: more follows the end of the array. Keep all rows in one array.")
        if not closed and (in_array or rest.strip()):
            raise DataError(
                f"{file}, line {line}: the JSON is still open when the file ends. "
                "Fetch the file again if it was cut short, or look for a missing quote or bracket from that line on."
            )


def skip_space(data: bytes, start: int = 0) -> int:
    """Return the offset of the first byte from `start` on that is not white space."""
    return _SPACE.match(data, start).end()  # type: ignore[union-attr]


def _leading_line_ends(data: bytes) -> int:
    return data.count(b"\n", 0, skip_space(data))


def _find_ends(data: bytes, in_array: bool) -> tuple[np.ndarray, int | None]:
    """Return the offsets at which whole values end, and that of the array's closing bracket if `data` has it.

    `data` must start between two values.
    """
    offsets, punctuation = _punctuation_outside_strings(data)
    changes = _DEPTH_CHANGE[punctuation]
    depths = np.cumsum(changes, dtype=np.int32)
    if not in_array:
        return offsets[(depths <= 0) & (changes < 0)] + 1, None
    ends = offsets[(depths == 0) & (punctuation == ord(","))]
    past_the_array = offsets[depths < 0]
    if not len(past_the_array):
        return ends, None
    closing_bracket = int(past_the_array[0])
    ends = ends[ends < closing_bracket]
    last_start = ends[-1] + 1 if len(ends) else 0
    if data[last_start:closing_bracket].strip():  # nothing is there in an empty array or after a trailing comma
        ends = np.append(ends, closing_bracket)
    return ends, closing_bracket


def _punctuation_outside_strings(data: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets and byte values of the brackets, commas and closing quotes that give `data` its structure."""
    if b"\\" in data:  # blank out escapes, so that every quote that is left opens or closes a string
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    offsets = np.flatnonzero(np.frombuffer(data.translate(_IS_PUNCTUATION), bool))
    punctuation = np.frombuffer(data, np.uint8)[offsets]
    outside = ~np.logical_xor.accumulate(punctuation == ord('"'))
    return offsets[outside], punctuation[outside]


def _read_more(blocks: Iterable[bytes], held: int) -> bytes:
    """Read enough blocks to double the `held` bytes, or to take them past the row limit.

    An unfinished row is scanned again after each read, so doubling keeps the total time linear.
    """
    taken = bytearray()
    for block in blocks:
        taken += block
        if len(taken) > min(held, MAX_ROW_BYTES - held):
            break
    return bytes(taken)

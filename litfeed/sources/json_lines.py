"""JSON with one row a line. Cutting only looks for line ends; all decoding is left to `parse`."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from litfeed.layouts.values import MAX_DEPTH, too_deep
from litfeed.sources.file import oversized, undecodable
from litfeed.sources.part import Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_DEEP, Fault, add_row, as_row

_OBJECTS = msgspec.json.Decoder(dict)


@dataclass
class JsonLines:
    """Whole lines, the last one ended too."""

    file: str
    data: bytes
    first_line: int
    size: int

    @property
    def holds_one_object(self) -> bool:
        text = self.data.strip()
        return text.startswith(b"{") and b"\n" not in text

    def parse(self) -> Rows:
        data = self.data.replace(b"\r\n", b"\n") if b"\r" in self.data else self.data
        codes = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        # decode_lines lets a value span lines or share one. No value can span "}\n{", so if all lines meet like
        # that and there are as many values as lines, each line holds exactly one.
        if (codes[ends - 1] == ord("}")).all() and (codes[ends[:-1] + 1] == ord("{")).all():
            with contextlib.suppress(ValueError, RecursionError):
                rows = _OBJECTS.decode_lines(data)
                if len(rows) == len(ends) and not any_too_deep(rows, codes, ends):
                    return Rows(self.file, rows, range(self.first_line, self.first_line + len(rows)), size=self.size)
        return self._parse_each(data)

    def _parse_each(self, data: bytes) -> Rows:
        lines: list[int] = []
        rows = Rows(self.file, [], lines, size=self.size)
        for line, text in enumerate(data.split(b"\n"), self.first_line):
            if text.strip():
                lines.append(line)
                try:
                    add_row(rows, decode_row(text, self.file, line))
                except json.JSONDecodeError as error:
                    add_row(rows, Fault(malformed(error)))
        return rows


def cut_lines(file: str, blocks: Iterable[bytes]) -> Iterator[JsonLines]:
    line, waiting = 1, 0
    pieces: list[bytes | memoryview] = []
    for block in blocks:
        end = block.rfind(b"\n") + 1
        if waiting + (block.find(b"\n") if end else len(block)) > MAX_ROW_BYTES:
            raise oversized(file, line)
        if end:
            data = b"".join([*pieces, memoryview(block)[:end]])
            yield JsonLines(file, data, line, len(data))
            line += count_line_ends(block)
            pieces, waiting = [], 0
        pieces.append(block[end:])
        waiting += len(block) - end
    if waiting:
        yield JsonLines(file, b"".join([*pieces, b"\n"]), line, waiting)


def count_line_ends(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # 10x as fast as bytes.count


def any_too_deep(rows: list[Row], codes: np.ndarray, ends: np.ndarray) -> bool:
    """Whether a row is nested past the limit. Only rows with enough opening brackets for that are walked."""
    openers = np.flatnonzero(codes | 0x20 == ord("{"))  # "[" differs from "{" in that bit alone
    counts = np.diff(np.searchsorted(openers, ends), prepend=0)
    return any(too_deep(rows[index]) for index in np.flatnonzero(counts > MAX_DEPTH))


def decode_row(text: bytes, file: str, line: int) -> Row | Fault:
    """One value as a row. What is not JSON at all raises `json.JSONDecodeError`."""
    with contextlib.suppress(ValueError, RecursionError):
        row = _OBJECTS.decode(text)
        if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
            return row
    # The standard library says better what is wrong, and reads the NaN that it writes itself.
    try:
        value = json.loads(text.decode())
        msgspec.json.encode(value)
    except json.JSONDecodeError:
        raise
    except UnicodeDecodeError as error:
        raise undecodable(file, line, error) from None
    except UnicodeEncodeError:
        return Fault("a string holds half of a surrogate pair (\\ud800 to \\udfff), which is not text")
    except RecursionError:
        return Fault(TOO_DEEP)
    except ValueError:
        return Fault("a number has too many digits")
    return as_row(value)


def malformed(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at")
    if error.doc.startswith("\r", error.pos - 1):
        cause = "a line ends in a bare carriage return"
    return f"not valid JSON ({cause} at column {error.colno})"

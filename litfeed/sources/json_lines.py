"""Reads JSON with one row per line. Cutting it into chunks only looks for line ends, and `parse` does the decoding."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from litfeed.layouts.values import MAX_DEPTH, too_deep
from litfeed.sources.errors import oversized, undecodable
from litfeed.sources.part import Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_DEEP, Fault, add_row, as_row

OBJECT_DECODER = msgspec.json.Decoder(dict)


@dataclass
class JsonLines:
    """A chunk of whole lines, not yet decoded. `data` ends with a line feed."""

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
        # Decoding all lines in one call is fastest, but it lets a value span lines or share one. No value can
        # contain "}\n{". So if every line break looks like that and the counts match, each line is one value.
        breaks_are_between_objects = (codes[ends - 1] == ord("}")).all() and (codes[ends[:-1] + 1] == ord("{")).all()
        if breaks_are_between_objects:
            with contextlib.suppress(ValueError, RecursionError):
                rows = OBJECT_DECODER.decode_lines(data)
                if len(rows) == len(ends) and not any_too_deep(rows, codes, ends):
                    return Rows(self.file, rows, range(self.first_line, self.first_line + len(rows)), size=self.size)
        return self._parse_one_by_one(data)

    def _parse_one_by_one(self, data: bytes) -> Rows:
        lines: list[int] = []
        rows = Rows(self.file, [], lines, size=self.size)
        for line, text in enumerate(data.split(b"\n"), self.first_line):
            if text.strip():
                lines.append(line)
                try:
                    add_row(rows, decode_row(text, self.file, line))
                except json.JSONDecodeError as error:
                    add_row(rows, Fault(describe_syntax_error(error)))
        return rows


def cut_lines(file: str, blocks: Iterable[bytes]) -> Iterator[JsonLines]:
    """Give one chunk per block, with the lines that end in that block."""
    line = 1
    unfinished: list[bytes | memoryview] = []  # the pieces of a line that began in earlier blocks
    unfinished_size = 0
    for block in blocks:
        end = block.rfind(b"\n") + 1
        first_line_size = unfinished_size + (block.find(b"\n") if end else len(block))
        if first_line_size > MAX_ROW_BYTES:
            raise oversized(file, line)
        if end:
            data = b"".join([*unfinished, memoryview(block)[:end]])
            yield JsonLines(file, data, line, len(data))
            line += count_line_ends(block)
            unfinished, unfinished_size = [], 0
        unfinished.append(block[end:])
        unfinished_size += len(block) - end
    if unfinished_size:
        yield JsonLines(file, b"".join([*unfinished, b"\n"]), line, unfinished_size)


def count_line_ends(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))  # 10x as fast as bytes.count


def any_too_deep(rows: list[Row], codes: np.ndarray, ends: np.ndarray) -> bool:
    """Whether any row is nested past the limit. Only rows with enough opening brackets for that are walked.

    `codes` holds the bytes that the rows were decoded from, and `ends` the offset at which each row ends.
    """
    openers = np.flatnonzero(codes | 0x20 == ord("{"))  # "[" differs from "{" in that bit alone
    counts = np.diff(np.searchsorted(openers, ends), prepend=0)
    return any(too_deep(rows[index]) for index in np.flatnonzero(counts > MAX_DEPTH))


def decode_row(text: bytes, file: str, line: int) -> Row | Fault:
    """Decode one JSON value as a row. Raise `json.JSONDecodeError` if the text is not JSON at all."""
    with contextlib.suppress(ValueError, RecursionError):
        row = OBJECT_DECODER.decode(text)
        if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
            return row
    # The standard library has clearer errors than msgspec, and it accepts NaN, which it writes itself.
    try:
        value = json.loads(text.decode())
        msgspec.json.encode(value)  # raises on a lone surrogate, which `json` lets through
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


def describe_syntax_error(error: json.JSONDecodeError) -> str:
    cause = error.msg.removesuffix(" at")
    if error.doc.startswith("\r", error.pos - 1):
        cause = "a line ends in a bare carriage return"
    return f"not valid JSON ({cause} at column {error.colno})"

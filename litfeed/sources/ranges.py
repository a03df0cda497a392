"""Cuts a local file into ranges, which worker processes open and read by themselves."""

import codecs
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from litfeed.sources.arrow import ArrowRows, class_names, cut_batches, open_parquet, parquet_batch_rows
from litfeed.sources.errors import oversized, reading_errors, undecodable
from litfeed.sources.file import File
from litfeed.sources.json_files import json_style
from litfeed.sources.json_lines import JsonLines, count_line_ends
from litfeed.sources.part import CHUNK_BYTES, Chunk, Part, Range, ReadOptions, Rows
from litfeed.sources.rows import MAX_ROW_BYTES

_LOOKBACK_BYTES = 1 << 14

# The footer of the Parquet file that this process read last, by the file's digest. A footer describes every row group,
# so parsing it again for each range would take quadratic time.
_last_footer: dict[str, Any] = {}


@dataclass
class WholePart:
    """The only range of a part that cannot be cut."""

    part: Part
    size: int

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        return self.part.chunks(options)


def json_ranges(file: File, options: ReadOptions) -> list[Range]:
    """Return one range per block of a large JSON-lines file, or none if the file must be read whole."""
    if file.encoding != "utf-8" or file.size is None or file.size <= 2 * CHUNK_BYTES:
        return []
    head = next(file.utf8_blocks())
    may_be_one_object = options.unwraps and b"\n" not in head
    if json_style(head) != "lines" or may_be_one_object:
        return []
    starts = range(0, file.size, CHUNK_BYTES)
    return [JsonLinesRange(file, start, min(CHUNK_BYTES, file.size - start)) for start in starts]


@dataclass
class JsonLinesRange:
    """The lines that end in the `size` bytes from `start`. It gives one chunk, or none if no line ends there."""

    file: File
    start: int
    size: int

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        with reading_errors(self.file.name), self.file.open() as stream:
            chunk = self._read(stream)
        if chunk is not None:
            yield chunk

    def _read(self, stream: IO[bytes]) -> "RelativeJsonLines | None":
        stream.seek(self.start)
        block = stream.read(self.size)
        is_last = self.start + self.size == self.file.size
        if is_last and not block.endswith(b"\n"):
            block += b"\n"
        end = block.rfind(b"\n") + 1
        if not end:
            return None
        beginning = self._beginning_of_first_line(stream)
        if len(beginning) + block.find(b"\n") > MAX_ROW_BYTES:
            raise oversized(self.file.name, self._first_line(stream))
        data = b"".join([beginning, memoryview(block)[:end]])
        if self.start == 0:
            data = data.removeprefix(codecs.BOM_UTF8)
        self._check_utf8(data, stream)
        return RelativeJsonLines(self.file.name, data, 1, len(data))

    def _beginning_of_first_line(self, stream: IO[bytes]) -> bytes:
        """Read backwards from `start` to the previous line end, or until the line is over the size limit."""
        pieces = []
        position = self.start
        while position > 0 and self.start - position <= MAX_ROW_BYTES + len(codecs.BOM_UTF8):
            count = min(_LOOKBACK_BYTES, position)
            position -= count
            stream.seek(position)
            piece = stream.read(count)
            if position == 0:
                piece = piece.removeprefix(codecs.BOM_UTF8)
            _, line_end, tail = piece.rpartition(b"\n")
            pieces.append(tail)
            if line_end:
                break
        return b"".join(reversed(pieces))

    def _check_utf8(self, data: bytes, stream: IO[bytes]) -> None:
        # Not left to `parse`, which may run on a machine that cannot open the file to count its lines.
        if not data.isascii():
            try:
                data.decode()
            except UnicodeDecodeError as error:
                raise undecodable(self.file.name, self._first_line(stream), error) from None

    def _first_line(self, stream: IO[bytes]) -> int:
        """Return the number of the range's first line in the file. It reads all earlier blocks, so only errors ask."""
        stream.seek(0)
        return 1 + sum(count_line_ends(stream.read(CHUNK_BYTES)) for _ in range(self.start // CHUNK_BYTES))


class RelativeJsonLines(JsonLines):
    """JSON lines that are numbered from the start of their range."""

    def parse(self) -> Rows:
        rows = super().parse()
        rows.line_count = count_line_ends(self.data)
        return rows


def parquet_ranges(file: File, options: ReadOptions) -> list[Range]:
    """Return one range per run of row groups, or none if the file must be read whole."""
    with file.open() as stream:
        parquet = open_parquet(stream)
        # With class names, the chunk boundaries enter a hash that checkpoints hold, so they must not move.
        if class_names(parquet.schema_arrow):
            return []
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        runs = _runs_of_chunk_size([group.total_byte_size for group in groups])
        if len(runs) < 2:
            return []
        batch_rows = parquet_batch_rows(parquet)
    ranges: list[Range] = []
    first_row = 1
    for run in runs:
        size = sum(groups[number].total_byte_size for number in run)
        ranges.append(RowGroupRange(file, run, first_row, batch_rows, size))
        first_row += sum(groups[number].num_rows for number in run)
    return ranges


def _runs_of_chunk_size(sizes: list[int]) -> list[range]:
    """Group consecutive indices into runs of at least `CHUNK_BYTES`. The last run also takes what is left over."""
    starts = [0]
    total = 0
    for index, size in enumerate(sizes):
        total += size
        if total >= CHUNK_BYTES:
            starts.append(index + 1)
            total = 0
    starts[-1] = len(sizes)
    return [range(start, stop) for start, stop in itertools.pairwise(starts)]


@dataclass
class RowGroupRange:
    """Consecutive row groups of a Parquet file."""

    file: File
    row_groups: range
    first_row: int
    batch_rows: int
    size: int

    def chunks(self, options: ReadOptions) -> Iterator[ArrowRows]:
        with reading_errors(self.file.name), self.file.open() as stream:
            parquet = open_parquet(stream, _last_footer.get(self.file.digest))
            _last_footer.clear()
            _last_footer[self.file.digest] = parquet.metadata
            batches = parquet.iter_batches(self.batch_rows, list(self.row_groups), use_threads=False)
            yield from cut_batches(self.file.name, batches, self.first_row)

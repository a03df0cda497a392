"""Drawing rows by seed before they are tokenized, until they have given enough."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.examples import ROW, SOURCE_ROW, Examples
from litfeed.preparation import ChunkEncoder
from litfeed.preparation.chunk_encoder import SelfEncodingChunk
from litfeed.ragged import Array
from litfeed.sources import Part, ReadOptions, Rows
from litfeed.sources.file import File
from litfeed.sources.hub import HubFile
from litfeed.sources.remote import RemoteFile
from litfeed.sources.selection import Slice
from litfeed.splitmix import splitmix64
from litfeed.store import EncodedRows, FileSpan

_SMALL_DOWNLOAD_BYTES = 64 << 20
_TYPICAL_ROW_BYTES = 1000
_FIRST_ROUND_ROWS = 16
# An endless stream whose first rows give no example at all is given up after this many.
_MOST_BARREN_ROWS = 100_000


class Pick(NamedTuple):
    """A row that has been drawn, with its number in the source and its place."""

    number: int
    file: str
    unit: Any
    line: int
    row: dict[Any, Any]
    fault: str | None
    guesses: list[str]


def is_streamed(parts: Sequence[Part]) -> bool:
    """Whether reading to the end may take for ever, or download a corpus."""
    if any(isinstance(part, Slice) for part in parts):
        slices = [part for part in parts if isinstance(part, Slice) and part.limit is None]
        return any(is_streamed(inner) for part in slices for term, inner in part.terms if term.stop is None)
    if sum(part.size or np.inf for part in parts if isinstance(part, HubFile)) > _SMALL_DOWNLOAD_BYTES:
        return True
    return any(isinstance(p, RemoteFile) or p.endless or (p.size is None and not isinstance(p, File)) for p in parts)


def stream_window(count: int) -> int:
    """Return how many rows at the head of a stream `count` examples are chosen from."""
    return max(10 * count, 1000)


@dataclass(frozen=True)
class SampleOptions:
    """What a sample of a source has to give.

    Args:
        count: How many examples, or chunks.
        seed: Decides which rows are drawn. None takes the first.
        chunk_width: The tokens in a chunk, if rows are joined into chunks.
        dropped_above: An example with more tokens is going to be dropped, and so does not count.
        subset: The only rows that may be drawn.
        max_bad_rows: With more bad rows than this, drawing stops.
    """

    count: int
    seed: int | None
    chunk_width: int | None = None
    dropped_above: int | None = None
    subset: Sequence[int] | None = None
    max_bad_rows: int = 0


class Sample(Part, SelfEncodingChunk):
    """The rows of some parts that give enough examples. To a build it is one part with one chunk, itself."""

    size: int

    def __init__(self, name: str, parts: Sequence[Part], options: SampleOptions) -> None:
        self.name, self.parts, self.options = name, parts, options
        self.window = stream_window(options.count) if is_streamed(parts) else None
        """Of a stream, rows are drawn from this many at a time."""
        self.digest = digest([part.digest for part in parts], astuple(options), self.window)
        self.size = options.count * (4 * options.chunk_width if options.chunk_width else _TYPICAL_ROW_BYTES)

    def chunks(self, options: ReadOptions) -> Iterator[Any]:
        yield self

    def origins(self) -> list[Part]:
        return [origin for part in self.parts for origin in part.origins()]

    def check_unchanged(self) -> None:
        for part in self.parts:
            part.check_unchanged()

    def encode_with(self, chunk_encoder: ChunkEncoder) -> EncodedRows:
        """Draw in rounds, since only encoding tells what a row is worth. The result does not depend on their sizes."""
        count, width = self.options.count, self.options.chunk_width
        wanted, candidates = count * (width or 1), self._candidates(chunk_encoder.read_options)
        picks: list[Pick] = []
        rounds: list[EncodedRows] = []
        have = bad_rows = 0
        round_size = min(count, _FIRST_ROUND_ROWS) if width else count
        while have < wanted and bad_rows <= self.options.max_bad_rows:
            drawn = list(islice(candidates, round_size))
            if not drawn:
                break
            picks += drawn
            rounds.append(chunk_encoder.encode(_as_chunks(drawn)))
            have += int(self._worth(rounds[-1].examples).sum())
            bad_rows += len(rounds[-1].bad_rows())
            estimate = math.ceil((wanted - have) * len(picks) / max(have, 1))
            round_size = max(min(estimate, 4 * len(picks)), 1)
            if self.window and not have and len(picks) > _MOST_BARREN_ROWS:
                break
        self.check_unchanged()
        if not picks:
            return chunk_encoder.encode([Rows(self.name, [], [])])
        return self._in_source_order(picks, EncodedRows.concatenate(rounds), wanted)

    def _worth(self, examples: Examples) -> Array:
        """Return what each example adds to the sample: its tokens for chunks; otherwise 1, or 0 if it is dropped."""
        lengths = examples.ids.lengths if len(examples) else np.zeros(0, np.int64)
        return lengths if self.options.chunk_width else lengths <= (self.options.dropped_above or np.inf)

    def _in_source_order(self, picks: list[Pick], encoded: EncodedRows, wanted: int) -> EncodedRows:
        """Return the drawn rows in the order of the source, without those that the last round drew too many."""
        examples = encoded.examples
        last_needed = int(self._worth(examples).cumsum().searchsorted(wanted))
        if last_needed < len(examples):
            examples = examples.take(np.arange(last_needed + 1))
            picks = picks[: examples.numbers(ROW)[-1] + 1]
        source_rows = np.array([pick.number for pick in picks])
        order = source_rows.argsort()
        new_rows = order.argsort()
        if len(examples):
            examples = examples.take(new_rows[examples.numbers(ROW)].argsort(kind="stable"))
            drawn_rows = examples.numbers(ROW)
            examples = examples.with_columns({ROW: new_rows[drawn_rows], SOURCE_ROW: source_rows[drawn_rows]})
        events = sorted((int(new_rows[row]), event) for row, event in encoded.events if row < len(picks))
        by_file = groupby(enumerate(picks[index] for index in order), lambda item: (item[1].file, item[1].unit))
        files = [FileSpan(next(run)[0], *file) for file, run in by_file]
        return EncodedRows(examples, encoded.lines[order], encoded.hashes[order], files, events)

    def _candidates(self, read_options: ReadOptions) -> Iterator[Pick]:
        """Yield every row once, in the order in which they are drawn."""
        if self.options.seed is not None and not self.window:
            yield from self._shuffled(read_options, self.options.seed)
            return
        picks = (pick for first, rows, usable in self._scan(read_options) for pick in _picks(rows, first, usable))
        if self.options.seed is None:
            yield from picks
            return
        while window := list(islice(picks, self.window)):
            keys = splitmix64(np.array([pick.number for pick in window]), self.options.seed)
            yield from map(window.__getitem__, keys.argsort().tolist())

    def _shuffled(self, read_options: ReadOptions, seed: int) -> Iterator[Pick]:
        """Each pass over the source holds only the rows with the lowest keys; one pass is nearly always enough."""
        room, floor = self.options.count * (64 if self.options.chunk_width else 2) + 64, 0
        while True:
            held: dict[int, Pick] = {}
            ceiling = 2**64 - 1
            for first, rows, usable in self._scan(read_options):
                keys = splitmix64(first + usable, seed)
                low = (floor <= keys) & (keys <= ceiling)
                held.update(zip(keys[low].tolist(), _picks(rows, first, usable[low]), strict=True))
                if len(held) > 2 * room:
                    held = {key: held[key] for key in sorted(held)[:room]}
                    ceiling = max(held)
            yield from map(held.__getitem__, sorted(held))
            if ceiling == 2**64 - 1:
                return
            room, floor = 8 * room, ceiling + 1

    def _scan(self, read_options: ReadOptions) -> Iterator[tuple[int, Rows, Array]]:
        """Yield each chunk, with the number of its first row and the positions that may be drawn."""
        first, last = 0, np.inf if self.options.subset is None else max(self.options.subset, default=-1)
        for rows in (chunk.parse() for part in self.parts for chunk in part.chunks(read_options)):
            usable = np.arange(len(rows.rows))
            yield (
                first,
                rows,
                usable if self.options.subset is None else usable[np.isin(first + usable, self.options.subset)],
            )
            first += len(usable)
            if first > last:
                return
        if self.options.subset:
            raise DataError(f"subset holds {last}, but {self.name} has rows 0 to {first - 1}.")


def _picks(rows: Rows, first: int, positions: Array) -> Iterator[Pick]:
    for at in positions.tolist():
        yield Pick(first + at, rows.file, rows.unit, rows.lines[at], rows.rows[at], rows.faults.get(at), rows.guesses)


def _as_chunks(picks: Iterable[Pick]) -> list[Rows]:
    chunks = []
    for (file, unit), group in groupby(picks, lambda pick: (pick.file, pick.unit)):
        run = list(group)
        faults = {index: pick.fault for index, pick in enumerate(run) if pick.fault}
        rows, lines = [pick.row for pick in run], [pick.line for pick in run]
        chunks.append(Rows(file, rows, lines, unit, faults, guesses=run[0].guesses))
    return chunks

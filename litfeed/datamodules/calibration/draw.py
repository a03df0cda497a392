"""Drawing rows by seed before they are tokenized, until they have given enough."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from litfeed.datamodules.calibration.views import SOURCE_ROW
from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.examples import ROW, Examples
from litfeed.preparation import ChunkEncoder
from litfeed.ragged import Array, offsets_of
from litfeed.sources import Chunk, Part, ReadOptions, Rows
from litfeed.sources.file import File
from litfeed.sources.hub import HubFile
from litfeed.sources.remote import RemoteFile
from litfeed.sources.selection import Slice
from litfeed.splitmix import splitmix64
from litfeed.store import Shard
from litfeed.store.layout import FileSpan

_SMALL_DOWNLOAD_BYTES = 64 << 20
_TYPICAL_ROW_BYTES = 1000
_FIRST_ROUND_ROWS = 16
_MOST_BARREN_ROWS = 100_000


class Pick(NamedTuple):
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
    """How many rows at the head of a stream `count` examples are chosen from."""
    return max(10 * count, 1000)


@dataclass(eq=False)
class Draw(Part):
    """The rows that give `count` examples, or chunks of `width` tokens. It is its own only chunk, for `DrawRecipe`."""

    name: str
    parts: Sequence[Part]
    count: int
    seed: int | None
    """None takes the first rows."""
    width: int | None = None
    longest: int | None = None
    """An example with more tokens is going to be dropped, and so does not count."""
    subset: Sequence[int] | None = None
    max_bad_rows: int = 0
    size: Any = field(init=False)

    def __post_init__(self) -> None:
        self.window = stream_window(self.count) if is_streamed(self.parts) else None
        settings = self.count, self.seed, self.width, self.longest, self.subset, self.window, self.max_bad_rows
        self.digest = digest([part.digest for part in self.parts], settings)
        self.size = self.count * (4 * self.width if self.width else _TYPICAL_ROW_BYTES)

    def chunks(self, reading: ReadOptions) -> Iterator[Any]:
        yield self

    def check_unchanged(self) -> None:
        for part in self.parts:
            part.check_unchanged()

    def encode(self, encode: Callable[[Sequence[Chunk]], tuple[Shard, Any]], reading: ReadOptions) -> Shard:
        """In rounds, since only encoding tells what a row is worth. The result does not depend on their sizes."""
        wanted, candidates = self.count * (self.width or 1), self._candidates(reading)
        picks: list[Pick] = []
        shards: list[Shard] = []
        have, bad, step = 0, 0, min(self.count, _FIRST_ROUND_ROWS) if self.width else self.count
        while have < wanted and bad <= self.max_bad_rows and (drawn := list(islice(candidates, step))):
            shards.append(shard := encode(_as_chunks(drawn))[0])
            picks += drawn
            have += int(self._worth(shard.examples).sum())
            bad += sum(event.status == "bad" for _, event in shard.events)
            step = max(min(-((have - wanted) * len(picks) // max(have, 1)), 4 * len(picks)), 1)
            if self.window and not have and len(picks) > _MOST_BARREN_ROWS:
                break
        return self._merged(picks, shards, wanted) if picks else encode([Rows(self.name, [], [])])[0]

    def _worth(self, examples: Examples) -> Array:
        lengths = examples.ids.lengths if len(examples) else np.zeros(0, np.int64)
        return lengths if self.width else lengths <= (self.longest or np.inf)

    def _merged(self, picks: list[Pick], shards: list[Shard], wanted: int) -> Shard:
        """One shard in source order, without what the last round drew too much."""
        firsts = offsets_of([len(shard.lines) for shard in shards]).tolist()
        rounds = list(zip(shards, firsts, strict=False))
        pieces = [Examples(s.examples.columns | {ROW: s.examples.numbers(ROW) + n}) for s, n in rounds if s.examples]
        examples = Examples.concatenate(pieces or [Examples({ROW: np.zeros(0, np.int64)})])
        last = int(self._worth(examples).cumsum().searchsorted(wanted))
        drawn = examples.numbers(ROW)[: last + 1]
        numbers = np.array([pick.number for pick in picks[: drawn[last] + 1 if last < len(drawn) else None]])
        order = numbers.argsort()
        places = order.argsort()
        examples = examples.take(kept := places[drawn].argsort(kind="stable"))
        examples.columns |= {ROW: places[drawn[kept]], SOURCE_ROW: numbers[drawn[kept]]}
        events = [(int(places[n + row]), event) for s, n in rounds for row, event in s.events if n + row < len(order)]
        runs = groupby(enumerate(picks[index] for index in order), lambda item: (item[1].file, item[1].unit))
        return Shard(
            examples if len(examples) else Examples({}),
            np.concatenate([shard.lines for shard in shards])[order],
            np.concatenate([shard.hashes for shard in shards])[order],
            [FileSpan(next(run)[0], *file) for file, run in runs],
            sorted(events),
        )

    def _candidates(self, reading: ReadOptions) -> Iterator[Pick]:
        """Every row once, in the order in which they are drawn."""
        if self.seed is not None and not self.window:
            yield from self._shuffled(reading, self.seed)
            return
        picks = (pick for first, rows, usable in self._scan(reading) for pick in _picks(rows, first, usable))
        if self.seed is None:
            yield from picks
            return
        while window := list(islice(picks, self.window)):
            keys = splitmix64(np.array([pick.number for pick in window]), self.seed)
            yield from map(window.__getitem__, keys.argsort().tolist())

    def _shuffled(self, reading: ReadOptions, seed: int) -> Iterator[Pick]:
        """Each pass over the source holds only the rows with the lowest keys; one pass is nearly always enough."""
        room, floor = self.count * (64 if self.width else 2) + 64, 0
        while True:
            held: dict[int, Pick] = {}
            ceiling = 2**64 - 1
            for first, rows, usable in self._scan(reading):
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

    def _scan(self, reading: ReadOptions) -> Iterator[tuple[int, Rows, Array]]:
        """Each chunk, with the number of its first row and the positions that may be drawn."""
        first, last = 0, np.inf if self.subset is None else max(self.subset, default=-1)
        for rows in (chunk.parse() for part in self.parts for chunk in part.chunks(reading)):
            usable = np.arange(len(rows.rows))
            yield first, rows, usable if self.subset is None else usable[np.isin(first + usable, self.subset)]
            if (first := first + len(usable)) > last:
                return
        if self.subset:
            raise DataError(f"subset holds {last}, but {self.name} has rows 0 to {first - 1}.")


class DrawRecipe(ChunkEncoder):
    def __call__(self, chunks: Sequence[Any]) -> tuple[Shard, list[int]]:
        if not isinstance(chunks[0], Draw):
            return super().__call__(chunks)
        shard = chunks[0].encode(super().__call__, self.reading)
        return shard, [len(shard.lines)]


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

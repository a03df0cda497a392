"""An open entry: the shards that a manifest lists, seen as one table."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import msgspec
import numpy as np

from litfeed.columns import Column, flat_values
from litfeed.errors import DataError
from litfeed.events import ROW_STATUSES, RowEvent, Status
from litfeed.examples import ROW, SOURCE_ROW, Examples, common_form, public_names
from litfeed.kinds import Kind, PerToken
from litfeed.ragged import Array, Ragged, ShardedRagged
from litfeed.store.checksum import checksums, combine
from litfeed.store.holds import Hold
from litfeed.store.manifest import Manifest
from litfeed.store.shard import Shard


class _Stretch(NamedTuple):
    """Consecutive rows of a shard. It is the whole shard, unless a file that the shard holds has left the source."""

    shard: Shard
    first_row: int
    stop_row: int
    shift: int
    """Add this to a row's number in the shard to get its number in the store."""


class Store:
    """One source's examples in the order of their rows, and the place, hash and events of every row.

    Args:
        manifest: What the entry is made of.
        open_shards: Opens the shards that the manifest lists. A loader's worker calls it again, and maps them itself.
        hold: Keeps other processes from deleting the shards while the store lives.
    """

    def __init__(
        self, manifest: Manifest, open_shards: Callable[[], Sequence[Shard]], hold: Hold | None = None
    ) -> None:
        self.manifest, self._open_shards, self._hold = manifest, open_shards, hold
        self.shards = open_shards()
        self._runs = [(part, run) for part in manifest.parts for run in part.chunk_runs if run.rows]
        self._run_starts = list(accumulate((run.rows for _, run in self._runs), initial=0))
        self.row_count = self._run_starts[-1]
        self._stretches: list[_Stretch] = []
        for (_, run), start in zip(self._runs, self._run_starts, strict=False):
            shard, stop_row = self.shards[run.shard], run.first_row + run.rows
            last = self._stretches[-1] if self._stretches else None
            if last is not None and last.shard is shard and last.stop_row == run.first_row:
                self._stretches[-1] = last._replace(stop_row=stop_row)
            else:
                self._stretches.append(_Stretch(shard, run.first_row, stop_row, start - run.first_row))

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.manifest, self._open_shards, self._hold)

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def source(self) -> str:
        return self.manifest.source

    @cached_property
    def examples(self) -> Examples:
        """All the examples. Tokens stay on disk; offsets and numbers of one an example are gathered in memory."""
        pieces = self.pieces()
        if len(pieces) <= 1:
            return Examples.concatenate(pieces)
        columns: dict[str, Column] = {}
        kinds: dict[str, Kind] = {}
        offsets: dict[str, Array] = {}
        for name in pieces[0].columns:
            kinds[name], parts = self._common_form(name, pieces)
            if not isinstance(parts[0], Ragged):
                columns[name] = np.concatenate(list(map(flat_values, parts)))
                continue
            kind = kinds[name]
            stream = kind.of if isinstance(kind, PerToken) else name
            columns[name] = column = ShardedRagged(_in_one_dtype(parts), offsets.get(stream))
            offsets[stream] = column.offsets
        return Examples(columns, kinds)

    def pieces(self) -> list[Examples]:
        """Return the examples shard by shard."""
        pieces = []
        for shard, first_row, stop_row, shift in self._stretches:
            piece = shard.examples(first_row, stop_row)
            if not len(piece):
                continue
            if shift:
                piece.columns[ROW] = piece.numbers(ROW) + shift
            pieces.append(piece)
            if piece.columns.keys() != pieces[0].columns.keys():
                raise DataError(
                    f"{self.place(piece.numbers(ROW)[0])}: the examples from here on have the columns "
                    f"{public_names(piece.columns)}, and the earlier ones {public_names(pieces[0].columns)}. "
                    "Give every row the same columns and types."
                )
        return pieces

    @property
    def rows(self) -> Array:
        """Each example's row in the store."""
        return self.examples.numbers(ROW) if self.examples.columns else np.zeros(0, np.int64)

    @property
    def is_sample(self) -> bool:
        """Whether the store holds only some of its source's rows, so that the two number them differently."""
        return SOURCE_ROW in self.examples.columns

    @property
    def source_rows(self) -> Array:
        """Each example's row in the source."""
        return self.examples.numbers(SOURCE_ROW) if self.is_sample else self.rows

    @property
    def hashes(self) -> Array:
        """Each row's hash, which decides its split."""
        hashes = [shard.arrays["rows.hash"][first:stop] for shard, first, stop, _ in self._stretches]
        return hashes[0] if len(hashes) == 1 else np.concatenate([np.zeros(0, np.uint64), *hashes])

    def row_events(self) -> dict[RowEvent, Array]:
        """Return each event that befell rows while they were encoded, with those rows, ascending."""
        return {event: rows for event, rows in self._events.items() if event.status in ROW_STATUSES}

    def causes(self, status: Status) -> list[str]:
        """Return the causes of the events of one status, such as what was left unread or what was guessed."""
        return sorted(event.cause for event in self._events if event.status == status)

    def place(self, row: int) -> str:
        """Return where a row is, as in "chats.jsonl, line 212"."""
        index = bisect_right(self._run_starts, row) - 1
        part, run = self._runs[index]
        shard, within = self.shards[run.shard], int(row) - self._run_starts[index]
        own_row = run.first_row + within
        line = int(shard.arrays["rows.line"][own_row]) + run.lines_before
        for chunk in shard.header.chunks[run.first_chunk : run.stop_chunk]:
            within -= chunk.rows
            if within < 0:
                break
            line += chunk.line_count
        files = shard.header.files
        span = files[bisect_right(files, own_row, key=lambda span: span.first_row) - 1]
        return f"{span.name or part.name}, {span.unit} {line}"

    def check_and_fill_manifest(self) -> None:
        """Fill in the manifest's `columns` and `content`. Raises a `DataError` if the shards' columns disagree."""
        pieces = self.pieces()
        for name in pieces[0].columns if pieces else ():
            kind, parts = self._common_form(name, pieces)
            # JSON has no infinity, which is a natural pad value for logits.
            settings = {key: _finite(value) for key, value in msgspec.to_builtins(kind).items()}
            shape = flat_values(parts[0]).shape[1:]
            self.manifest.columns[name] = settings | {"dtype": common_dtype(parts).name, "shape": shape}
        self.manifest.content = combine(
            shard.header.checksums if stop - first == shard.row_count else checksums(shard.examples(first, stop))
            for shard, first, stop, _ in self._stretches
        )

    @cached_property
    def _events(self) -> dict[RowEvent, Array]:
        found: defaultdict[RowEvent, list[Array]] = defaultdict(list)
        for shard, first_row, stop_row, shift in self._stretches:
            if not shard.header.events:
                continue
            own = slice(*shard.arrays["events.row"].searchsorted([first_row, stop_row]))
            rows, indices = shard.arrays["events.row"][own] + shift, shard.arrays["events.index"][own]
            order = indices.argsort(kind="stable")
            distinct, starts = np.unique(indices[order], return_index=True)
            for index, group in zip(distinct.tolist(), np.split(rows[order], starts[1:]), strict=False):
                found[shard.header.events[index]].append(group)
        return {event: np.concatenate(groups) for event, groups in found.items()}

    def _common_form(self, name: str, pieces: list[Examples]) -> tuple[Kind, list[Column]]:
        try:
            return common_form(name, pieces)
        except DataError as error:
            odd = next((piece for piece in pieces if not _can_join(name, pieces[0], piece)), pieces[-1])
            raise DataError(f"{self.place(odd.numbers(ROW)[0])}: with the rows from here on, {error}") from None


def common_dtype(columns: Sequence[Column]) -> np.dtype[Any]:
    """Return the dtype that holds the values of all the columns. One with no values has no say."""
    arrays = list(map(flat_values, columns))
    return np.result_type(*({values.dtype for values in arrays if len(values)} or {arrays[0].dtype}))


def _in_one_dtype(columns: Sequence[Any]) -> list[Ragged]:
    """Shards differ only where one holds whole numbers and another fractions, so a copy is rare."""
    dtype = common_dtype(columns)
    return [column.with_values(column.values.astype(dtype, copy=False)) for column in columns]


def _can_join(name: str, first: Examples, second: Examples) -> bool:
    try:
        common_form(name, [first, second])
    except DataError:
        return False
    return True


def _finite(value: Any) -> Any:
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value

"""Cutting a source into work.

A **chunk group** is the chunks that are encoded in one call. Groups depend on the source alone, so the examples cannot
depend on the workers. A **job** is the groups that one worker takes at a time and writes as one shard; its size does
depend on the workers.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from litfeed.sources import Chunk, Part, ReadOptions
from litfeed.sources.part import CHUNK_BYTES, Range
from litfeed.store.shard import ChunkId

_GROUP_BYTES = CHUNK_BYTES // 2
_MOST_CHUNKS_A_GROUP = 1024
# Chunks that the parent reads wait in its memory, a few jobs for every worker.
_MOST_SENT_BYTES = 8 * CHUNK_BYTES
_JOBS_A_WORKER = 3


class NumberedChunk(NamedTuple):
    id: ChunkId
    part_name: str
    chunk: Chunk


@dataclass
class ChunkGroup:
    """Chunks that have been read."""

    chunks: list[NumberedChunk]
    size: int


class NumberedRange(NamedTuple):
    part_number: int
    number: int
    part: Part
    range: Range | None
    """None stands for all of a part that only the calling process can read."""


@dataclass
class PendingRanges:
    """One range, or several small ones, for a worker to read itself."""

    ranges: list[NumberedRange]
    size: int

    def chunk_groups(self, options: ReadOptions, done: Container[ChunkId]) -> Iterator[ChunkGroup]:
        """Read the ranges, leaving out the chunks that an interrupted build has already written."""
        group, parts = ChunkGroup([], 0), {}
        for part_number, range_number, part, own_range in self.ranges:
            for number, chunk in enumerate((part if own_range is None else own_range).chunks(options)):
                chunk_id = part_number, range_number, number
                if chunk_id in done:
                    continue
                group.chunks.append(NumberedChunk(chunk_id, part.name, chunk))
                group.size += chunk.size
                parts[part_number] = part
                if group.size >= _GROUP_BYTES or len(group.chunks) == _MOST_CHUNKS_A_GROUP:
                    _check_unchanged(parts.values())
                    yield group
                    group, parts = ChunkGroup([], 0), {}
        if group.chunks:
            _check_unchanged(parts.values())
            yield group


Job = list[ChunkGroup | PendingRanges]


@dataclass
class Work:
    """The parts of a source that a build has to encode.

    Args:
        parts: Each by its number in the source.
        options: How they are read.
        done: The chunks that an interrupted build has already written.
    """

    parts: dict[int, Part]
    options: ReadOptions
    done: Container[ChunkId]

    def __post_init__(self) -> None:
        sizes = [self._size_of(part) for part in self.parts.values()]
        self.size = None if None in sizes else sum(filter(None, sizes))
        """About how many bytes of text there are, if that is known before reading."""

    @property
    def shard_bytes(self) -> int:
        """How much text makes a full shard. It grows with the source, as a process can map only 65,000 files."""
        return min(max((self.size or 0) // 4096, 32 * CHUNK_BYTES), 512 * CHUNK_BYTES)

    def jobs(self, workers: int, workers_can_read: bool) -> Iterator[Job]:
        """Return jobs that start small, grow to a full shard, and shrink again so that the workers end together."""
        job: Job = []
        handed_out = size = 0
        for item in self._items(workers, workers_can_read):
            job.append(item)
            size += item.size
            # The size of a compressed source is an estimate. Past it, as without one, jobs only grow.
            left = self.size - handed_out if self.size and handed_out < self.size else handed_out
            most = self.shard_bytes if isinstance(item, PendingRanges) else _MOST_SENT_BYTES
            if size >= min(min(handed_out, left) // (_JOBS_A_WORKER * workers), most):
                yield job
                job, handed_out, size = [], handed_out + size, 0
        if job:
            yield job

    def _items(self, workers: int, workers_can_read: bool) -> Iterator[ChunkGroup | PendingRanges]:
        """A range that is too large a share for one worker, such as a lone compressed file, is read here instead."""
        fair_share = max((self.size or 0) // (_JOBS_A_WORKER * workers), 2 * CHUNK_BYTES)
        for pending in self._pending_ranges():
            workers_can_open = all(each.range is not None for each in pending.ranges)
            if workers_can_read and workers_can_open and pending.size <= fair_share:
                yield pending
            else:
                yield from pending.chunk_groups(self.options, self.done)

    def _pending_ranges(self) -> Iterator[PendingRanges]:
        group = PendingRanges([], 0)
        for part_number, part in self.parts.items():
            ranges = part.ranges(self.options)
            for number, own_range in enumerate([None] if ranges is None else ranges):
                size = part.size if own_range is None else own_range.size
                group.ranges.append(NumberedRange(part_number, number, part, own_range))
                group.size += _GROUP_BYTES if size is None else size
                if group.size >= _GROUP_BYTES or len(group.ranges) == _MOST_CHUNKS_A_GROUP:
                    yield group
                    group = PendingRanges([], 0)
        if group.ranges:
            yield group

    def _size_of(self, part: Part) -> int | None:
        if part.size is not None:
            return part.size
        ranges = part.ranges(self.options)
        return None if ranges is None else sum(each.size for each in ranges)


def _check_unchanged(parts: Iterable[Part]) -> None:
    """Done after reading and before writing, so that no shard ever holds rows of a file that has changed."""
    for part in parts:
        part.check_unchanged()

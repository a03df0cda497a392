"""Cutting a source into work.

A **batch** is the chunks that are encoded in one call. Batches depend on the source alone, so the examples cannot
depend on the workers. A **task** is the batches that one worker takes at a time and writes as one shard; its size does
depend on the workers.
"""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from litfeed.sources import Chunk, Part, ReadOptions
from litfeed.sources.part import CHUNK_BYTES, Range
from litfeed.store.shard import ChunkId

_BATCH_BYTES = CHUNK_BYTES // 2
_MOST_CHUNKS_A_BATCH = 1024
# Chunks that the parent reads wait in its memory, a few tasks for every worker.
_MOST_SENT_BYTES = 8 * CHUNK_BYTES
_TASKS_A_WORKER = 3


class NumberedChunk(NamedTuple):
    id: ChunkId
    part_name: str
    chunk: Chunk


@dataclass
class Batch:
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
class Unread:
    """One range, or several small ones, for a worker to read itself."""

    ranges: list[NumberedRange]
    size: int

    def batches(self, options: ReadOptions, done: Container[ChunkId]) -> Iterator[Batch]:
        """Read the ranges, leaving out the chunks that an interrupted build has already written."""
        batch, parts = Batch([], 0), {}
        for part_number, range_number, part, own_range in self.ranges:
            for number, chunk in enumerate((part if own_range is None else own_range).chunks(options)):
                chunk_id = part_number, range_number, number
                if chunk_id in done:
                    continue
                batch.chunks.append(NumberedChunk(chunk_id, part.name, chunk))
                batch.size += chunk.size
                parts[part_number] = part
                if batch.size >= _BATCH_BYTES or len(batch.chunks) == _MOST_CHUNKS_A_BATCH:
                    _check_unchanged(parts.values())
                    yield batch
                    batch, parts = Batch([], 0), {}
        if batch.chunks:
            _check_unchanged(parts.values())
            yield batch


Task = list[Batch | Unread]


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

    def tasks(self, workers: int, workers_can_read: bool) -> Iterator[Task]:
        """Return tasks that start small, grow to a full shard, and shrink again so that the workers end together."""
        task: Task = []
        handed_out = size = 0
        for item in self._items(workers, workers_can_read):
            task.append(item)
            size += item.size
            left = handed_out if self.size is None else self.size - handed_out
            most = self.shard_bytes if isinstance(item, Unread) else _MOST_SENT_BYTES
            if size >= min(min(handed_out, left) // (_TASKS_A_WORKER * workers), most):
                yield task
                task, handed_out, size = [], handed_out + size, 0
        if task:
            yield task

    def _items(self, workers: int, workers_can_read: bool) -> Iterator[Batch | Unread]:
        """A range that is too large a share for one worker, such as a lone compressed file, is read here instead."""
        fair_share = max((self.size or 0) // (_TASKS_A_WORKER * workers), 2 * CHUNK_BYTES)
        for unread in self._grouped_ranges():
            is_local = all(each.range is not None for each in unread.ranges)
            if workers_can_read and is_local and unread.size <= fair_share:
                yield unread
            else:
                yield from unread.batches(self.options, self.done)

    def _grouped_ranges(self) -> Iterator[Unread]:
        group = Unread([], 0)
        for part_number, part in self.parts.items():
            ranges = part.ranges(self.options)
            for number, own_range in enumerate([None] if ranges is None else ranges):
                size = part.size if own_range is None else own_range.size
                group.ranges.append(NumberedRange(part_number, number, part, own_range))
                group.size += _BATCH_BYTES if size is None else size
                if group.size >= _BATCH_BYTES or len(group.ranges) == _MOST_CHUNKS_A_BATCH:
                    yield group
                    group = Unread([], 0)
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

"""What a worker does with a job: read it, encode it, and write it as shards."""

import gc
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from litfeed.columns import flat_values
from litfeed.preparation import traces
from litfeed.preparation.chunk_encoder import ChunkEncoder, SelfEncodingChunk
from litfeed.preparation.jobs import ChunkGroup, Job
from litfeed.store import EncodedRows
from litfeed.store.shard import ChunkId, ChunkRecord, serialize, write_shard


class WrittenShard(NamedTuple):
    """What the parent learns of a shard."""

    name: str
    chunks: list[ChunkRecord]
    columns: frozenset[str]
    data: bytes | None
    """The file's content, only from a worker that does not see the cache and so could not write it."""


class JobResult(NamedTuple):
    shards: list[WrittenShard]
    size: int
    """The bytes of text in the job, for the progress bar."""


@dataclass(frozen=True)
class ShardWriter:
    """Runs jobs. Each worker gets one copy.

    Args:
        chunk_encoder: Turns chunks into examples.
        folder: Where shards go. With None, they are sent back to the parent.
        build: The build's id.
        done: The chunks that an interrupted build has already written.
        shard_bytes: A shard is closed once it holds the examples of this much text.
        max_bad_rows: With more bad rows than this the build is going to fail, so the job stops early.
    """

    chunk_encoder: ChunkEncoder
    folder: Path | None
    build: str
    done: Container[ChunkId]
    shard_bytes: int
    max_bad_rows: int

    def run(self, job: Job, is_cancelled: Callable[[], bool] = lambda: False) -> JobResult:
        shards: list[WrittenShard] = []
        pieces: list[EncodedRows] = []
        chunks: list[ChunkRecord] = []
        group_traces: list[traces.Trace] = []
        tracer = self.chunk_encoder.tracer
        size = bad_rows = 0
        open_form = None
        with seldom_collecting():
            for group in self._chunk_groups(job):
                if tracer is not None:  # the first group of a shard gives its sample
                    tracer.begin(with_sample=not pieces or size >= self.shard_bytes)
                encoded, records = self._encode(group)
                form = _form_of(encoded) or open_form
                if pieces and (size >= self.shard_bytes or open_form not in (None, form)):
                    shards.append(self._write(pieces, chunks, group_traces))
                    pieces, chunks, group_traces, size = [], [], [], 0
                if tracer is not None:
                    group_traces.append(tracer.finish())
                pieces.append(encoded)
                chunks += records
                size, open_form = size + group.size, form
                bad_rows += sum(record.bad_rows for record in records)
                if bad_rows > self.max_bad_rows or is_cancelled():
                    break
            if pieces:
                shards.append(self._write(pieces, chunks, group_traces))
        return JobResult(shards, sum(item.size for item in job))

    def _chunk_groups(self, job: Job) -> Iterator[ChunkGroup]:
        for item in job:
            if isinstance(item, ChunkGroup):
                yield item
            else:
                yield from item.chunk_groups(self.chunk_encoder.read_options, self.done)

    def _encode(self, group: ChunkGroup) -> tuple[EncodedRows, list[ChunkRecord]]:
        first = group.chunks[0].chunk
        if isinstance(first, SelfEncodingChunk):
            encoded = first.encode_with(self.chunk_encoder)
            counts = [(len(encoded.lines), 0)]
        else:
            parsed = [each.chunk.parse() for each in group.chunks]
            counts = [(len(rows.rows), rows.line_count) for rows in parsed]
            encoded = self.chunk_encoder.encode_parsed(parsed)
        bounds = list(accumulate((rows for rows, _ in counts), initial=0))
        for index, span in enumerate(encoded.files):
            if span.name == group.chunks[bisect_right(bounds, span.first_row) - 1].part_name:
                encoded.files[index] = span._replace(name="")
        bad_rows, records = encoded.bad_rows(), []
        for each, (rows, line_count), (start, stop) in zip(group.chunks, counts, pairwise(bounds), strict=True):
            bad = bisect_left(bad_rows, stop) - bisect_left(bad_rows, start)
            records.append(ChunkRecord(each.id, rows, line_count, bad))
        return encoded, records

    def _write(
        self, pieces: list[EncodedRows], chunks: list[ChunkRecord], group_traces: list[traces.Trace]
    ) -> WrittenShard:
        attachments = traces.as_arrays(traces.join(group_traces)) if group_traces else {}
        name, header, data = serialize(EncodedRows.concatenate(pieces), chunks, self.build, attachments)
        if self.folder is None:
            return WrittenShard(name, chunks, frozenset(header.kinds), data)
        write_shard(self.folder / name, data)
        return WrittenShard(name, chunks, frozenset(header.kinds), None)


def _form_of(encoded: EncodedRows) -> dict[str, Any]:
    """Examples of another form start a new shard. The store then joins the two, or says where they disagree."""
    examples = encoded.examples
    form = {}
    for name, column in examples.columns.items():
        kind, values = examples.kind(name), flat_values(column)
        form[name] = kind, values.shape[1:], values.dtype if kind.kept else None
    return form


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Raise the garbage collector's threshold: parsed rows hold no cycles, and collecting takes a third of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)

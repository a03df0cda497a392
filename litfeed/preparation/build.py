"""Building one entry. Workers encode and write; this process only lists which chunk lies in which shard."""

import contextlib
import os
import threading
import uuid
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from litfeed.digests import hash_file
from litfeed.errors import DataError
from litfeed.preparation.chunk_encoder import ChunkEncoder, SelfEncodingChunk
from litfeed.preparation.jobs import Work
from litfeed.preparation.reads import variable_hashes
from litfeed.preparation.shard_writer import ShardWriter, WrittenShard
from litfeed.preparation.traces import reads_of
from litfeed.preparation.workers import Workers
from litfeed.sources import Part
from litfeed.sources.live import live_parts
from litfeed.store import FORMAT, Cache, Store, access
from litfeed.store.manifest import DRAFT, MANIFEST, ChunkRun, Manifest, PartRecord, read_manifest
from litfeed.store.shard import SUFFIX, ChunkId, ChunkRecord, Shard, write_shard


class _Bar(tqdm):
    """tqdm's own lock is shared by forked processes, so one that is killed while it draws would stop the others."""

    _lock = threading.RLock()
    monitor_interval = 0


class _StoredChunk(NamedTuple):
    record: ChunkRecord
    shard: str
    """As `Manifest.shards` names it."""
    position: int
    """Among the chunks of its shard."""
    first_row: int


class Build:
    """One attempt to build an entry. The caller holds the entry's lock.

    Args:
        cache: Where the entry goes.
        key: The entry's key.
        source: The source's name.
        parts: What is encoded.
        digests: The hash by which each part is known in the cache.
        chunk_encoder: How it is encoded.
        from_scratch: Use no shard that exists already.
    """

    def __init__(
        self,
        cache: Cache,
        key: str,
        source: str,
        parts: Sequence[Part],
        digests: Sequence[str],
        chunk_encoder: ChunkEncoder,
        from_scratch: bool,
    ) -> None:
        self.cache, self.key, self.folder = cache, key, cache.entries / key
        self.source, self.parts, self.digests = source, parts, digests
        self.chunk_encoder = chunk_encoder
        self.id = uuid.uuid4().hex
        self._chunks: dict[ChunkId, _StoredChunk] = {}
        self._bad_rows = 0
        self._borrowed_parts: set[int] = set()
        self._lenders: list[Store] = []
        """Kept open, so that nobody removes their shards."""
        # The digest of a live part does not show that an old shard holds its rows.
        if not from_scratch and not any(map(live_parts, parts)):
            self._borrow_parts()
            self._take_up_earlier_build()
        cache.start_draft(key, self._manifest(sorted(self._chunks)))

    def run(self, workers: Workers, max_bad_rows: int) -> None:
        """Encode what no shard holds yet, and publish the entry."""
        chunk_encoder = self.chunk_encoder
        if any(isinstance(part, SelfEncodingChunk) and live_parts(part) for part in self.parts):
            workers = Workers(1)  # such a part reads as it encodes, and this process must learn how far
        parts = {number: part for number, part in enumerate(self.parts) if number not in self._borrowed_parts}
        done = frozenset(self._chunks)
        work = Work(parts, chunk_encoder.read_options, done)
        writer = ShardWriter(chunk_encoder, self.folder, self.id, done, work.shard_bytes, max_bad_rows)
        chunk_encoder.engine.expect(work.size or 0)
        bar = _Bar(desc=f"Preparing {self.source}", total=work.size, unit="B", unit_scale=True, delay=0.1, leave=False)
        columns: set[frozenset[str]] = set()
        with bar, contextlib.closing(workers.run(writer, work)) as results:
            for result in results:
                for shard in result.shards:
                    self._add_written(shard)
                    if shard.columns:
                        columns.add(shard.columns)
                    if len(columns) > 1 or self._bad_rows > max_bad_rows:
                        self._raise_first_fault(shard.chunks[-1].id, max_bad_rows)
                bar.update(result.size)
        for part in self.parts:
            part.check_unchanged()
        manifest = self._manifest(sorted(self._chunks))
        self._complete(manifest)
        self.cache.publish(self.key, manifest)

    def _complete(self, manifest: Manifest) -> None:
        """Fill in what is known only once all is encoded."""
        store = self.cache.store_of(self.key, manifest)
        store.check_and_fill_manifest()
        for record, part in zip(manifest.parts, self.parts, strict=True):
            record.extents = [each.extent for each in live_parts(part)]
        traces = reads_of(store.shards)
        manifest.variables = variable_hashes({name for trace in traces for name in trace.variables})
        files_read = {Path(os.fsdecode(path)) for trace in traces for path in trace.files}
        manifest.readers = readers_of(self.parts, self.cache) & access.readers(files_read, self.cache.entries)

    def _can_build_on(self, key: str, manifest: Manifest, shards: Sequence[Shard]) -> bool:
        tracer = self.chunk_encoder.tracer
        if self.cache.is_stale(key, manifest):
            return False
        return tracer is None or tracer.can_build_on(manifest.build, shards)

    def _borrow_parts(self) -> None:
        """Find the parts that other entries hold already. Their shards are listed, and nothing is copied."""
        wanted: dict[str, list[int]] = {}
        for number, digest in enumerate(self.digests):
            wanted.setdefault(digest, []).append(number)
        for key in self.cache.keys_with_same_encoding(self.key):
            if not wanted:
                return
            other = read_manifest(self.cache.entries / key / MANIFEST)
            if other is None or not any(part.digest in wanted for part in other.parts):
                continue
            store = self.cache.open(key)
            if store is None or not self._can_build_on(key, store.manifest, store.shards):
                continue
            self._lenders.append(store)
            other = store.manifest
            shards = [_locate(name, each.header.chunks) for name, each in zip(other.shards, store.shards, strict=True)]
            for part in other.parts:
                chunks = [each for s in part.chunk_runs for each in shards[s.shard][s.first_chunk : s.stop_chunk]]
                for number in wanted.pop(part.digest, ()):
                    self._borrowed_parts.add(number)
                    for chunk in chunks:
                        self._add((number, *chunk.record.id[1:]), chunk)

    def _take_up_earlier_build(self) -> None:
        """Keep the sound shards of a build that was interrupted, or whose entry has been damaged since."""
        earlier = read_manifest(self.folder / DRAFT) or read_manifest(self.folder / MANIFEST)
        if earlier is None:
            return
        sound = [path for path in sorted(self.folder.glob(f"*{SUFFIX}")) if hash_file(path).hexdigest() == path.stem]
        shards = {path: shard for path in sound if (shard := Shard.open(path)).header.build == earlier.build}
        if not self._can_build_on(self.key, earlier, list(shards.values())):
            return
        self.id = earlier.build
        for path, shard in shards.items():
            for chunk in _locate(f"{self.key}/{path.name}", shard.header.chunks):
                # A bad row may have been the fault of something that is mended now, such as a file a transform opens.
                if chunk.record.id[0] not in self._borrowed_parts and not chunk.record.bad_rows:
                    self._add(chunk.record.id, chunk)

    def _add_written(self, shard: WrittenShard) -> None:
        if shard.data is not None:
            write_shard(self.folder / shard.name, shard.data)
        for chunk in _locate(f"{self.key}/{shard.name}", shard.chunks):
            self._add(chunk.record.id, chunk)

    def _add(self, chunk_id: ChunkId, chunk: _StoredChunk) -> None:
        if chunk_id not in self._chunks:
            self._chunks[chunk_id] = chunk
            self._bad_rows += chunk.record.bad_rows

    def _raise_first_fault(self, last: ChunkId, max_bad_rows: int) -> None:
        """Look at the source up to the chunk `last`, all of which is stored by now, so that places are right."""
        manifest = self._manifest(sorted(chunk for chunk in self._chunks if chunk <= last))
        store = self.cache.store_of(self.key, manifest)
        check_bad_rows(store, max_bad_rows)
        store.check_and_fill_manifest()

    def _manifest(self, chunk_ids: Sequence[ChunkId]) -> Manifest:
        parts = [PartRecord(part.name, digest) for part, digest in zip(self.parts, self.digests, strict=True)]
        shard_numbers: dict[str, int] = {}
        lines_so_far = [0] * len(parts)
        for chunk_id in chunk_ids:
            record, shard_name, index, first_row = self._chunks[chunk_id]
            part, shard = parts[chunk_id[0]], shard_numbers.setdefault(shard_name, len(shard_numbers))
            last = part.chunk_runs[-1] if part.chunk_runs else None
            if last is not None and (last.shard, last.stop_chunk) == (shard, index):
                part.chunk_runs[-1] = last._replace(stop_chunk=index + 1, rows=last.rows + record.rows)
            else:
                part.chunk_runs.append(
                    ChunkRun(shard, index, index + 1, first_row, record.rows, lines_so_far[chunk_id[0]])
                )
            part.rows += record.rows
            lines_so_far[chunk_id[0]] += record.line_count
        return Manifest(FORMAT, self.source, self.id, parts, list(shard_numbers))


def readers_of(parts: Sequence[Part], cache: Cache) -> int:
    """Return who can read all the parts. Rows from memory or from a server may be anyone's, so they are private."""
    files = []
    for origin in (origin for part in parts for origin in part.origins()):
        if not (own := origin.local_files()):
            return 0
        files += own
    return access.readers(files, cache.entries)


def check_bad_rows(store: Store, allowed: int) -> None:
    """Raise a `DataError` for the first bad row beyond the number that is allowed."""
    bad = {event: rows for event, rows in store.row_events().items() if event.status == "bad"}
    rows = np.unique(np.concatenate([np.zeros(0, np.int64), *bad.values()]))
    if len(rows) <= allowed:
        return
    cause = min(event.cause for event, own_rows in bad.items() if rows[allowed] in own_rows)
    if allowed:
        remedy = f"That is more than max_bad_rows={allowed} bad rows. Fix them or raise it."
    else:
        remedy = "Fix the row, mend it with `transform`, or skip such rows with max_bad_rows."
    raise DataError(f"{store.place(rows[allowed])}: {cause}\n{remedy}", "bad_rows")


def _locate(shard: str, records: Sequence[ChunkRecord]) -> list[_StoredChunk]:
    first_rows = accumulate((record.rows for record in records), initial=0)
    return [_StoredChunk(record, shard, index, next(first_rows)) for index, record in enumerate(records)]

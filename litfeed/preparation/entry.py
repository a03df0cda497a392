"""The unit that is cached: one split of one source, encoded in one way."""

import logging
from collections.abc import Sequence

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.preparation.build import Build, check_bad_rows, readers_of
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.preparation.reads import variable_hashes
from litfeed.preparation.shard_writer import seldom_collecting
from litfeed.preparation.tracing import CodeHistory
from litfeed.preparation.workers import Workers
from litfeed.sources import Part
from litfeed.sources.live import live_parts
from litfeed.store import Cache, Store
from litfeed.store.manifest import MANIFEST, read_manifest
from litfeed.tokenization import EngineMismatch

log = logging.getLogger(__name__)


class Entry:
    """An entry of the cache, which may or may not exist yet.

    Args:
        cache: Where it is kept.
        chunk_encoder: How its rows are encoded.
        source: The source's name, for messages.
        parts: The files, or whatever else holds its rows.
        max_bad_rows: How many bad rows are skipped before that is an error.
        history: What this process has built and checked.
    """

    def __init__(
        self,
        cache: Cache,
        chunk_encoder: ChunkEncoder,
        source: str,
        parts: Sequence[Part],
        max_bad_rows: int,
        history: CodeHistory,
    ) -> None:
        self.cache, self.chunk_encoder, self.history = cache, chunk_encoder, history
        self.source, self.parts, self.max_bad_rows = source, parts, max_bad_rows
        reads_path = chunk_encoder.encoder.reads_path
        self.digests = [digest(part.digest, part.name) if reads_path else part.digest for part in parts]
        self.key = f"{chunk_encoder.key[:20]}-{digest(self.digests)[:20]}"
        self._prepared: tuple[str, Store] | None = None
        self._outdated: set[str] = set()
        """The builds that have failed their check. A read-only cache takes no mark."""

    def prepare(self, workers: Workers, *, rebuild: bool = False) -> Store:
        """Open the entry, and first build it if it is missing, damaged or out of date."""
        # The check of another split may have shown since that this one is stale too.
        if self._prepared and not rebuild and not self.cache.is_stale(self._prepared[0], self._prepared[1].manifest):
            return self._prepared[1]
        self._prepared = None
        try:
            key, store = self._open_or_build(workers, rebuild)
        except Exception as error:
            self.cache.record_failure(self.key, str(error))
            raise
        finally:
            self.history.accept_own_changes()
        self.chunk_encoder.encoder.check_cached(store)
        self._prepared = key, store
        return store

    def open_prepared(self) -> Store:
        """Open the entry that the preparing rank has built or checked. None of the user's code runs."""
        if self._prepared is not None:
            return self._prepared[1]
        key = self._key_for_environment()
        store = self.cache.open(key)
        is_usable = store is not None and not self.cache.is_stale(key, store.manifest)
        if not is_usable and (failure := self.cache.failure(self.key)):
            raise DataError(f"Preparing {self.source} failed on rank zero:\n{failure}")
        if store is None:
            raise DataError(
                f"{self.source} is not prepared in {self.cache.folder}. If rank zero showed an error, that is the "
                "cause. Otherwise use a cache_dir that every node sees, or set prepare_data_per_node=True; and give "
                "every rank the same tokenizer, transform and Encoder before prepare_data runs."
            )
        return self._as_todays(store)

    def _open_or_build(self, workers: Workers, rebuild: bool) -> tuple[str, Store]:
        while True:
            key = self._key_for_environment()
            if not rebuild and (store := self._open_if_current(key)):
                return key, store
            self.cache.record_failure(self.key, None)
            with self.cache.writing(key):
                # Another job may have built it while we waited, and under other variables.
                if key != self._key_for_environment():
                    continue
                if rebuild:
                    self._mark_stale(key, blames_code=self.chunk_encoder.tracer is not None)
                elif store := self._open_if_current(key):
                    return key, store
                self._build(key, workers, from_scratch=rebuild)
                if (store := self.cache.open(key)) is None:
                    raise DataError(f"{self.source} was damaged in {self.cache.folder} as it was written. Run again.")
                return key, self._as_todays(store)

    def _key_for_environment(self) -> str:
        """Each setting of the variables that the user's code reads has its own entry, so a sweep can share a cache."""
        key = self.key
        while self.chunk_encoder.tracer and (manifest := read_manifest(self.cache.entries / key / MANIFEST)):
            if (now := variable_hashes(manifest.variables)) == manifest.variables:
                break
            key = f"{self.chunk_encoder.key[:20]}-{digest(key, now)[:20]}"
        return key

    def _open_if_current(self, key: str) -> Store | None:
        store = self.cache.open(key)
        if store is None or store.manifest.build in self._outdated or self.cache.is_stale(key, store.manifest):
            return None
        manifest, tracer = store.manifest, self.chunk_encoder.tracer
        if tracer is not None and (change := tracer.find_change(manifest.build, store.shards)):
            self._mark_stale(key, blames_code=True)
        elif change := self._find_changed_stream(store):
            self._mark_stale(key, blames_code=False)
        if change:
            log.warning("%s is prepared again: %s.", self.source, change)
            self._outdated.add(manifest.build)
            return None
        if manifest.readers and manifest.readers & ~(readers := readers_of(self.parts, self.cache)):
            self.cache.set_readers(key, manifest.readers & readers)
        return self._as_todays(store)

    def _find_changed_stream(self, store: Store) -> str | None:
        for record, part in zip(store.manifest.parts, self.parts, strict=True):
            if not record.extents:
                continue
            for stream, extent in zip(live_parts(part), record.extents, strict=False):
                if not stream.still_gives(extent):
                    return "its rows have changed"
        return None

    def _mark_stale(self, key: str, *, blames_code: bool) -> None:
        """A change in the user's code may concern all that it ever made; any other, the entries with these parts."""
        self.cache.mark_stale(key, None if blames_code else set(self.digests), spared=self.history.built)

    def _as_todays(self, store: Store) -> Store:
        # The same content may have been cached from another place, and messages should name today's.
        store.manifest.source = self.source
        for record, part in zip(store.manifest.parts, self.parts, strict=True):
            record.name = part.name
        check_bad_rows(store, self.max_bad_rows)
        return store

    def _build(self, key: str, workers: Workers, *, from_scratch: bool) -> None:
        try:
            with seldom_collecting():
                build = Build(self.cache, key, self.source, self.parts, self.digests, self.chunk_encoder, from_scratch)
                build.run(workers, self.max_bad_rows)
                self.history.built.add(build.id)
        except EngineMismatch:
            self.chunk_encoder.engine.use_fast_backend = False
            self._build(key, workers, from_scratch=True)

"""The unit that is cached: one split of one source, encoded in one way."""

from collections.abc import Sequence

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.preparation.build import Build, check_bad_rows
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.preparation.shard_writer import seldom_collecting
from litfeed.preparation.workers import Workers
from litfeed.sources import Part
from litfeed.store import Cache, Store
from litfeed.tokenization import EngineMismatch


class Entry:
    """An entry of the cache, which may or may not exist yet.

    Args:
        cache: Where it is kept.
        chunk_encoder: How its rows are encoded.
        source: The source's name, for messages.
        parts: The files, or whatever else holds its rows.
        max_bad_rows: How many bad rows are skipped before that is an error.
    """

    def __init__(
        self, cache: Cache, chunk_encoder: ChunkEncoder, source: str, parts: Sequence[Part], max_bad_rows: int
    ) -> None:
        self.cache, self.chunk_encoder = cache, chunk_encoder
        self.source, self.parts, self.max_bad_rows = source, parts, max_bad_rows
        reads_path = chunk_encoder.encoder.reads_path
        self.digests = [digest(part.digest, part.name) if reads_path else part.digest for part in parts]
        self.key = f"{chunk_encoder.key[:20]}-{digest(self.digests)[:20]}"
        self._store: Store | None = None

    def prepare(self, workers: Workers, *, rebuild: bool = False) -> Store:
        """Open the entry, and first build it if it is missing or damaged."""
        if self._store is not None and not rebuild:
            return self._store
        store = None if rebuild else self._open()
        if store is None:
            self.cache.record_failure(self.key, None)
            try:
                with self.cache.writing(self.key):
                    if rebuild or self.cache.open(self.key) is None:  # another job may have built it while we waited
                        self._build(workers, from_scratch=rebuild)
                    store = self.open_prepared()
            except Exception as error:
                self.cache.record_failure(self.key, str(error))
                raise
        self.chunk_encoder.encoder.check_cached(store)
        self._store = store
        return store

    def open_prepared(self) -> Store:
        """Open the entry that another process was to build."""
        if (store := self._open()) is not None:
            return store
        if failure := self.cache.failure(self.key):
            raise DataError(f"Preparing {self.source} failed on rank zero:\n{failure}")
        raise DataError(
            f"{self.source} is not prepared in {self.cache.folder}. If rank zero showed an error, that is the cause. "
            "Otherwise use a cache_dir that every node sees, or set prepare_data_per_node=True."
        )

    def _open(self) -> Store | None:
        if (store := self.cache.open(self.key)) is None:
            return None
        # The same content may have been cached from another place, and messages should name today's.
        store.manifest.source = self.source
        for record, part in zip(store.manifest.parts, self.parts, strict=True):
            record.name = part.name
        check_bad_rows(store, self.max_bad_rows)
        return store

    def _build(self, workers: Workers, *, from_scratch: bool) -> None:
        try:
            with seldom_collecting():
                build = Build(self.cache, self.key, self.source, self.parts, self.digests, from_scratch)
                build.run(self.chunk_encoder, workers, self.max_bad_rows)
        except EngineMismatch:
            self.chunk_encoder.engine.use_fast_backend = False
            self._build(workers, from_scratch=True)

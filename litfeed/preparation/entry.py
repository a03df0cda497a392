"""One split of one source under one recipe: the unit that is cached."""

import shutil
from collections.abc import Sequence

import numpy as np

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.preparation.build import Build, Run, bad_row
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.sources import Part
from litfeed.store import Cache, Store
from litfeed.tokenization import EngineMismatch


class Entry:
    def __init__(
        self, cache: Cache, recipe: ChunkEncoder, label: str, parts: Sequence[Part], max_bad_rows: int
    ) -> None:
        self.cache, self.recipe, self.label, self.parts, self.max_bad_rows = cache, recipe, label, parts, max_bad_rows
        self.digests = [digest(part.digest, part.name) if recipe.encoder.reads_path else part.digest for part in parts]
        self.content = digest(self.digests)
        self.key = f"{recipe.key[:20]}-{self.content[:20]}"

    def open(self) -> Store | None:
        """The finished entry, if there is a sound one."""
        if (store := self.cache.open(self.key)) is None:
            return None
        store.rename([part.name for part in self.parts])
        bad = {event: rows for event, rows in store.noted_rows().items() if event.status == "bad"}
        if sum(map(len, bad.values())) > self.max_bad_rows:
            row = int(np.sort(np.concatenate(list(bad.values())))[self.max_bad_rows])
            cause = next(event.cause for event, rows in bad.items() if row in rows)
            raise bad_row(store.place(row), cause, self.max_bad_rows)
        return store

    def wait(self) -> Store:
        """The entry that another process was to build."""
        if (store := self.open()) is not None:
            return store
        if failure := self.cache.failure(self.key):
            raise DataError(f"Preparing {self.label} failed on rank zero:\n{failure}")
        raise DataError(
            f"{self.label} is not prepared in {self.cache.folder}. If rank zero showed an error, that is the cause. "
            "Otherwise use a cache_dir that every node sees, or set prepare_data_per_node=True."
        )

    def build(self, run: Run, *, rebuild: bool = False) -> Store:
        if not rebuild and (store := self.open()) is not None:
            return store
        self.cache.record_failure(self.key, None)
        try:
            with self.cache.writing(self.key):
                if rebuild or self.cache.open(self.key) is None:  # another job may have built it while we waited
                    self._write(run, fresh=rebuild)
                return self.wait()
        except Exception as error:
            self.cache.record_failure(self.key, str(error))
            raise

    def _write(self, run: Run, *, fresh: bool) -> None:
        if fresh:
            shutil.rmtree(self.cache.draft(self.key), ignore_errors=True)
        try:
            build = Build(self.cache, self.key, self.label, self.parts, self.digests)
            build.finish(self.recipe, run, self.max_bad_rows, reuse=not fresh)
        except EngineMismatch:
            self.recipe.engine.trusts_quick = False
            self._write(run, fresh=True)
        else:
            self.cache.publish(self.key)

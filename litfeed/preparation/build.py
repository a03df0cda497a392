"""Filling a draft: encoding the parts that are new, and copying those that another entry already holds."""

import gc
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate, groupby, islice
from typing import Any

from tqdm.auto import tqdm

from litfeed.errors import DataError
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.preparation.workers import Result, Task
from litfeed.sources import Part
from litfeed.sources.part import CHUNK_BYTES
from litfeed.store import FORMAT, Cache, Shard, Store, Writer
from litfeed.store.layout import Manifest, PartRecord
from litfeed.store.reader import read_manifest

Run = Callable[[ChunkEncoder, Iterable[Task], int | None], Iterator[Result]]


def bad_row(place: str, cause: str, allowed: int) -> DataError:
    if allowed:
        return DataError(f"{place}: {cause}\nThat is more than max_bad_rows={allowed} bad rows. Fix them or raise it.")
    return DataError(f"{place}: {cause}\nFix the row, mend it with `transform`, or skip such rows with max_bad_rows.")


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """A chunk is many small objects with no cycles, and searching them for some takes a third of the time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class Build:
    def __init__(self, cache: Cache, key: str, label: str, parts: Sequence[Part], digests: Sequence[str]) -> None:
        self.cache, self.key, self.label, self.parts = cache, key, label, parts
        records = [PartRecord(part.name, digest) for part, digest in zip(parts, digests, strict=True)]
        self.writer = Writer(cache.draft(key), Manifest(FORMAT, label, records))
        self.records = self.writer.manifest.parts
        self.bad_rows = self.writer.count_bad_rows()

    def finish(self, recipe: ChunkEncoder, run: Run, max_bad_rows: int, reuse: bool) -> None:
        self.max_bad_rows = max_bad_rows
        begun = max((index for index, record in enumerate(self.records) if record.chunks), default=0)
        donors = self._find_donors() if reuse else {}
        is_cached = [record.digest in donors and not record.chunks for record in self.records]
        for cached, group in groupby(range(begun, len(self.parts)), is_cached.__getitem__):
            if cached:
                for index in group:
                    self._copy(index, *donors[self.records[index].digest])
            else:
                self._encode(recipe, run, list(group))
        self._check_unchanged(self.parts)
        self.writer.commit(now=True)

    def _encode(self, recipe: ChunkEncoder, run: Run, indices: list[int]) -> None:
        sizes = [self.parts[index].size for index in indices]
        size = None if None in sizes else sum(filter(None, sizes))
        recipe.engine.expect(size or 0)
        owners: deque[list[tuple[int, int]]] = deque()
        results: Any = run(recipe, self._tasks(recipe, indices, owners), size)
        bar = tqdm(desc=f"Preparing {self.label}", total=size, unit="B", unit_scale=True, delay=0.1, leave=False)
        with bar, closing(results), _seldom_collecting():
            for shard, counts in results:
                chunks = owners.popleft()
                self._check_unchanged({self.parts[index] for index, _ in chunks})
                self._append(shard)
                for (index, _), count in zip(chunks, counts, strict=True):
                    self.records[index].rows += count
                    self.records[index].chunks += 1
                self.writer.commit()
                bar.update(sum(weight for _, weight in chunks))

    def _tasks(self, recipe: ChunkEncoder, indices: list[int], owners: deque[list[tuple[int, int]]]) -> Iterator[Task]:
        """Chunks not yet written, small ones gathered. `owners` gets each one's part and size."""
        task: Task = []
        owned: list[tuple[int, int]] = []
        weight = 0
        for index in indices:
            for chunk in islice(self.parts[index].chunks(recipe.reading), self.records[index].chunks, None):
                task.append(chunk)
                owned.append((index, chunk.size))
                if (weight := weight + chunk.size) >= CHUNK_BYTES // 2 or len(task) == 1024:
                    owners.append(owned)
                    yield task
                    task, owned, weight = [], [], 0
        if task:
            owners.append(owned)
            yield task

    def _copy(self, index: int, store: Store, first_row: int, record: PartRecord) -> None:
        for shard in store.shards(first_row, first_row + record.rows):
            name = self.parts[index].name
            shard.files = [span._replace(name=name) if span.name == record.name else span for span in shard.files]
            self._append(shard)
        self.records[index].rows, self.records[index].chunks = record.rows, record.chunks
        self.writer.commit()

    def _append(self, shard: Shard) -> None:
        for row, event in shard.events:
            self.bad_rows += event.status == "bad"
            if event.status == "bad" and self.bad_rows > self.max_bad_rows:
                raise bad_row(shard.place(row), event.cause, self.max_bad_rows)
        self.writer.append(shard)

    def _check_unchanged(self, parts: Iterable[Part]) -> None:
        try:
            for part in parts:
                part.check_unchanged()
        except DataError:
            shutil.rmtree(self.writer.folder, ignore_errors=True)
            raise

    def _find_donors(self) -> dict[str, tuple[Store, int, PartRecord]]:
        donors: dict[str, tuple[Store, int, PartRecord]] = {}
        wanted = {record.digest for record in self.records}
        for key in self.cache.relatives(self.key):
            manifest = read_manifest(self.cache.entries / key)
            if manifest and any(part.digest in wanted for part in manifest.parts) and (store := self.cache.open(key)):
                first_rows = accumulate((part.rows for part in manifest.parts), initial=0)
                for part, first_row in zip(manifest.parts, first_rows, strict=False):
                    donors.setdefault(part.digest, (store, first_row, part))
                wanted -= donors.keys()
        return donors

"""Parts for `datasets` objects. Their own fingerprints can be stale, so digests are made from their content."""

import io
import os
import pickletools
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import Any

import datasets
import xxhash
from datasets.utils._dill import Pickler

from litfeed.digests import digest, file_digests, stamp
from litfeed.errors import DataError
from litfeed.fingerprint import is_users_module
from litfeed.sources.arrow import ArrowRows, cut_batches, rows_per_batch
from litfeed.sources.errors import reading_errors
from litfeed.sources.inline import InlineRows, hash_rows
from litfeed.sources.iterable import stream_chunks, stream_rows
from litfeed.sources.live import LivePart
from litfeed.sources.memo import ask_or_recall
from litfeed.sources.part import Part, ReadOptions, Rows
from litfeed.sources.remote import RemoteDataset

_HEAD_ROWS = 16
_GENERATOR_MODULE = "datasets.packaged_modules.generator.generator"
_FILE_URL = re.compile(r"\w+://\S+\.(jsonl?|csv|tsv|txt|parquet|arrow|gz|zst|bz2|xz|zip|tar)(\?\S*)?")


class DatasetPart(Part):
    """A `datasets.Dataset`. Its rows are hashed; if it is on disk, only when its files have changed."""

    def __init__(self, name: str, dataset: datasets.Dataset, memo: Path) -> None:
        self.name = name
        self.dataset = dataset
        if files := [Path(file["filename"]) for file in dataset.cache_files]:
            key = digest(dataset._fingerprint, len(dataset), [(str(file), stamp(file)) for file in files])
            self.digest, self.size = ask_or_recall(name, memo / f"table-{key}.json", self._hash, refresh=False)
        else:
            self.digest, self.size = self._hash(None)

    def chunks(self, options: ReadOptions) -> Iterator[ArrowRows]:
        with reading_errors(self.name):
            # The Arrow table's own metadata may lack the class names or hold stale ones.
            metadata = self.dataset.features.arrow_schema.metadata
            row_bytes = self.dataset.data.nbytes / max(self.dataset.data.num_rows, 1)
            tables = self.dataset.with_format("arrow").iter(rows_per_batch(row_bytes))
            batches = (table.combine_chunks().replace_schema_metadata(metadata) for table in tables)
            yield from cut_batches(self.name, batches)

    def _hash(self, _recorded: Any) -> list[Any]:
        """Return [digest, size], as a list because it is recorded as JSON."""
        hasher = xxhash.xxh3_128()
        size = 0
        for chunk in self.chunks(ReadOptions()):
            hasher.update(chunk.data)
            size += chunk.size
        return [hasher.hexdigest(), size]


class StreamPart(LivePart):
    """A `datasets.IterableDataset`, which is opened only when it is read."""

    endless = True
    size = None

    def __init__(self, name: str, digest: str, open: Callable[[], datasets.IterableDataset], *, is_live: bool) -> None:
        self.name = name
        self.digest = digest
        self.open = open
        self.is_live = is_live

    def values(self) -> Iterable[Any]:
        return stream_rows(self.open())

    def chunks(self, options: ReadOptions) -> Iterator[Rows]:
        with reading_errors(self.name):
            dataset = self.open()
            values = stream_rows(dataset)
            yield from stream_chunks(self.name, dataset, self.recorded(values) if self.is_live else values)


class _StablePickler(Pickler):
    """Pickles code by value, as `datasets` does, but leaves out what differs between passes and between processes."""

    has_users_code = False

    def persistent_id(self, value: Any) -> None:
        """Pickle shows every object here. Returning None has it pickled as usual."""
        if isinstance(value, FunctionType | type) and is_users_module(str(value.__module__)):
            self.has_users_code = True

    def _batch_setitems(self, items: Any, *rest: Any) -> None:
        transient = ("_state_dict", "_IterableDataset__hffs_cache")
        super()._batch_setitems([item for item in items if item[0] not in transient], *rest)


def object_parts(label: str, data: Any, memo: Path, *, refresh: bool) -> dict[str, list[Part]]:
    """Return one part for each split of a `Dataset`, an `IterableDataset` or a dict of either."""
    if isinstance(data, dict):
        return {str(split): [_part(f"{label}[{split}]", data[split], memo, refresh)] for split in data}
    return {"train": [_part(label, data, memo, refresh)]}


def _part(name: str, dataset: Any, memo: Path, refresh: bool) -> Part:
    if isinstance(dataset, datasets.IterableDataset):
        return _stream_part(name, dataset, memo, refresh)
    if dataset.format["type"] == "custom":  # `with_transform` makes the rows only as they are read
        return InlineRows(name, dataset)
    return DatasetPart(name, dataset, memo)


def _stream_part(name: str, dataset: datasets.IterableDataset, memo: Path, refresh: bool) -> StreamPart:
    """The digest covers a stream's code and arguments, the files that they name, and its first rows."""
    buffer = io.BytesIO()
    pickler = _StablePickler(buffer, recurse=True)
    pickler.dump(dataset)
    pickled = buffer.getvalue()
    strings = {value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)}
    files = sorted(Path(string).absolute() for string in strings if os.path.isfile(string))  # noqa: PTH113
    key = digest(pickled)

    def hash_first_rows(_recorded: Any) -> str:
        return hash_rows(islice(stream_rows(dataset.with_format()), _HEAD_ROWS))[0]

    contents = file_digests(files, memo / f"files-{key}.json")
    head = ask_or_recall(name, memo / f"stream-{key}.json", hash_first_rows, refresh=refresh)
    is_generator = _GENERATOR_MODULE in strings
    urls = [] if is_generator else sorted(filter(_FILE_URL.fullmatch, strings))
    # `datasets` names a file on the Hub by its commit, so there is nothing to ask.
    versions = [_remote_digests(url, memo, refresh) for url in urls if not url.startswith("hf://")]
    # Files on a server are known by their versions, and are not downloaded for a check.
    is_live = is_generator or None in versions or (pickler.has_users_code and not urls)
    return StreamPart(name, digest(key, contents, versions, head), dataset.with_format, is_live=is_live)


def _remote_digests(url: str, memo: Path, refresh: bool) -> list[str] | None:
    """Return None if only `datasets` can reach the file, as with credentials that were given to it."""
    try:
        splits = RemoteDataset(
            url, data_files=None, format="text", encoding=None, rows_needed=None, memo=memo, downloaded=set()
        ).parts(refresh=refresh)
    except (DataError, OSError, ValueError):
        return None
    return [part.digest for parts in splits.values() for part in parts]

"""`datasets` objects. Their fingerprints follow mtimes and can be stale, so none is trusted alone."""

import io
import os
import pickletools
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import datasets
import xxhash
from datasets.utils._dill import Pickler

from litfeed.digests import digest, file_digests, stamp
from litfeed.sources.arrow import ArrowRows, batch_rows, class_names, cut_batches, row_restorer
from litfeed.sources.file import reading_errors
from litfeed.sources.inline import InlineRows, entries, hash_rows
from litfeed.sources.memo import remembered
from litfeed.sources.part import Part, ReadOptions, Rows
from litfeed.sources.rows import gather

_HEAD_ROWS = 16


class Table(Part):
    """A `Dataset`, known by its content. That of one on disk is hashed again only when its files change."""

    def __init__(self, name: str, dataset: datasets.Dataset, memo: Path) -> None:
        self.name, self.dataset = name, dataset
        if files := [Path(file["filename"]) for file in dataset.cache_files]:
            key = digest(dataset._fingerprint, len(dataset), [(str(file), stamp(file)) for file in files])
            self.digest, self.size = remembered(name, memo / f"table-{key}.json", self._hash, refresh=False)
        else:
            self.digest, self.size = self._hash(None)

    def chunks(self, options: ReadOptions) -> Iterator[ArrowRows]:
        with reading_errors(self.name):
            # The schema is set anew because the table's own may lack the class names or hold stale ones.
            notes = self.dataset.features.arrow_schema.metadata
            row_bytes = self.dataset.data.nbytes / max(self.dataset.data.num_rows, 1)
            tables = self.dataset.with_format("arrow").iter(batch_rows(row_bytes))
            yield from cut_batches(self.name, (t.combine_chunks().replace_schema_metadata(notes) for t in tables))

    def _hash(self, _: Any) -> list[Any]:
        hasher, size = xxhash.xxh3_128(), 0
        for chunk in self.chunks(ReadOptions()):
            hasher.update(chunk.data)
            size += chunk.size
        return [hasher.hexdigest(), size]


class Stream(Part):
    """An `IterableDataset`, which is opened only when it is read."""

    def __init__(self, name: str, digest: str, open: Callable[[], datasets.IterableDataset], *, endless: bool) -> None:
        self.name, self.digest, self.open, self.endless, self.size = name, digest, open, endless, None

    def chunks(self, options: ReadOptions) -> Iterator[Rows]:
        with reading_errors(self.name):
            dataset = self.open()
            names = class_names(dataset.features.arrow_schema) if dataset.features else {}
            # The first chunks are small, so that a slow stream is not read far past a small limit.
            for rows in gather(self.name, entries(_stream_rows(dataset)), "row", first_count=_HEAD_ROWS):
                rows.class_names = names
                yield rows


class _RecipePickler(Pickler):
    """Pickles code by value, as `datasets` does, but leaves out what differs between passes and between processes."""

    def _batch_setitems(self, items: Any, *rest: Any) -> None:
        transient = ("_state_dict", "_IterableDataset__hffs_cache")
        super()._batch_setitems([item for item in items if item[0] not in transient], *rest)


def object_parts(label: str, data: Any, memo: Path, *, refresh: bool) -> dict[str, list[Part]]:
    if isinstance(data, dict):
        return {str(split): [_part(f"{label}[{split}]", data[split], memo, refresh)] for split in data}
    return {"train": [_part(label, data, memo, refresh)]}


def _part(name: str, dataset: Any, memo: Path, refresh: bool) -> Part:
    if isinstance(dataset, datasets.IterableDataset):
        return Stream(name, _stream_digest(name, dataset, memo, refresh), dataset.with_format, endless=True)
    if dataset.format["type"] == "custom":  # `with_transform` makes the rows only as they are read
        return InlineRows(name, dataset)
    return Table(name, dataset, memo)


def _stream_digest(name: str, dataset: datasets.IterableDataset, memo: Path, refresh: bool) -> str:
    """A stream cannot be hashed whole: it is known by its code and arguments, the files they name and its head."""
    _RecipePickler(buffer := io.BytesIO(), recurse=True).dump(dataset)
    recipe = buffer.getvalue()
    strings = {value for _, value, _ in pickletools.genops(recipe) if isinstance(value, str)}
    files = sorted(Path(string).absolute() for string in strings if os.path.isfile(string))  # noqa: PTH113
    key = digest(recipe)

    def head(_: Any) -> str:
        return hash_rows(islice(_stream_rows(dataset.with_format()), _HEAD_ROWS))[0]

    contents = file_digests(files, memo / f"files-{key}.json")
    return digest(key, contents, remembered(name, memo / f"stream-{key}.json", head, refresh=refresh))


def _stream_rows(dataset: datasets.IterableDataset) -> Iterator[Any]:
    if not dataset.features:
        return iter(dataset)
    return map(row_restorer(dataset.features.arrow_schema), dataset.decode(False))

"""Reading what litfeed 0.1 stored: entries of format 1, and the hash of the examples that its checkpoints hold.

Such an entry is a folder with one file an array, and its columns have no declared kinds.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from litfeed.columns import Column, flat_values
from litfeed.digests import digest, read_record
from litfeed.events import RowEvent
from litfeed.examples import Examples
from litfeed.ragged import Array, Ragged
from litfeed.store.checksum import checksums, combine
from litfeed.store.encoded import FileSpan
from litfeed.store.manifest import MANIFEST, ChunkRun, Manifest, PartRecord
from litfeed.store.shard import ChunkRecord, Header, Shard
from litfeed.store.store import Store, common_dtype

FOLDER = "entries-v1"
OWN_FILES = r"\d+\.(values|offsets)|rows\.(line|hash)|notes\.(row|index)|narrow"

_ADDED_LATER = "_label_weights"
"""A column that 0.1 did not have. It is empty for every label that 0.1 could read."""


def read_summary(folder: Path) -> tuple[Manifest, dict[Path, str]] | None:
    """Return the entry's manifest in today's form, and the hash of each of its files. None if it cannot be read."""
    if (record := read_record(folder / MANIFEST)) is None:
        return None
    parts, first_row = [], 0
    for index, part in enumerate(record["parts"]):
        run = ChunkRun(0, index, index + 1, first_row, part["rows"], lines_before=0)
        parts.append(PartRecord(part["name"], part["digest"], part["rows"], [run]))
        first_row += part["rows"]
    digests = {folder / name: file["digest"] for name, file in record["arrays"].items()}
    return Manifest(1, record["source"], parts=parts), digests


def open_store(folder: Path, manifest: Manifest) -> Store:
    store = Store(manifest, functools.partial(_open_as_shard, folder))
    manifest.content = combine([checksums(store.examples)])
    return store


def content_hash(store: Store) -> str:
    """Return the hash that 0.1 gave the same examples: that of its files, each of which held one whole array."""
    pieces, digests = store.pieces(), []
    for name, column in store.examples.columns.items():
        if isinstance(column, Ragged):
            if name == _ADDED_LATER and not column.offsets[-1]:
                continue
            digests.append(xxhash.xxh3_128_hexdigest(column.offsets.data))
        parts = [piece.columns[name] for piece in pieces]
        hasher, dtype = xxhash.xxh3_128(), common_dtype(parts)
        for part in parts:
            hasher.update(np.ascontiguousarray(flat_values(part), dtype).data)
        digests.append(hasher.hexdigest())
    return digest(sorted(digests))


def _open_as_shard(folder: Path) -> list[Shard]:
    record: Any = read_record(folder / MANIFEST)
    files = {name: _map(folder / name, file["dtype"]) for name, file in record["arrays"].items()}
    arrays = {
        "rows.line": files["rows.line"],
        "rows.hash": files["rows.hash"],
        "events.row": files["notes.row"],
        "events.index": files["notes.index"],
    }
    columns: dict[str, Column] = {}
    for index, name in enumerate(record["columns"]):
        columns[name] = arrays[f"{name}.values"] = files[f"{index}.values"]
        if f"{index}.offsets" in files:
            arrays[f"{name}.offsets"] = files[f"{index}.offsets"]
            columns[name] = Ragged(files[f"{index}.values"], files[f"{index}.offsets"])
    examples = Examples(columns).with_inferred_kinds()
    header = Header(
        build="",
        chunks=[ChunkRecord((index, 0, 0), part["rows"], 0, 0) for index, part in enumerate(record["parts"])],
        kinds={name: examples.kind(name) for name in columns},
        files=[FileSpan(*span) for span in record["files"]],
        events=[RowEvent(status, "other", cause) for status, cause in record["notes"]],
        checksums={},
        arrays={},
    )
    return [Shard(header, arrays)]


def _map(path: Path, dtype: str) -> Array:
    return np.asarray(np.memmap(path, dtype, "r")) if path.stat().st_size else np.zeros(0, dtype)

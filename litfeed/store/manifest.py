"""An entry's manifest: which rows of which shards make up each part of a source, and what the columns are."""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from litfeed.digests import read_record

FORMAT = 2
MANIFEST = "manifest.json"
DRAFT = "draft.json"
"""The manifest of a build that has not finished. It lists only the shards that the build began with."""
HASHES = "hashes.json"
"""The stamps of the entry's shards when they were last hashed."""
STALE = ".stale"
"""An empty file `<build>.stale` in an entry's folder says that this build of it must not be used again."""


class ChunkRun(NamedTuple):
    """Consecutive chunks of one part that lie in one shard."""

    shard: int
    """A position in `Manifest.shards`."""
    first_chunk: int
    stop_chunk: int
    first_row: int
    """Counted within the shard."""
    rows: int
    lines_before: int
    """The lines of the part's earlier ranges, which the worker that wrote the shard could not know."""


class PartRecord(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    digest: str
    rows: int = 0
    chunk_runs: list[ChunkRun] = []
    extents: list[tuple[int, bool, str]] = []
    """How far each stream behind the part was read. See `sources.live`."""


class Manifest(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    source: str
    """The source's name, for messages and for people who list the cache."""
    build: str = ""
    parts: list[PartRecord] = []
    shards: list[str] = []
    """Paths from the folder of all entries. A shard stays in the folder of the entry that wrote it."""
    columns: dict[str, dict[str, Any]] = {}
    """Each column's kind, with its pad value, its dtype and the shape of its items."""
    content: str = ""
    """A hash of the examples, whatever made them."""
    variables: dict[str, str] = {}
    """A hash of each environment variable that the user's code read."""
    readers: int = 0
    """Who could read the sources when it was built, as permission bits."""


def read_manifest(path: Path) -> Manifest | None:
    """Return the manifest, or None if the file is missing or damaged."""
    try:
        return msgspec.convert(read_record(path), Manifest)
    except msgspec.ValidationError:
        return None

"""What a cache holds: listing, verifying and removing entries. Files that litfeed did not write are never touched."""

import contextlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

import filelock

from litfeed.digests import hash_file
from litfeed.store import version_1
from litfeed.store.cache import Cache
from litfeed.store.manifest import DRAFT, FORMAT, HASHES, MANIFEST, STALE
from litfeed.store.shard import SUFFIX

_ENTRY = re.compile(r"[0-9a-f]{20}-[0-9a-f]{20}(\.draft)?")
_OWN_FILE = re.compile(
    rf"({MANIFEST}|{DRAFT}|{HASHES}|[0-9a-f]{{32}}(\{SUFFIX}|\{STALE}))(\.[0-9a-f]{{32}})?|{version_1.OWN_FILES}"
)


@dataclass
class Listing:
    name: str
    """The key, followed by `.draft` for a build that has not finished."""
    source: str | None
    """None, like `rows`, if the manifest cannot be read."""
    rows: int | None
    size: int
    """In bytes. A shard that several entries share counts for the one that was used last."""
    last_used: float
    format: int

    @property
    def key(self) -> str:
        return self.name.removesuffix(".draft")

    @property
    def is_finished(self) -> bool:
        return self.name == self.key


def list_entries(cache: Cache) -> list[Listing]:
    """Return the entries of every format, the last used first."""
    found = []
    for folder in (*cache.entries.glob("*"), *(cache.folder / version_1.FOLDER).glob("*")):
        if _ENTRY.fullmatch(folder.name) and folder.is_dir() and not folder.is_symlink():
            with contextlib.suppress(FileNotFoundError, PermissionError):  # just changed, or another user's
                found += [_describe(cache, folder)] if _own_files(folder) else []
    found.sort(key=lambda item: -item[0].last_used)
    counted: set[Path] = set()
    listed_by_some = {path for _, _, listed in found for path in listed}
    for entry, own, listed in found:
        files = ((own - listed_by_some) | listed) - counted
        entry.size = sum(path.stat().st_size for path in files if os.path.isfile(path))  # noqa: PTH113
        counted |= files
    # A removed entry's folder stays while other entries use its shards, and is then no entry any more.
    return [entry for entry, own, _ in found if not own <= listed_by_some]


def find_damage(cache: Cache, entry: Listing) -> str | None:
    """Return what is wrong with a finished entry. Every byte is read, and this does not count as a use."""
    if (summary := cache.read_summary(_folder_of(cache, entry))) is None:
        return f"{MANIFEST} is missing or unreadable"
    for path, expected in summary[1].items():
        if not path.is_file():
            return f"{path.name} is missing"
        if hash_file(path).hexdigest() != expected:
            with contextlib.suppress(OSError):  # a fault of the disk changes no stamp, so a run would still trust it
                cache.hashes_of(entry.key).unlink()
            return f"{path.name} has changed"
    return None


def remove(cache: Cache, entry: Listing) -> str | None:
    """Remove an entry, except for the shards that others share. If it has to be kept, return why."""
    folder = _folder_of(cache, entry)
    try:
        with cache.lock(entry.key).acquire(blocking=False), cache.unless_in_use(entry.key) as is_free:
            if not is_free:
                return "a running job has it in use"
            summary = cache.read_summary(folder)
            # The manifest goes first: without its mark, a stale entry would be served again.
            for path in (folder / MANIFEST, *_own_files(folder), cache.hashes_of(entry.key)):
                if path.suffix != SUFFIX:
                    path.unlink(missing_ok=True)
            if entry.format == FORMAT:
                listed = summary[1] if summary else ()
                if not cache.delete_unused_shards(entry.key, listed, spare_own_stores=False):
                    return "a running job has its shards in use"
            cache.record_failure(entry.key, None)
            with contextlib.suppress(OSError):  # it holds shared shards, or someone else's files
                folder.rmdir()
    except filelock.Timeout:
        return "it is being built"
    return None


def _describe(cache: Cache, folder: Path) -> tuple[Listing, set[Path], set[Path]]:
    """Return the entry without its size, the files in its folder, and the files that its manifest lists."""
    own = _own_files(folder)
    is_draft = (folder / DRAFT).exists() and not (folder / MANIFEST).exists()
    entry = Listing(
        name=f"{folder.name}.draft" if is_draft else folder.name,
        source=None,
        rows=None,
        size=0,
        last_used=max((path.stat().st_mtime for path in own), default=0),
        format=FORMAT if folder.parent == cache.entries else 1,
    )
    if (summary := cache.read_summary(folder, DRAFT if is_draft else MANIFEST)) is None:
        return entry, own, set()
    manifest, listed = summary
    entry.source, entry.rows = manifest.source, sum(part.rows for part in manifest.parts)
    return entry, own, set(listed)


def _folder_of(cache: Cache, entry: Listing) -> Path:
    return cache.entries / entry.key if entry.format == FORMAT else cache.folder / version_1.FOLDER / entry.name


def _own_files(folder: Path) -> set[Path]:
    return {path for path in folder.glob("*") if _OWN_FILE.fullmatch(path.name) and path.is_file()}

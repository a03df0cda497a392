"""What a cache holds: listing, verifying and removing entries. Files that litfeed did not write are never touched."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

import filelock

from litfeed.digests import hash_file
from litfeed.store.cache import Cache
from litfeed.store.layout import MANIFEST
from litfeed.store.reader import read_manifest

_ENTRY = re.compile(r"[0-9a-f]{20}-[0-9a-f]{20}(\.draft)?")
_OWN_FILE = re.compile(
    rf"{re.escape(MANIFEST)}(\.[0-9a-f]{{32}})?|\d+\.(values|offsets)|rows\.(line|hash)|notes\.(row|index)|narrow"
)


@dataclass
class Listing:
    name: str
    """The key, followed by `.draft` for a build that has not finished."""
    source: str | None
    """None, like `rows`, if the manifest cannot be read."""
    rows: int | None
    size: int
    last_used: float

    @property
    def key(self) -> str:
        return self.name.removesuffix(".draft")

    @property
    def is_finished(self) -> bool:
        return self.name == self.key


def list_entries(cache: Cache) -> list[Listing]:
    """The last used first."""
    found = []
    for folder in cache.entries.glob("*"):
        if not _ENTRY.fullmatch(folder.name) or folder.is_symlink() or not folder.is_dir():
            continue
        with contextlib.suppress(FileNotFoundError):  # a build has published it meanwhile
            if statuses := [path.stat() for path in _own_files(folder)]:
                manifest = read_manifest(folder)
                source, rows = (manifest.source, sum(p.rows for p in manifest.parts)) if manifest else (None, None)
                size, used = sum(s.st_size for s in statuses), max(s.st_mtime for s in statuses)
                found.append(Listing(folder.name, source, rows, size, used))
    return sorted(found, key=lambda entry: -entry.last_used)


def find_damage(cache: Cache, entry: Listing) -> str | None:
    """What is wrong with a finished entry. Every byte is read, and this does not count as a use."""
    folder = cache.entries / entry.name
    if (manifest := read_manifest(folder)) is None:
        return f"{MANIFEST} is missing or unreadable"
    for name, file in manifest.arrays.items():
        if not (folder / name).is_file():
            return f"{name} is missing"
        if hash_file(folder / name).hexdigest() != file.digest:
            with contextlib.suppress(OSError):  # a fault of the disk changes no stamp, so a run would still trust it
                cache.hashes_of(entry.key).unlink()
            return f"{name} has changed"
    return None


def remove(cache: Cache, entry: Listing) -> bool:
    """False, with nothing removed, if a build holds the entry's lock. A running job keeps what it has mapped."""
    folder = cache.entries / entry.name
    try:
        with cache.lock(entry.key).acquire(blocking=False):
            for path in [*_own_files(folder), cache.hashes_of(entry.key)]:
                path.unlink(missing_ok=True)
            cache.record_failure(entry.key, None)
            with contextlib.suppress(OSError):  # it holds someone else's files
                folder.rmdir()
    except filelock.Timeout:
        return False
    return True


def _own_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if _OWN_FILE.fullmatch(path.name) and path.is_file()]

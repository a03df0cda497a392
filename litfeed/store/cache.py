"""The folder of entries: finding, verifying, locking and publishing them."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from litfeed.digests import file_digests, read_record, write_record
from litfeed.errors import DataError
from litfeed.store.layout import FORMAT, MANIFEST
from litfeed.store.reader import Store, read_manifest


class Cache:
    """An entry's key is `<recipe>-<content>`: how rows are encoded, and which rows."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("LITFEED_CACHE") or platformdirs.user_cache_dir("litfeed")
        self.folder = Path(folder).expanduser().absolute()
        self.entries = self.folder / f"entries-v{FORMAT}"
        self.memo = self.folder / "memo"

    def open(self, key: str) -> Store | None:
        """The entry, or None if it is missing or damaged. A file is hashed again whenever its stamp has changed."""
        folder = self.entries / key
        if (manifest := read_manifest(folder)) is None:
            return None
        try:
            digests = file_digests([folder / name for name in manifest.arrays], self.hashes_of(key))
            if digests != [file.digest for file in manifest.arrays.values()]:
                return None
            store = Store(folder, manifest)
        except FileNotFoundError:
            return None
        with contextlib.suppress(OSError):
            os.utime(folder / MANIFEST)  # the time of last use
        return store

    def relatives(self, key: str) -> list[str]:
        """The keys of other entries with the same recipe, the last used first."""
        manifests = self.entries.glob(f"{key.partition('-')[0]}-*/{MANIFEST}")
        found = sorted(manifests, key=lambda path: -path.stat().st_mtime)
        return [path.parent.name for path in found if path.parent.name != key and not path.parent.suffix]

    def hashes_of(self, key: str) -> Path:
        """Where the hashes of the entry's files are remembered."""
        return self.memo / f"{key}.json"

    def draft(self, key: str) -> Path:
        return self.entries / f"{key}.draft"

    def lock(self, key: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.folder / "locks" / f"{key}.lock")

    @contextlib.contextmanager
    def writing(self, key: str) -> Iterator[None]:
        """Hold the entry's lock, and explain a disk that refuses."""
        try:
            with self.lock(key):
                yield
        except OSError as error:
            raise DataError(
                f"The cache in {self.folder} could not be written: {error.strerror or error}. "
                "Free some space or set cache_dir to a folder you can write to; finished shards are kept."
            ) from error

    def publish(self, key: str) -> None:
        shutil.rmtree(self.entries / key, ignore_errors=True)  # processes that have it mapped keep their copy
        self.draft(key).rename(self.entries / key)

    def failure(self, key: str) -> str | None:
        """Why the last build failed, for the ranks that waited for it."""
        return read_record(self.memo / f"{key}.failure.json")

    def record_failure(self, key: str, message: str | None) -> None:
        with contextlib.suppress(OSError):
            if message is None:
                (self.memo / f"{key}.failure.json").unlink()
            else:
                write_record(self.memo / f"{key}.failure.json", message)

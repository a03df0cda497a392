"""The folder of entries: finding, verifying, locking and publishing them."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import filelock
import platformdirs

from litfeed.digests import file_digests, read_record, remember_digests, write_record
from litfeed.errors import DataError
from litfeed.store import version_1
from litfeed.store.manifest import DRAFT, FORMAT, MANIFEST, Manifest, read_manifest
from litfeed.store.shard import SUFFIX, Shard
from litfeed.store.store import Store


class Cache:
    """A folder of entries. An entry's key is `<encoding>-<content>`: hashes of how rows are encoded, and of the rows.

    Args:
        folder: By default $LITFEED_CACHE, or else the platform's cache folder.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("LITFEED_CACHE") or platformdirs.user_cache_dir("litfeed")
        self.folder = Path(folder).expanduser().absolute()
        self.entries = self.folder / f"entries-v{FORMAT}"
        self.memo = self.folder / "memo"
        """Hashes of files and answers from the network, kept so that a warm start need not get them again."""

    def open(self, key: str) -> Store | None:
        """Return the entry, or None if it is missing or damaged. A file is hashed again if its stamp has changed."""
        for folder in (self.entries / key, self.folder / version_1.FOLDER / key):
            if (summary := self.read_summary(folder)) is None:
                continue
            manifest, digests = summary
            try:
                if file_digests(list(digests), self.hashes_of(key)) != list(digests.values()):
                    return None
                store = self.store_of(manifest) if manifest.format == FORMAT else version_1.open_store(folder, manifest)
            except FileNotFoundError:
                return None
            with contextlib.suppress(OSError):
                os.utime(folder / MANIFEST)  # the time of last use
            return store
        return None

    def read_summary(self, folder: Path, name: str = MANIFEST) -> tuple[Manifest, dict[Path, str]] | None:
        """Return the manifest in an entry's folder, and the hash that each file it lists must have."""
        if folder.parent != self.entries:
            return version_1.read_summary(folder)
        if (manifest := read_manifest(folder / name)) is None:
            return None
        paths = [self.entries / shard for shard in manifest.shards]
        return manifest, {path: path.stem for path in paths}

    def store_of(self, manifest: Manifest) -> Store:
        return Store(manifest, functools.partial(_open_shards, self.entries, manifest.shards))

    def keys_with_same_encoding(self, key: str) -> list[str]:
        """Return the keys of the other finished entries whose shards this one could use, the last used first."""
        manifests = self.entries.glob(f"{_encoding_of(key)}-*/{MANIFEST}")
        newest_first = sorted(manifests, key=lambda path: -path.stat().st_mtime)
        return [path.parent.name for path in newest_first if path.parent.name != key]

    def hashes_of(self, key: str) -> Path:
        """Return where the hashes of the entry's files are remembered."""
        return self.memo / f"{key}.json"

    def lock(self, key: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.folder / "locks" / f"{key}.lock")

    @contextlib.contextmanager
    def writing(self, key: str) -> Iterator[None]:
        """Hold the entry's lock, and turn a disk's refusal into a `DataError`."""
        try:
            with self.lock(key):
                yield
        except OSError as error:
            named = Path(str(error.filename or self.folder))
            if not (named.is_relative_to(self.folder) or self.folder.is_relative_to(named)):
                raise  # it is from a user's Encoder
            raise DataError(
                f"The cache in {self.folder} could not be written: {error.strerror or error}. "
                "Free some space or set cache_dir to a folder you can write to; finished shards are kept."
            ) from error

    def publish(self, key: str, manifest: Manifest) -> None:
        """Make a finished build the entry, and delete what an earlier build of it left."""
        folder, paths = self.entries / key, [self.entries / shard for shard in manifest.shards]
        replaced = self.read_summary(folder)
        remember_digests(paths, [path.stem for path in paths], self.hashes_of(key))
        write_record(folder / MANIFEST, manifest)
        (folder / DRAFT).unlink()
        self.delete_unused_shards(key, replaced[1] if replaced else ())

    def delete_unused_shards(self, key: str, borrowed: Iterable[Path]) -> None:
        """Delete the shards in an entry's folder, and those that it `borrowed`, unless some entry still lists them."""
        unused = {*(self.entries / key).glob(f"*{SUFFIX}*"), *borrowed}
        for folder in chain([self.entries / key], self.entries.glob(f"{_encoding_of(key)}-*")):
            if not unused:  # as after most builds, so the other manifests need not be read
                return
            if (folder / DRAFT).exists():  # its build may go on from any shard in its folder
                unused = {path for path in unused if path.parent != folder}
            for name in (DRAFT, MANIFEST):  # in this order, as a draft becomes a manifest
                if summary := self.read_summary(folder, name):
                    unused -= summary[1].keys()
        for path in unused:
            if path.parent.parent == self.entries and len(path.name.partition(".")[0]) == 32:
                path.unlink(missing_ok=True)  # a process that has it mapped keeps its copy
                with contextlib.suppress(OSError):  # the folder is not empty yet
                    path.parent.rmdir()

    def failure(self, key: str) -> str | None:
        """Return why the last build failed, for the ranks that waited for it."""
        return read_record(self.memo / f"{key}.failure.json")

    def record_failure(self, key: str, message: str | None) -> None:
        with contextlib.suppress(OSError):
            if message is None:
                (self.memo / f"{key}.failure.json").unlink()
            else:
                write_record(self.memo / f"{key}.failure.json", message)


def _encoding_of(key: str) -> str:
    return key.partition("-")[0]


def _open_shards(entries: Path, shards: Sequence[str]) -> list[Shard]:
    return [Shard.open(entries / shard) for shard in shards]

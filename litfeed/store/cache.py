"""The folder of entries: finding, verifying, locking and publishing them."""

import contextlib
import functools
import os
import stat
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import filelock
import platformdirs

from litfeed.digests import file_digests, read_record, remember_digests, write_record
from litfeed.errors import DataError
from litfeed.store import access, version_1
from litfeed.store.holds import Hold, unless_held
from litfeed.store.manifest import DRAFT, FORMAT, HASHES, MANIFEST, STALE, Manifest, read_manifest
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
        self.locks = self.folder / "locks"
        self.holds = self.folder / "holds" / "in-use.lock"

    def make_folders(self) -> None:
        """Make what is missing, unless the cache is read-only. Only those who share the cache can read its memos."""
        if all(path.exists() for path in (self.entries, self.memo, self.locks, self.holds)):
            return
        with contextlib.suppress(OSError):
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            # A umask alone must not make it a shared cache, but a place in a team's folder does.
            self.folder.mkdir(0o775 if self.folder.parent.stat().st_mode & stat.S_ISGID else 0o755, exist_ok=True)
            for folder in (self.memo, self.locks):
                folder.mkdir(0o700, exist_ok=True)
                access.set_access(folder, access.sharers(self.folder))  # 0.1 left them open
            for folder in (self.memo, self.locks, self.entries, self.holds.parent):
                folder.mkdir(exist_ok=True)
                access.share_like(folder, self.folder)
            if not self.holds.exists():  # touching it would end this process's locks on it
                self.holds.touch(0o600)
                access.set_access(self.holds, access.sharers(self.folder))

    def open(self, key: str) -> Store | None:
        """Return the entry, or None if it is missing or damaged. A file is hashed again if its stamp has changed."""
        for folder in (self.entries / key, self.folder / version_1.FOLDER / key):
            if (summary := self.read_summary(folder)) is None:
                continue
            manifest, digests = summary
            try:
                if file_digests(list(digests), self.hashes_of(key)) != list(digests.values()):
                    return None
                if manifest.format == FORMAT:
                    store = self.store_of(key, manifest)
                else:
                    store = version_1.open_store(folder, manifest)
            except (FileNotFoundError, PermissionError):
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

    def store_of(self, key: str, manifest: Manifest) -> Store:
        folders = {shard.partition("/")[0] for shard in manifest.shards}
        hold = Hold(self.holds, [key, *map(_shards_in, folders)])
        return Store(manifest, functools.partial(_open_shards, self.entries, manifest.shards), hold)

    def keys_with_same_encoding(self, key: str) -> list[str]:
        """Return the keys of the other finished entries whose shards this one could use, the last used first."""
        last_used = {}
        for folder in self._folders_with_same_encoding(key):
            with contextlib.suppress(OSError):  # it is unfinished, just removed, or another user's
                last_used[folder.name] = (folder / MANIFEST).stat().st_mtime
        return sorted(last_used.keys() - {key}, key=lambda other: -last_used[other])

    def mark_stale(self, key: str, parts: Container[str] | None, spared: Container[str]) -> None:
        """Keep an entry, and others with its encoding, from being used again. Jobs that have them open go on.

        Args:
            key: The entry.
            parts: Only mark entries that hold a part with one of these digests. With None, mark all.
            spared: The ids of builds that are known to be good.
        """
        for folder in self._folders_with_same_encoding(key):
            for manifest in filter(None, (read_manifest(folder / DRAFT), read_manifest(folder / MANIFEST))):
                is_affected = parts is None or any(part.digest in parts for part in manifest.parts)
                if is_affected and manifest.build.isalnum() and (folder.name == key or manifest.build not in spared):
                    with contextlib.suppress(OSError):
                        (folder / f"{manifest.build}{STALE}").touch(0o600)

    def is_stale(self, key: str, manifest: Manifest) -> bool:
        return (self.entries / key / f"{manifest.build}{STALE}").exists()

    def hashes_of(self, key: str) -> Path:
        """Return where the hashes of the entry's files are remembered."""
        folder = self.entries / key
        return folder / HASHES if folder.is_dir() else self.memo / f"{key}.json"  # the latter for format 1

    def lock(self, key: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self.locks / f"{key}.lock", mode=0o600 | access.sharers(self.folder) & 0o066)

    @contextlib.contextmanager
    def writing(self, key: str) -> Iterator[None]:
        """Hold the entry's lock, and turn a disk's refusal into a `DataError`."""
        try:
            self.make_folders()
            self.entries.mkdir(parents=True, exist_ok=True)  # to hear why, if that has failed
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

    def start_draft(self, key: str, manifest: Manifest) -> None:
        """Until it is published, a new entry is open only to those who share the cache."""
        (self.entries / key).mkdir(0o700, exist_ok=True)
        self.set_readers(key, manifest.readers)
        write_record(self.entries / key / DRAFT, manifest)

    def publish(self, key: str, manifest: Manifest) -> None:
        """Make a finished build the entry, and delete what an earlier build of it left."""
        folder, paths = self.entries / key, [self.entries / shard for shard in manifest.shards]
        replaced = self.read_summary(folder)
        bits = self.set_readers(key, manifest.readers)  # first, as it changes the shards' stamps
        remember_digests(paths, [path.stem for path in paths], self.hashes_of(key))
        write_record(folder / MANIFEST, manifest)
        for name in (HASHES, MANIFEST):
            access.set_access(folder / name, bits)
        (folder / DRAFT).unlink()
        for mark in folder.glob(f"*{STALE}"):
            if mark.stem != manifest.build:
                mark.unlink()
        self.delete_unused_shards(key, replaced[1] if replaced else ())

    def set_readers(self, key: str, readers: int) -> int:
        """Open an entry's folder to these readers and to those who share the cache, and return the bits of both."""
        bits = readers | access.sharers(self.folder)
        for path in (self.entries / key, *(self.entries / key).glob("*")):
            if not path.is_symlink():
                access.set_access(path, bits)
        with contextlib.suppress(OSError):  # whoever reads an entry must be able to hold it
            access.set_access(self.holds, self.holds.stat().st_mode & 0o077 | bits)
        return bits

    def delete_unused_shards(self, key: str, borrowed: Iterable[Path], *, spare_own_stores: bool = True) -> bool:
        """Delete the shards in an entry's folder, and those that it `borrowed`, unless some entry still lists them.

        Return False if some were kept for a running job.
        """
        unused = {*(self.entries / key).glob(f"*{SUFFIX}*"), *borrowed}
        for folder in chain([self.entries / key], self._folders_with_same_encoding(key)):
            if not unused:  # as after most builds, so the other manifests need not be read
                return True
            if os.path.lexists(folder / DRAFT):  # its build may go on from any shard in its folder
                unused = {path for path in unused if path.parent != folder}
            for name in (DRAFT, MANIFEST):  # in this order, as a draft becomes a manifest
                if summary := self.read_summary(folder, name):
                    unused -= summary[1].keys()
        for folder in {path.parent for path in unused}:
            with unless_held(self.holds, _shards_in(folder.name), by_this_process=spare_own_stores) as is_free:
                if is_free:
                    own = {path for path in unused if path.parent == folder}
                    self._delete_shards(own)
                    unused -= own
        return not unused

    def unless_in_use(self, key: str) -> contextlib.AbstractContextManager[bool]:
        """Yields whether no job has the entry open, and then keeps jobs from opening it."""
        return unless_held(self.holds, key, by_this_process=False)

    def failure(self, key: str) -> str | None:
        """Return why the last build failed, for the ranks that waited for it."""
        return read_record(self.memo / f"{key}.failure.json")

    def record_failure(self, key: str, message: str | None) -> None:
        with contextlib.suppress(OSError):
            if message is None:
                (self.memo / f"{key}.failure.json").unlink()
            else:
                write_record(self.memo / f"{key}.failure.json", message)

    def _delete_shards(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if path.parent.parent == self.entries and len(path.name.partition(".")[0]) == 32:
                path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # the folder is not empty yet
                    path.parent.rmdir()

    def _folders_with_same_encoding(self, key: str) -> Iterator[Path]:
        return self.entries.glob(f"{key.partition('-')[0]}-*")


def _shards_in(folder: str) -> str:
    """The name by which a folder's shards are held. A job may use them after their entry has gone or been rebuilt."""
    return f"{folder}/shards"


def _open_shards(entries: Path, shards: Sequence[str]) -> list[Shard]:
    return [Shard.open(entries / shard) for shard in shards]

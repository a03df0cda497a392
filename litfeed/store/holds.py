"""Telling other processes which entries are open, so that they delete nothing that a job still needs.

A name is held by a shared POSIX lock on one byte of the cache's one lock file. That takes a single file descriptor
for any number of entries, works over NFS, and ends with the process, however it dies. `filelock` has no such lock.
"""

import contextlib
import errno
import os
import sys
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_intdigest

if sys.platform != "win32":  # Windows itself refuses to delete a mapped file
    import fcntl


class _LockFile:
    """A process opens the file only once, since closing any descriptor of it would end all the process's locks."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)
        self.held: Counter[str] = Counter()
        self.sent_to_workers: set[str] = set()

    def lock(self, name: str, operation: int) -> bool:
        """Return False if another process is in the way. A file system with no locks never is."""
        try:
            fcntl.lockf(self.descriptor, operation, 1, xxh3_64_intdigest(name.encode()) >> 2)
        except OSError as error:
            return error.errno not in (errno.EACCES, errno.EAGAIN)
        return True

    def release(self, names: Sequence[str]) -> None:
        self.held.subtract(names)
        for name in names:
            if not self.held[name]:
                self.sent_to_workers.discard(name)
                self.lock(name, fcntl.LOCK_UN)


_lock_files: weakref.WeakValueDictionary[tuple[int, int], _LockFile] = weakref.WeakValueDictionary()


class Hold:
    """Holds names for as long as it lives. A pickled copy holds them in its own process.

    Args:
        path: The lock file. If it cannot be opened, nothing is held.
        names: What is in use.
    """

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self.path, self.names, self._file = path, names, _open(path)
        if self._file is not None:
            self._file.held.update(names)
            weakref.finalize(self, self._file.release, names)
            for name in names:
                self._file.lock(name, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file is not None:
            self._file.sent_to_workers.update(self.names)
        return Hold, (self.path, self.names)


@contextlib.contextmanager
def unless_held(path: Path, name: str, *, by_this_process: bool) -> Iterator[bool]:
    """Yield whether the name is free, and if so keep others from taking it meanwhile.

    Without `by_this_process`, this process's own hold counts only if it has workers, which open files by name.
    """
    if (file := _open(path)) is None:
        yield True
    elif file.held[name] and (by_this_process or name in file.sent_to_workers):
        yield False
    else:
        try:
            yield file.lock(name, fcntl.LOCK_EX | fcntl.LOCK_NB)
        finally:
            file.lock(name, fcntl.LOCK_SH if file.held[name] else fcntl.LOCK_UN)


def _open(path: Path) -> _LockFile | None:
    if sys.platform == "win32":
        return None
    try:
        status = path.stat()
        identity = status.st_dev, status.st_ino
        file = _lock_files.get(identity) or _LockFile(path)
    except OSError:
        return None
    _lock_files[identity] = file
    return file

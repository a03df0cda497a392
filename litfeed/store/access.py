"""Who may read what is cached: those who can read its source, and those with whom the user shares the cache.

All the functions here speak of the permission bits of the group and of others, as in 0o055.
"""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

_GROUP_READS, _ALL_READ = 0o050, 0o055


def sharers(cache: Path) -> int:
    """A cache is shared with whoever may write to its folder, unless that is a public one such as /tmp."""
    mode = cache.stat().st_mode
    if mode & stat.S_IWOTH:
        return 0 if mode & stat.S_ISVTX else 0o077
    return 0o070 if mode & stat.S_IWGRP else 0


def readers(files: Iterable[Path], entries: Path) -> int:
    """Return who can read all the files, as bits for a folder under `entries`."""
    status = entries.stat()
    group = status.st_gid
    if not status.st_mode & stat.S_ISGID and hasattr(os, "getegid") and os.getegid() != group:
        group = -1  # systems differ on which group a new file gets here
    bits, folders = status.st_mode & _ALL_READ, set()  # the mode of `entries` shows the user's umask
    for path in files:
        if not bits:
            return 0
        try:
            if stat.S_ISLNK((status := path.lstat()).st_mode):
                path = path.resolve()
                status = path.stat()
        except OSError:  # a file that the code looked for in vain
            continue
        bits &= _allowed(status, group, stat.S_IRGRP, stat.S_IROTH)
        folders.add(str(path).rpartition(os.sep)[0])  # much faster than `parent`, for many files
    resolved = [Path(folder).resolve() for folder in folders]
    above = {each for folder in resolved for each in (folder, *folder.parents)}
    for folder in above - set(entries.resolve().parents):  # a folder that also holds the cache guards both alike
        bits &= _allowed(folder.stat(), group, stat.S_IXGRP, stat.S_IXOTH)
    return bits


def set_access(path: Path, bits: int) -> None:
    """Give the group and others these rights to a folder or file, as far as it is ours to say."""
    with contextlib.suppress(OSError):
        mode = path.stat().st_mode
        wanted = mode & 0o7700 | (bits if stat.S_ISDIR(mode) else bits & 0o066)
        if wanted != stat.S_IMODE(mode):
            path.chmod(wanted)


def share_like(folder: Path, cache: Path) -> None:
    """Open one of the cache's own folders to those who share it. What is made there then gets the cache's group."""
    bits = sharers(cache)
    if bits and hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(folder, -1, cache.stat().st_gid)
            folder.chmod(folder.stat().st_mode | stat.S_ISGID | bits)


def _allowed(status: os.stat_result, group: int, group_bit: int, others_bit: int) -> int:
    if not status.st_mode & group_bit:
        return 0
    if status.st_mode & others_bit:
        return _ALL_READ
    return _GROUP_READS if status.st_gid == group else 0

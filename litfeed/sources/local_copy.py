"""Temporary copies of remote files, so that seeking in one or reading it again fetches no byte twice."""

import io
import os
import tempfile
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from typing import Any

from litfeed.errors import DataError
from litfeed.sources.download import Download

_MOST_KEPT_BYTES = 1 << 30
_MOST_KEPT_FILES = 64
_LEAST_RANGE_BYTES = 1 << 18
_MOST_READ_AHEAD_BYTES = 32 << 20

_kept: dict[Hashable, "LocalCopy"] = {}  # the oldest first


class LocalCopy:
    """The bytes of a download that have been fetched so far, each at its own offset in a temporary file.

    That file has no name, so other users cannot open it and it cannot outlive the process.
    """

    def __init__(self, download: Download) -> None:
        self.download = download
        self.stored_bytes = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._edges: list[int] = []  # start, stop, start, stop, … of the stretches that are stored
        self._lock = threading.Lock()

    def __del__(self) -> None:
        self.download.close()
        self._file.close()

    def read(self, start: int, count: int, *, by_ranges: bool) -> bytes:
        """Return up to `count` bytes. With `by_ranges`, ask only for about those, and not for all that follows."""
        with self._lock:
            if not self._holds(start):
                self._fetch(start, self._range_stop(start, count) if by_ranges else None)
            if not self._holds(start):
                return b""
            self._file.seek(start)
            return self._file.read(min(count, self._edges[bisect_right(self._edges, start)] - start))

    def size(self) -> int:
        while self.download.size is None:
            self.read(self.stored_bytes, 1, by_ranges=False)
        return self.download.size

    def is_content_encoded(self) -> bool:
        """Whether the server compresses the file. Only a download tells: HEAD is often answered otherwise."""
        self.read(0, 1, by_ranges=True)
        return bool(self.download.version.content_encoding)

    def _holds(self, offset: int) -> bool:
        return bisect_right(self._edges, offset) % 2 == 1

    def _range_stop(self, start: int, count: int) -> int:
        """Read ahead by a share of what has been read: a whole file takes few requests, and its head few bytes."""
        read_ahead = min(self.stored_bytes // 4, _MOST_READ_AHEAD_BYTES)
        stop = start + max(count, read_ahead, _LEAST_RANGE_BYTES)
        next_edge = bisect_right(self._edges, start)
        return min([stop, *self._edges[next_edge : next_edge + 1]])

    def _fetch(self, start: int, stop: int | None) -> None:
        """Fetch up to `stop`, or with None at least the byte at `start`."""
        wanted = start + 1 if stop is None else stop
        while start < wanted:
            offset, data = self.download.fetch(start, stop)
            if not data:
                return
            self._store(offset, data)
            start = max(start, offset + len(data))

    def _store(self, offset: int, data: bytes) -> None:
        try:
            self._file.seek(offset)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            self.download.has_changed = True  # these bytes are lost, so the copy must not be used again
            raise DataError(
                f"{self.download.name} could not be copied to {tempfile.gettempdir()}: {error.strerror}. "
                "Free some space, or set TMPDIR to a larger disk."
            ) from error
        first, last = bisect_left(self._edges, offset), bisect_right(self._edges, offset + len(data))
        # An edge that falls within a stored stretch is none.
        new_edges = [(offset, first), (offset + len(data), last)]
        self._edges[first:last] = [edge for edge, index in new_edges if index % 2 == 0]
        self.stored_bytes += len(data)


class CopyStream(io.RawIOBase):
    """Reads a `LocalCopy`, and so fetches what it lacks."""

    def __init__(self, copy: LocalCopy, *, by_ranges: bool) -> None:
        self.copy = copy
        self.by_ranges = by_ranges
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += self.copy.size()
        elif whence == os.SEEK_CUR:
            offset += self.position
        if offset < 0:
            raise OSError("the file is too short")
        self.position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        data = self.copy.read(self.position, len(buffer), by_ranges=self.by_ranges)
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def close(self) -> None:
        self.copy.download.close()
        super().close()


def are_worth_keeping(sizes: list[int | None]) -> bool:
    """Whether the files of a source are few and small enough to keep a copy of each."""
    return len(sizes) <= _MOST_KEPT_FILES and sum(size or 0 for size in sizes) <= _MOST_KEPT_BYTES


def keep_copy(key: Hashable, copy: LocalCopy) -> None:
    """Keep a copy for later readers in this process, and drop the oldest if there are too many."""
    _kept[os.getpid(), key] = copy  # a forked process would share the file's position with its parent
    for oldest in list(_kept):
        if are_worth_keeping([max(each.download.size or 0, each.stored_bytes) for each in _kept.values()]):
            return
        _kept.pop(oldest, None)


def kept_copy(key: Hashable) -> LocalCopy | None:
    copy = _kept.get((os.getpid(), key))
    return None if copy is None or copy.download.has_changed else copy

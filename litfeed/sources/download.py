"""Fetches the bytes of one version of a remote file. A download that is cut goes on from where it stopped."""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import xxhash

from litfeed.errors import DataError
from litfeed.sources.part import CHUNK_BYTES
from litfeed.sources.retry import RequestFailed, download_with_retries, status_of

_TAG_NAMES = ("ETag", "etag", "blob_id", "Content-MD5", "Digest", "Last-Modified", "LastModified", "mtime")
_FILE_HAS_CHANGED = (412, 416)  # the ETag does not match; the range is past the end


@dataclass(frozen=True)
class Version:
    """What a server says of a file's content."""

    tags: dict[str, str] = field(default_factory=dict)
    """Its ETag, date and the like, the most telling first."""
    size: int | None = None
    content_encoding: str = ""
    """The compression that the server has applied. `size` is that of the compressed bytes."""

    @classmethod
    def of(cls, details: Mapping[str, Any], size: int | None, content_encoding: str = "") -> "Version":
        return cls({name: str(details[name]) for name in _TAG_NAMES if details.get(name)}, size, content_encoding)

    @property
    def tag(self) -> str | None:
        return next(iter(self.tags.values()), None)

    def matches(self, other: "Version") -> bool | None:
        """Whether both describe the same bytes, or None if they do not tell."""
        if self.content_encoding != other.content_encoding:
            return None
        if None not in (self.size, other.size) and self.size != other.size:
            return False
        for name, tag in self.tags.items():
            if name in other.tags:
                return tag.removeprefix("W/") == other.tags[name].removeprefix("W/")
        return None


@dataclass
class Response:
    """A server's answer to a request for bytes."""

    version: Version
    blocks: Iterator[bytes]
    close: Callable[[], Any]
    is_range: bool = False
    """Whether it holds the range that was asked for. Otherwise it holds the whole file."""
    marks_its_end: bool = True
    """Whether a cut is an error. If the end is only the closing of the connection, it is not."""
    _unread: bytes | memoryview = b""

    def read(self, most: int) -> bytes:
        block = memoryview(self._unread or next(filter(None, self.blocks), b""))
        self._unread = block[most:]
        return bytes(block[:most])


class Server(Protocol):
    """Where one file comes from. Its methods make one attempt."""

    def get(self, start: int, stop: int | None) -> Response: ...

    def current_version(self) -> Version | None:
        """Return None if the file cannot change, or if asking would start another download."""


def changed(name: str) -> DataError:
    return DataError(f"{name} changed while it was being read, or was cut short. Run again.", "changed")


class Download:
    """The requests for one version of a file.

    Args:
        name: The file's name in messages.
        server: Answers the requests.
        version: The version by which the file was identified.
        response: A request for the whole file that has been made already.
    """

    def __init__(self, name: str, server: Server, version: Version, response: Response | None = None) -> None:
        self.name = name
        self.server = server
        self.identified_as = self.version = version
        self.size = version.size
        self.has_changed = False
        self._response = response
        self._position = 0
        self._stop: int | None = None
        self._unconfirmed_end: int | None = None
        self._has_bytes = self._needs_check = False
        # The file's first `_hashed` bytes, to compare with those of a server that can only start again.
        self._hasher = xxhash.xxh3_128()
        self._hashed = 0

    def fetch(self, start: int, stop: int | None = None) -> tuple[int, bytes]:
        """Return an offset and the bytes there, or no bytes at the end of the file.

        The offset is `start` unless the server does not serve ranges. Then each call gives the next bytes.
        """
        if self.size is not None and start >= self.size:
            return start, b""
        return download_with_retries(self.name, lambda: self._fetch(start, stop))

    def check_unchanged(self) -> None:
        """Raise a `DataError` unless all bytes so far are those of the version by which the file was identified."""
        if self._needs_check and self.identified_as.tag:
            now = download_with_retries(self.name, self.server.current_version)
            self.has_changed |= now is not None and now.matches(self.identified_as) is False
        self._needs_check = False
        if self.has_changed:
            raise changed(self.name)

    def close(self) -> None:
        """Drop the connection. A later `fetch` opens another."""
        response, self._response = self._response, None
        if response is not None:
            response.close()
            self._needs_check = self._has_bytes  # a file that is rewritten in place changes within one response

    def _fetch(self, start: int, stop: int | None) -> tuple[int, bytes]:
        try:
            while True:
                response = self._response_for(start, stop)
                if data := response.read(CHUNK_BYTES):
                    return self._accept(data), data
                if self._is_at_end(response):
                    return self._position, b""
        except BaseException as error:
            self.close()
            if status_of(error) in _FILE_HAS_CHANGED:
                raise self._changed() from None
            raise

    def _response_for(self, start: int, stop: int | None) -> Response:
        response = self._response
        if response is not None and (not response.is_range or self._position == start != self._stop):
            return response
        self.close()
        # Without a tag, only the bytes themselves show that two responses are of one file.
        if not (self.identified_as.tag and self.size) or self.version.content_encoding:
            start, stop = 0, None
        elif stop is not None:
            stop = min(stop, self.size)
        self._response = response = self.server.get(start, stop)
        self._check_version(response.version)
        self._position, self._stop = (start, stop) if response.is_range else (0, None)
        if not response.is_range:
            self._skip_known_bytes(response)
        return response

    def _check_version(self, version: Version) -> None:
        if self._has_bytes:
            if version.matches(self.version) is False or version.content_encoding != self.version.content_encoding:
                raise self._changed()
            return
        self.has_changed = version.matches(self.identified_as) is False
        if version.content_encoding != self.version.content_encoding or self.size is None:
            self.size = version.size
        elif version.size not in (None, self.size):
            raise self._changed()
        self.version = version

    def _skip_known_bytes(self, response: Response) -> None:
        hasher = xxhash.xxh3_128()
        while self._position < self._hashed:
            data = response.read(self._hashed - self._position)
            if not data:
                raise ConnectionError(f"the download stopped after {self._position:,} bytes")
            hasher.update(data)
            self._position += len(data)
        if hasher.digest() != self._hasher.digest():
            raise self._changed()

    def _accept(self, data: bytes) -> int:
        """Count the bytes as read, and return their offset."""
        offset = self._position
        self._position += len(data)
        if self.size is not None and self._position > self.size:
            raise self._changed()
        if self._stop is not None and self._position > self._stop:
            raise RequestFailed("the server sent more than the range that was asked for")
        if offset == self._hashed:
            self._hasher.update(data)
            self._hashed = self._position
        self._has_bytes = True
        self._needs_check |= not self.version.matches(self.identified_as)
        if self._position == self.size:
            self.close()
        return offset

    def _is_at_end(self, response: Response) -> bool:
        """Whether a response that has ended held the whole file. False if it takes a second one to tell."""
        self.close()
        if self.size is not None and self._position < self.size:
            raise ConnectionError(f"the download stopped after {self._position:,} of {self.size:,} bytes")
        # A compressed stream has its own end mark.
        if response.marks_its_end or self.version.content_encoding or self._unconfirmed_end == self._position:
            self.size = self._position
            return True
        self._unconfirmed_end = self._position
        return False

    def _changed(self) -> DataError:
        self.has_changed = True
        return changed(self.name)


class DownloadStream(io.RawIOBase):
    """Reads a download from start to end, and stores nothing."""

    def __init__(self, download: Download) -> None:
        self.download = download
        self.position = 0
        self.unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.unread:
            offset, data = self.download.fetch(self.position)
            if not data:
                return 0
            self.unread = memoryview(data)[self.position - offset :]
        count = min(len(buffer), len(self.unread))
        buffer[:count] = self.unread[:count]
        self.unread = self.unread[count:]
        self.position += count
        return count

    def close(self) -> None:
        self.download.close()
        super().close()

"""The base class of files that are read over the network."""

import gzip
import io
from abc import abstractmethod
from contextlib import ExitStack
from typing import IO, Any, cast

from litfeed.errors import DataError
from litfeed.sources.download import Download, DownloadStream
from litfeed.sources.file import File
from litfeed.sources.local_copy import CopyStream, LocalCopy, keep_copy, kept_copy

_GZIP_MAGIC = b"\x1f\x8b\x08"
_UNREAD_CONTENT_ENCODINGS = ("br", "deflate", "zstd", "compress")


class StreamedFile(File):
    """A file that is downloaded as it is read. Subclasses implement `new_download`."""

    keeps_copy: bool = False
    """Whether its bytes are kept for later passes over it in this process."""
    copy: LocalCopy | None = None
    _download: Download | None = None

    @abstractmethod
    def new_download(self) -> Download: ...

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"copy": None, "_download": None}

    def open_stored(self, *, seekable: bool = False) -> IO[bytes]:
        copy = self.copy or kept_copy(self.content_id)
        if copy is not None:
            copy.download.server = self.new_download().server  # the copy's own signature may have expired
        elif self.keeps_copy or seekable:
            copy = LocalCopy(self.new_download())
            if self.keeps_copy:
                keep_copy(self.content_id, copy)
        self._download = self.new_download() if copy is None else copy.download
        # The buffer fills up short reads, so that chunks are the same every time.
        return io.BufferedReader(
            DownloadStream(self._download) if copy is None else CopyStream(copy, by_ranges=seekable)
        )

    def check_unchanged(self) -> None:
        if self._download is not None:  # a file that was never read gave no rows, and may be out of reach
            self._download.check_unchanged()

    def decompress(self, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
        """Undo gzip by the content: `Content-Encoding` may describe the file itself, add to it, or not be passed on."""
        if starts_as_gzip(stream):
            stream = stack.enter_context(gunzip(stream))
            if self.compression == "gzip" and not starts_as_gzip(stream):
                return stream
        content_encoding = self._download.version.content_encoding if self._download else ""
        if content_encoding in _UNREAD_CONTENT_ENCODINGS and not self.compression:
            raise DataError(
                f"{self.name} is sent with Content-Encoding: {content_encoding}, and only gzip is read. "
                "Download and unpack it, and name the file."
            )
        return super().decompress(stream, stack)


def starts_as_gzip(stream: IO[bytes]) -> bool:
    # `peek` may give as little as one byte. No format that is read starts with gzip's first.
    start = cast(io.BufferedReader, stream).peek(len(_GZIP_MAGIC))[: len(_GZIP_MAGIC)]
    return bool(start) and _GZIP_MAGIC.startswith(start)


def gunzip(stream: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=stream))

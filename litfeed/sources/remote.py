"""Files at URLs, read through fsspec. They are identified by the ETag or date that their server reports."""

import hashlib
import io
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import fsspec
import xxhash

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.errors import reading_errors, redact_url
from litfeed.sources.file import File
from litfeed.sources.folders import DataFiles, find_files
from litfeed.sources.formats import reader_and_compression
from litfeed.sources.memo import ask_or_recall
from litfeed.sources.part import Part

_VERSION_KEYS = ("ETag", "etag", "blob_id", "Content-MD5", "Digest", "Last-Modified", "LastModified", "mtime")
_STALL_SECONDS = 60


class RemoteStorage:
    """The `Storage` of one URL scheme, such as https or s3. Its methods take whole URLs."""

    def __init__(self, url: str) -> None:
        self.scheme = urlsplit(url).scheme
        self.is_web = self.scheme in ("http", "https")
        self.listed: dict[str, Any] = {}  # URL → what a listing said of it, which saves a request per file
        options = {}
        if self.is_web:
            import aiohttp

            # aiohttp's default gives up on any download after five minutes, however well it is going.
            timeout = aiohttp.ClientTimeout(sock_connect=_STALL_SECONDS, sock_read=_STALL_SECONDS)
            options = {"client_kwargs": {"timeout": timeout, "trust_env": True}}
        try:
            self.fs = fsspec.filesystem(self.scheme, **options)
        except (ImportError, ValueError) as error:
            raise DataError(f"{redact_url(url)}: {error}. For S3, install litfeed[s3].") from error
        self.fs.invalidate_cache()

    def is_file(self, path: str) -> bool:
        if self.is_web:  # the web has no folders, and "?" starts a query
            return True
        try:
            return self.fs.info(path)["type"] == "file"
        except FileNotFoundError:
            return False

    def walk(self, folder: str) -> list[str]:
        root = self.fs.unstrip_protocol(self.fs._strip_protocol(folder)).rstrip("/") + "/"
        return [url.removeprefix(root) for url in self._keep_files(self.fs.find(folder, detail=True))]

    def glob(self, pattern: str) -> list[str]:
        return self._keep_files(self.fs.glob(pattern, detail=True))

    def read(self, path: str) -> bytes:
        return self.fs.cat_file(path)

    def not_found(self, path: str) -> DataError:
        return DataError(f"{redact_url(path)} was not found on the server. Check the URL and your credentials.")

    def open(self, url: str) -> IO[bytes]:
        if self.is_web:  # one plain request, since many servers do not serve ranges
            return io.BufferedReader(_Download(self.fs.open(url, block_size=0)))
        return self.fs.open(url, block_size=8 << 20)

    def identify(self, url: str) -> list[Any]:
        """Return [content id, size]. If the server reports no version, download the file and hash it."""
        try:
            info = self.listed.get(url) or self.fs.info(url)
        except FileNotFoundError as error:
            # Over HTTP, fsspec also says "not found" when there is no connection.
            if error.__cause__ is None or getattr(error.__cause__, "status", None) in (404, 410):
                raise self.not_found(url) from error
            raise
        if version := next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None):
            # Only S3's tags are hashes. Two files on a web server may well share a tag or a date.
            return [digest(version, info["size"], "" if self.scheme == "s3" else url), info["size"]]
        with self.open(url) as stream:
            return [hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest(), info["size"]]  # type: ignore[call-overload]

    def _keep_files(self, found: dict[str, Any]) -> list[str]:
        files = {self.fs.unstrip_protocol(path): info for path, info in found.items() if info["type"] == "file"}
        self.listed |= files
        return [url for url in files if not url.endswith("/")]


class RemoteFile(File):
    def __init__(self, url: str, content_id: str, size: int | None, format: str | None, encoding: str | None) -> None:
        super().__init__(redact_url(url), content_id, size, *reader_and_compression(redact_url(url), format), encoding)
        self.url = url
        self.opened = False

    def open_stored(self) -> IO[bytes]:
        self.opened = True
        return RemoteStorage(self.url).open(self.url)

    def check_unchanged(self) -> None:
        if self.opened:  # a file that was never read gave no rows, and may be out of reach
            with reading_errors(self.name):
                if RemoteStorage(self.url).identify(self.url)[0] != self.content_id:
                    raise DataError(f"{self.name} changed while it was being read. Run again.")


class _Download(io.RawIOBase):
    """Adapts a download for `io.BufferedReader`, which fills up short reads so that chunks are the same every time."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self.stream.close()
        super().close()


def remote_parts(
    url: str, data_files: DataFiles | None, format: str | None, encoding: str | None, memo: Path, *, refresh: bool
) -> dict[str, list[Part]]:
    """Return the files of each split under a URL. The listing is kept in `memo`."""

    def list_files(_recorded: Any) -> dict[str, list[list[Any]]]:
        storage = RemoteStorage(url)
        by_split = find_files(storage, url, data_files, format)
        # The URL that the user gave is recorded as None, since it may hold a signature.
        return {
            split: [[file if file != url else None, *storage.identify(file)] for file in files]
            for split, files in by_split.items()
        }

    record = memo / f"remote-{digest(url, repr(data_files), format)}.json"
    return {
        split: [RemoteFile(file or url, content_id, size, format, encoding) for file, content_id, size in files]
        for split, files in ask_or_recall(redact_url(url), record, list_files, refresh=refresh).items()
    }

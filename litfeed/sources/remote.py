"""Files behind URLs, through fsspec, known by what their server says of them."""

import hashlib
import io
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import fsspec
import xxhash

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.file import File, public, reading_errors
from litfeed.sources.folders import DataFiles, find_files
from litfeed.sources.formats import how_to_read
from litfeed.sources.memo import remembered
from litfeed.sources.part import Part

_VERSION_KEYS = ("ETag", "etag", "blob_id", "Content-MD5", "Digest", "Last-Modified", "LastModified", "mtime")
_STALL_SECONDS = 60


class Server:
    """One file system, asked with whole URLs."""

    def __init__(self, url: str) -> None:
        self.scheme = urlsplit(url).scheme
        self.is_web = self.scheme in ("http", "https")
        self.listed: dict[str, Any] = {}
        options = {}
        if self.is_web:
            import aiohttp

            # aiohttp's default gives up on any download after five minutes, however well it is going.
            timeout = aiohttp.ClientTimeout(sock_connect=_STALL_SECONDS, sock_read=_STALL_SECONDS)
            options = {"client_kwargs": {"timeout": timeout, "trust_env": True}}
        try:
            self.fs = fsspec.filesystem(self.scheme, **options)
        except (ImportError, ValueError) as error:
            raise DataError(f"{public(url)}: {error}. For S3, install litfeed[s3].") from error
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
        return [url.removeprefix(root) for url in self._files(self.fs.find(folder, detail=True))]

    def glob(self, pattern: str) -> list[str]:
        return self._files(self.fs.glob(pattern, detail=True))

    def read(self, path: str) -> bytes:
        return self.fs.cat_file(path)

    def missing(self, path: str) -> DataError:
        return DataError(f"{public(path)} was not found on the server. Check the URL and your credentials.")

    def open(self, url: str) -> IO[bytes]:
        if self.is_web:  # one plain request, since many servers do not serve ranges
            return io.BufferedReader(_Download(self.fs.open(url, block_size=0)))
        return self.fs.open(url, block_size=8 << 20)

    def identify(self, url: str) -> list[Any]:
        """What changes with the file's content, and its size."""
        try:
            info = self.listed.get(url) or self.fs.info(url)
        except FileNotFoundError as error:
            # Over HTTP, fsspec also says "not found" when there is no connection.
            if error.__cause__ is None or getattr(error.__cause__, "status", None) in (404, 410):
                raise self.missing(url) from error
            raise
        if version := next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), None):
            # Only S3's tags are hashes. Two files on a web server may well share a tag or a date.
            return [digest(version, info["size"], "" if self.scheme == "s3" else url), info["size"]]
        with self.open(url) as stream:
            return [hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest(), info["size"]]  # type: ignore[call-overload]

    def _files(self, found: dict[str, Any]) -> list[str]:
        files = {self.fs.unstrip_protocol(path): info for path, info in found.items() if info["type"] == "file"}
        self.listed |= files
        return [url for url in files if not url.endswith("/")]


class RemoteFile(File):
    def __init__(self, url: str, content: str, size: int | None, format: str | None, encoding: str | None) -> None:
        super().__init__(public(url), content, size, *how_to_read(public(url), format), encoding)
        self.url, self.content, self.opened = url, content, False

    def open_stored(self) -> IO[bytes]:
        self.opened = True
        return Server(self.url).open(self.url)

    def check_unchanged(self) -> None:
        if self.opened:  # one that was never read gave no rows, and may be out of reach
            with reading_errors(self.name):
                if Server(self.url).identify(self.url)[0] != self.content:
                    raise DataError(f"{self.name} changed while it was being read. Run again.")


class _Download(io.RawIOBase):
    """Lets a buffer even out a download's short reads, so that the chunks are the same every time."""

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
    def ask(_: Any) -> dict[str, list[list[Any]]]:
        server = Server(url)
        by_split = find_files(server, url, data_files, format)
        # A lone file's URL is left out of the record, as it may be signed.
        return {
            split: [[file if file != url else None, *server.identify(file)] for file in files]
            for split, files in by_split.items()
        }

    record = memo / f"remote-{digest(url, repr(data_files), format)}.json"
    return {
        split: [RemoteFile(file or url, content, size, format, encoding) for file, content, size in files]
        for split, files in remembered(public(url), record, ask, refresh=refresh).items()
    }

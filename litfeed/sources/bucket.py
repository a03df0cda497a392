"""Files in S3, or in any other storage that fsspec can list."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import fsspec

from litfeed.errors import DataError
from litfeed.sources.download import Response, Version
from litfeed.sources.errors import not_on_server
from litfeed.sources.part import CHUNK_BYTES
from litfeed.sources.retry import RequestFailed
from litfeed.sources.urls import redact_url

_MOST_REQUEST_BYTES = 16 << 20


class Bucket:
    """The `Storage` of one URL scheme, such as s3. Its methods take whole URLs."""

    def __init__(self, url: str) -> None:
        self.listed: dict[str, Any] = {}  # URL → what a listing said of it, which saves a request per file
        try:
            self.fs = fsspec.filesystem(url.partition("://")[0].lower())
        except (ImportError, ValueError) as error:
            raise DataError(f"{redact_url(url)}: {error}. For S3, install litfeed[s3].") from error
        self.fs.invalidate_cache()

    def is_file(self, path: str) -> bool:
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
        return not_on_server(path)

    def version(self, url: str) -> Version:
        details = self.listed.get(url) or self.fs.info(url)
        return Version.of(details, details["size"])

    def _keep_files(self, found: dict[str, Any]) -> list[str]:
        files = {self.fs.unstrip_protocol(path): info for path, info in found.items() if info["type"] == "file"}
        self.listed |= files
        return [url for url in files if not url.endswith("/")]


@dataclasses.dataclass
class BucketServer:
    """The `Server` of one file in a `Bucket`. fsspec does not say which version a read gave, so that is asked after."""

    url: str
    size: int

    def get(self, start: int, stop: int | None) -> Response:
        blocks = self._blocks(start, self.size if stop is None else stop)
        return Response(Version(size=self.size), blocks, lambda: None, is_range=bool(start or stop))

    def current_version(self) -> Version:
        return Bucket(self.url).version(self.url)

    def _blocks(self, start: int, stop: int) -> Iterator[bytes]:
        """Requests start small, for a reader that wants only the head."""
        file_system = Bucket(self.url).fs
        count = 4 * CHUNK_BYTES
        while start < stop:
            end = min(start + count, stop)
            block = file_system.cat_file(self.url, start=start, end=end)
            if len(block) > end - start:
                raise RequestFailed("the server sent more than the range that was asked for")
            if not block:
                return
            yield block
            start += len(block)
            count = min(2 * count, _MOST_REQUEST_BYTES)

"""One file at a URL, and the hashes that identify it if its server gives no ETag or date."""

import contextlib
import hashlib
import io
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO

import xxhash

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.arrow import read_arrow, read_parquet
from litfeed.sources.bucket import BucketServer
from litfeed.sources.download import Download, Response, Server, Version, changed
from litfeed.sources.file import File
from litfeed.sources.formats import reader_and_compression
from litfeed.sources.local_copy import CopyStream, LocalCopy, keep_copy, kept_copy
from litfeed.sources.part import Chunk, ReadOptions
from litfeed.sources.selection import Slice, SplitTerm
from litfeed.sources.streamed import StreamedFile, gunzip, starts_as_gzip
from litfeed.sources.text import read_text
from litfeed.sources.urls import is_web, redact_url, without_credentials
from litfeed.sources.web import WebServer

_SAMPLE_BYTES = 1 << 18


@dataclass
class FileRecord:
    """What is known of a remote file. It is stored as a list of its fields, so new ones go last."""

    name: str | None
    """What `RemoteDataset` makes the file's URL of. It holds no secret."""
    content_id: str
    size: int | None
    tags: dict[str, str] = field(default_factory=dict)
    content_encoding: str = ""
    answers_head: bool = True
    hashed_blocks: int | None = None
    """For a file with no tag, how many of its first blocks `content_id` is a hash of, if not all."""

    @property
    def version(self) -> Version:
        return Version(self.tags, self.size, self.content_encoding)

    @property
    def known_size(self) -> int | None:
        """The file's own size. A server that compresses it reports another."""
        return None if self.content_encoding else self.size


class RemoteFile(StreamedFile):
    """A file at a URL.

    Args:
        url: Where it is.
        record: How it was identified.
        format: Its format, if its name does not tell.
        encoding: Its text encoding.
        memo_file: Where `record` is stored.
    """

    def __init__(self, url: str, record: FileRecord, format: str | None, encoding: str | None, memo_file: Path) -> None:
        name = redact_url(url)
        super().__init__(name, record.content_id, record.known_size, *reader_and_compression(name, format), encoding)
        self.url = url
        self.record = record
        self.memo_file = memo_file

    def new_download(self, response: Response | None = None) -> Download:
        server: Server
        if is_web(self.url):
            server = WebServer(self.url, self.record.answers_head)
        else:
            server = BucketServer(self.url, self.record.size or 0)
        return Download(self.name, server, self.record.version, response)

    def open_stored(self, *, seekable: bool = False) -> IO[bytes]:
        if not self.record.tags and self.copy is None:
            self.copy = kept_copy(self.content_id) or self._verified_copy()
        return super().open_stored(seekable=seekable)

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        with self._forgetting_if_changed():
            yield from super().chunks(options)

    def check_unchanged(self) -> None:
        with self._forgetting_if_changed():
            super().check_unchanged()

    def blocks_holding(self, rows: int | None) -> int | None:
        """Return how many blocks are sure to hold the first `rows` rows, or None if it takes the whole file."""
        # Parquet, Arrow and zip keep their index at the end, and what a row of text is depends on the task.
        if rows is None or self.reader in (read_parquet, read_arrow, read_text) or self.compression == "zip":
            return None
        with contextlib.closing(self.raw_blocks()) as blocks:
            counter = _BlockCounter(self, blocks)
            try:
                for _ in Slice(self.name, [(SplitTerm("train"), [counter])], rows).chunks(ReadOptions()):
                    pass
            except DataError as error:
                if error.code in ("changed", "download"):
                    raise
                return None  # it may parse with the task's own options
            next(blocks, None)  # the task may skip a title above the header, and so need later rows
        return counter.count + 1

    def hash_content(self, blocks: int | None) -> str:
        """Return a hash of the whole file, or of its first blocks. They are read through `copy`."""
        assert self.copy is not None
        if blocks is not None:
            head = [xxhash.xxh3_128_digest(block) for block in islice(self.raw_blocks(), blocks)]
            return digest(without_credentials(self.url), self.record.known_size, head)
        with io.BufferedReader(CopyStream(self.copy, by_ranges=False)) as stream:
            # A server that compresses as it sends writes the time into gzip's header.
            content = gunzip(stream) if self.copy.is_content_encoded() and starts_as_gzip(stream) else stream
            return hashlib.file_digest(content, xxhash.xxh3_128).hexdigest()  # type: ignore[call-overload]

    def hash_sample(self) -> str:
        """Return a hash of the first bytes. The connection stays open, for a server that could only start again."""
        assert self.copy is not None
        stream = io.BufferedReader(CopyStream(self.copy, by_ranges=True))
        content = gunzip(stream) if self.copy.is_content_encoded() and starts_as_gzip(stream) else stream
        sample = content.read(_SAMPLE_BYTES)
        stream.detach()
        return digest(sample)

    def _verified_copy(self) -> LocalCopy:
        """Download and hash a file with no tag, since no shard may be written from other bytes than were identified."""
        copy = self.copy = LocalCopy(self.new_download())
        try:
            if self.hash_content(self.record.hashed_blocks) != self.content_id:
                raise changed(self.name)
        finally:
            self.copy = None
        keep_copy(self.content_id, copy)
        return copy

    @contextlib.contextmanager
    def _forgetting_if_changed(self) -> Iterator[None]:
        """Delete a record that has proved stale, so that running again helps even where records are trusted."""
        try:
            yield
        except DataError as error:
            if error.code == "changed":
                with contextlib.suppress(OSError):
                    self.memo_file.unlink()
            raise


class _BlockCounter(File):
    """Stands in for a file, and counts the blocks that its reader takes."""

    def __init__(self, file: File, blocks: Iterator[bytes]) -> None:
        super().__init__(file.name, file.content_id, None, file.reader, file.compression, file.encoding)
        self.file = file
        self.blocks = blocks
        self.count = 0

    def open_stored(self, *, seekable: bool = False) -> IO[bytes]:
        return self.file.open_stored(seekable=seekable)

    def raw_blocks(self) -> Generator[bytes, None, None]:
        for block in self.blocks:
            self.count += 1
            yield block

"""The base class of local, remote and Hub files. It decompresses and decodes them for the readers."""

import codecs
import io
import shutil
import tempfile
import zipfile
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.errors import oversized, reading_errors, undecodable
from litfeed.sources.part import CHUNK_BYTES, Chunk, Part, ReadOptions
from litfeed.sources.rows import MAX_ROW_BYTES

Reader = Callable[["File", ReadOptions], Iterator[Chunk]]
"""A function that cuts files of one format into chunks. Its name enters their digests, so do not rename one."""

_NUL_CHECK_BYTES = 64


class File(Part):
    """A file in a known format. Subclasses implement `open_stored`.

    Args:
        name: The file's name in messages.
        content_id: A hash or tag that changes whenever the stored bytes do.
        stored_size: The size in bytes before any decompression, if it is known.
        reader: The reader of the file's format.
        compression: fsspec's name for the compression, such as "gzip", or None.
        encoding: The text encoding. None means UTF-8.
    """

    def __init__(
        self,
        name: str,
        content_id: str,
        stored_size: int | None,
        reader: Reader,
        compression: str | None,
        encoding: str | None,
    ) -> None:
        self.name = name
        self.content_id = content_id
        self.reader = reader
        self.compression = compression
        self.encoding = codecs.lookup(encoding or "utf-8").name
        self.size = None if compression else stored_size
        self.digest = digest(content_id, reader.__name__, compression, self.encoding)

    @abstractmethod
    def open_stored(self, *, seekable: bool = False) -> IO[bytes]:
        """Open the file without decompressing it."""

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        with reading_errors(self.name):
            yield from self.reader(self, options)

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """Open the decompressed content. If it must be `seekable` and is not, copy it to a temporary file first."""
        with ExitStack() as stack:
            will_seek = self.compression == "zip" or (seekable and not self.compression)
            stored = stack.enter_context(self.open_stored(seekable=will_seek))
            stream = self.decompress(stored, stack)
            if seekable and stream is not stored:
                stream = _temporary_copy(stream, stack)
            yield stream

    def decompress(self, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
        if self.compression == "zip":
            return stack.enter_context(self._open_zip_member(stream, stack))
        if self.compression:
            from fsspec.compression import compr

            return stack.enter_context(compr[self.compression](stream, mode="rb"))
        return stream

    def utf8_blocks(self) -> Iterator[bytes]:
        """Yield the content as UTF-8 with no BOM. A UTF-8 file is passed on unchecked, for its parser to check."""
        if self.encoding != "utf-8":
            yield from (text.encode() for text in self.text_blocks())
            return
        blocks = self.raw_blocks()
        yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        yield from blocks

    def text_blocks(self, *, universal_newlines: bool = True) -> Iterator[str]:
        """Yield the decoded content with no BOM. With `universal_newlines`, CR and CRLF become line feeds."""
        decoder = io.IncrementalNewlineDecoder(
            codecs.getincrementaldecoder(self.encoding)(), translate=universal_newlines
        )
        line = 1
        for index, block in enumerate(chain(self.raw_blocks(), [b""])):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                raise undecodable(self.name, line, error) from None
            line += text.count("\n")
            yield text.removeprefix("\ufeff") if index == 0 else text

    def lines(self, *, universal_newlines: bool = True) -> Iterator[str]:
        """Yield the lines, without their line ends."""
        count = 0
        unfinished = ""
        for text in self.text_blocks(universal_newlines=universal_newlines):
            *finished, tail = text.split("\n")
            if finished:
                finished[0] = unfinished + finished[0]
                unfinished = ""
            unfinished += tail
            yield from finished
            count += len(finished)
            if len(unfinished) > MAX_ROW_BYTES:
                raise oversized(self.name, count + 1)
        if unfinished:
            yield unfinished

    def raw_blocks(self) -> Generator[bytes, None, None]:
        """Yield the decompressed content in blocks of `CHUNK_BYTES`."""
        with self.open() as stream:
            block = stream.read(CHUNK_BYTES)
            # NUL is valid UTF-8, so the decoder would accept a UTF-16 or binary file.
            start = block[:_NUL_CHECK_BYTES]
            if self.encoding == "utf-8" and start.count(0) > len(start) // 4:
                raise DataError(
                    f"{self.name}, line 1: the file is full of NUL bytes, so it is not UTF-8 text. "
                    'If it is text, set `encoding`, for example to "utf-16"; if not, set `format`.'
                )
            while block:
                yield block
                block = stream.read(CHUNK_BYTES)

    def _open_zip_member(self, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
        # fsspec would read the archive's first file and silently skip the others.
        archive = stack.enter_context(zipfile.ZipFile(stream))
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise DataError(f"{self.name} holds {len(members)} files; expected one. Unpack it and name the folder.")
        return archive.open(members[0])


def _temporary_copy(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, CHUNK_BYTES)
    copy.seek(0)
    return copy

"""A file as a part: opened, decompressed and decoded, with every failure turned into a `DataError`."""

import codecs
import io
import re
import shutil
import tempfile
import zipfile
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.part import CHUNK_BYTES, Chunk, Part, ReadOptions
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_LARGE

Reader = Callable[["File", ReadOptions], Iterator[Chunk]]

_WEB_ADDRESS = re.compile(r"(?P<scheme>https?://)([^/]*@)?(?P<rest>[^?#]*)")


class File(Part):
    """Subclasses say where the bytes are; a `Reader` makes chunks of them."""

    def __init__(
        self, name: str, content: str, size: int | None, reader: Reader, compression: str | None, encoding: str | None
    ) -> None:
        self.name, self.reader, self.compression = name, reader, compression
        self.encoding = codecs.lookup(encoding or "utf-8").name
        self.size = None if compression else size
        self.digest = digest(content, reader.__name__, compression, self.encoding)

    @abstractmethod
    def open_stored(self) -> IO[bytes]:
        """The bytes as they are stored, compressed or not."""

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        with reading_errors(self.name):
            yield from self.reader(self, options)

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        with ExitStack() as stack:
            stream = stack.enter_context(self.open_stored())
            if self.compression == "zip":
                stream = stack.enter_context(self._only_member(stream, stack))
            elif self.compression:
                from fsspec.compression import compr

                stream = stack.enter_context(compr[self.compression](stream, mode="rb"))
            yield _spooled(stream, stack) if seekable and (self.compression or not stream.seekable()) else stream

    def blocks(self) -> Iterator[bytes]:
        """The content as UTF-8 with no BOM. A file that should be UTF-8 already is not checked here."""
        if self.encoding != "utf-8":
            yield from (text.encode() for text in self.texts())
            return
        blocks = self._stored_blocks()
        yield next(blocks, b"").removeprefix(codecs.BOM_UTF8)
        yield from blocks

    def texts(self, *, universal: bool = True) -> Iterator[str]:
        """The content in pieces, decoded, with no BOM and, if `universal`, with line feeds for all line ends."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(), translate=universal)
        line = 1
        for index, block in enumerate(chain(self._stored_blocks(), [b""])):
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                raise undecodable(self.name, line, error) from None
            line += text.count("\n")
            yield text if index else text.removeprefix("\ufeff")

    def lines(self, *, universal: bool = True) -> Iterator[str]:
        """The lines, without their ends."""
        count, rest = 0, ""
        for text in self.texts(universal=universal):
            *whole, tail = text.split("\n")
            if whole:
                whole[0], rest = rest + whole[0], ""
            rest += tail
            yield from whole
            count += len(whole)
            if len(rest) > MAX_ROW_BYTES:
                raise oversized(self.name, count + 1)
        if rest:
            yield rest

    def _stored_blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            block = stream.read(CHUNK_BYTES)
            # Such bytes are valid UTF-8, so the decoder would let them through.
            if self.encoding == "utf-8" and block.count(0, 0, 64) > min(len(block), 64) // 4:
                raise DataError(
                    f"{self.name}, line 1: the file is full of NUL bytes, so it is not UTF-8 text. "
                    'If it is text, set `encoding`, for example to "utf-16"; if not, set `format`.'
                )
            while block:
                yield block
                block = stream.read(CHUNK_BYTES)

    def _only_member(self, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
        # fsspec would read the first file of the archive and pass over the others in silence.
        archive = stack.enter_context(zipfile.ZipFile(stream if stream.seekable() else _spooled(stream, stack)))
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise DataError(f"{self.name} holds {len(members)} files; expected one. Unpack it and name the folder.")
        return archive.open(members[0])


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Decompressors, network clients and Arrow each raise their own kinds; all mean that the data is unreadable."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(
            f"{name} could not be read ({describe(error)}). "
            "Check that it can be reached, is complete and is in the format that its name or `format` says."
        ) from error


def describe(error: BaseException) -> str:
    message = re.sub(r"https?://[^\s'\"]+", lambda found: public(found[0]), str(error).strip())
    return f"{type(error).__name__}: {message[:300]}"


def public(location: str) -> str:
    """A location as messages show it: a web address loses the password or signature that it may hold."""
    found = _WEB_ADDRESS.match(location)
    return found["scheme"] + found["rest"] if found else location


def undecodable(name: str, first_line: int, error: UnicodeDecodeError) -> DataError:
    wide = error.encoding.startswith("utf")  # in UTF-16 and -32, a byte 0x0a need not be a line feed
    line = first_line + error.object[: error.start].decode(error.encoding if wide else "latin-1", "replace").count("\n")
    return DataError(
        f"{name}, line {line}: byte 0x{error.object[error.start]:02x} cannot be decoded as {error.encoding}. "
        'Set `encoding` to the one the file was saved in, such as "cp1252", "latin-1" or "utf-16".'
    )


def oversized(name: str, line: int) -> DataError:
    return DataError(f"{name}, line {line}: {TOO_LARGE}. Close its quotes and brackets, or split it into smaller rows.")


def _spooled(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy, CHUNK_BYTES)
    copy.seek(0)
    return copy

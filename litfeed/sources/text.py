"""The reader of plain text. A row is the whole file, a paragraph or a line."""

from collections.abc import Iterator
from itertools import chain

from litfeed.errors import DataError
from litfeed.seams import find_seam, last_words
from litfeed.sources.errors import oversized
from litfeed.sources.file import File
from litfeed.sources.part import CHUNK_BYTES, Fragment, ReadOptions, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_LARGE, PlacedRow, group_into_chunks

_MAX_UNCUT_CHARACTERS = 4 * CHUNK_BYTES
_OPENING_CHARACTERS = 256


def read_text(file: File, options: ReadOptions) -> Iterator[Rows]:
    if options.documents == "file":
        return _whole_document(file, may_cut=options.fragments)
    return group_into_chunks(file.name, _lines(file) if options.documents == "line" else _paragraphs(file))


def _lines(file: File) -> Iterator[PlacedRow]:
    return ((line, {"text": text}, len(text) + 1) for line, text in enumerate(file.lines(), 1) if text.strip())


def _paragraphs(file: File) -> Iterator[PlacedRow]:
    paragraph: list[str] = []
    size = 0
    for line, text in enumerate(chain(file.lines(), [""]), 1):
        if text.strip():
            paragraph.append(text)
            size += len(text) + 1
            if size > MAX_ROW_BYTES:
                raise oversized(file.name, line + 1 - len(paragraph))
        elif paragraph:
            yield line - len(paragraph), {"text": "\n".join(paragraph)}, size
            paragraph, size = [], 0


def _whole_document(file: File, *, may_cut: bool) -> Iterator[Rows]:
    """Give the file as one row or, if it is large and `may_cut`, as one row per fragment."""
    blocks = file.text_blocks()
    blocks_read = []
    length = 0
    for block in blocks:
        blocks_read.append(block)
        length += len(block)
        if may_cut and length > _MAX_UNCUT_CHARACTERS:
            yield from _fragments(file, chain(blocks_read, blocks))
            return
        if length > MAX_ROW_BYTES:
            raise DataError(f"{file.name}: {TOO_LARGE}, as the file is one document. Read it by line or paragraph.")
    if length:
        yield _one_row(file, "".join(blocks_read), 1)


def _fragments(file: File, blocks: Iterator[str]) -> Iterator[Rows]:
    pending = opening = before = ""
    line = 1
    for block in blocks:
        pending += block
        opening = opening or pending[:_OPENING_CHARACTERS]
        if cut := find_seam(pending, len(pending) - len(block)):
            text, pending = pending[:cut], pending[cut:]
            yield _one_row(file, _fragment(text, file.digest, opening, before, last=False), line)
            line += text.count("\n")
            before = last_words(text)
        elif len(pending) > MAX_ROW_BYTES:
            raise DataError(f"{file.name}, line {line}: {TOO_LARGE} and has no word end to cut at. Add line breaks.")
    yield _one_row(file, _fragment(pending, file.digest, opening, before, last=True), line)


def _fragment(text: str, document: str, opening: str, before: str, *, last: bool) -> Fragment:
    fragment = Fragment(text)
    fragment.document = document
    fragment.opening = opening
    fragment.before = before
    fragment.last = last
    return fragment


def _one_row(file: File, text: str, line: int) -> Rows:
    return Rows(file.name, [{"text": text}], [line], size=len(text) if text.isascii() else len(text.encode()))

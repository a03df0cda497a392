"""Plain text: one row a file, a paragraph or a line."""

from collections.abc import Iterator
from itertools import chain

from litfeed.errors import DataError
from litfeed.seams import find_seam, last_words
from litfeed.sources.file import File, oversized
from litfeed.sources.part import CHUNK_BYTES, Fragment, ReadOptions, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_LARGE, gather

_WHOLE_CHARACTERS = 4 * CHUNK_BYTES
_OPENING_CHARACTERS = 256


def read_text(file: File, reading: ReadOptions) -> Iterator[Rows]:
    if reading.documents == "file":
        return _document(file, reading.fragments)
    return gather(file.name, _lines(file) if reading.documents == "line" else _paragraphs(file))


def _lines(file: File) -> Iterator[tuple[int, Row, int]]:
    return ((line, {"text": text}, len(text) + 1) for line, text in enumerate(file.lines(), 1) if text.strip())


def _paragraphs(file: File) -> Iterator[tuple[int, Row, int]]:
    held: list[str] = []
    size = 0
    for line, text in enumerate(chain(file.lines(), [""]), 1):
        if text.strip():
            held.append(text)
            size += len(text) + 1
            if size > MAX_ROW_BYTES:
                raise oversized(file.name, line + 1 - len(held))
        elif held:
            yield line - len(held), {"text": "\n".join(held)}, size
            held, size = [], 0


def _document(file: File, fragments: bool) -> Iterator[Rows]:
    texts, head, length = file.texts(), [], 0
    for text in texts:
        head.append(text)
        length += len(text)
        if fragments and length > _WHOLE_CHARACTERS:
            yield from _fragments(file, chain(head, texts))
            return
        if length > MAX_ROW_BYTES:
            raise DataError(f"{file.name}: {TOO_LARGE}, as the file is one document. Read it by line or paragraph.")
    if length:
        yield _alone(file, "".join(head), 1)


def _fragments(file: File, texts: Iterator[str]) -> Iterator[Rows]:
    held, opening, before, line = "", "", "", 1
    for text in texts:
        held += text
        opening = opening or held[:_OPENING_CHARACTERS]
        if cut := find_seam(held, len(held) - len(text)):
            done, held = held[:cut], held[cut:]
            yield _alone(file, _fragment(done, file.digest, opening, before, last=False), line)
            line += done.count("\n")
            before = last_words(done)
        elif len(held) > MAX_ROW_BYTES:
            raise DataError(f"{file.name}, line {line}: {TOO_LARGE} and has no word end to cut at. Add line breaks.")
    yield _alone(file, _fragment(held, file.digest, opening, before, last=True), line)


def _fragment(text: str, document: str, opening: str, before: str, *, last: bool) -> Fragment:
    fragment = Fragment(text)
    fragment.document, fragment.opening, fragment.before, fragment.last = document, opening, before, last
    return fragment


def _alone(file: File, text: str, line: int) -> Rows:
    return Rows(file.name, [{"text": text}], [line], size=len(text) if text.isascii() else len(text.encode()))

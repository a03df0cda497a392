"""Plain text: one row a file, a paragraph or a line."""

import re
from collections.abc import Iterator
from itertools import chain

from litfeed.errors import DataError
from litfeed.sources.file import File, oversized
from litfeed.sources.part import CHUNK_BYTES, Fragment, Reading, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, TOO_LARGE, gather

_WHOLE_CHARACTERS = 4 * CHUNK_BYTES
_CONTEXT_CHARACTERS = 256
_SEARCH_CHARACTERS = 1 << 16

# Places that no tokenizer merges across, best first. Each pattern's match ends at the place.
_SEAMS = (
    re.compile(r"\S\n(?=\S)"),
    re.compile(r"\w(?= \w)"),
    re.compile(r"[^\W_](?=[\s，。、])"),  # for scripts that are written without spaces
)


def read_text(file: File, reading: Reading) -> Iterator[Rows]:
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
    held, before, line = "", "", 1
    for text in texts:
        held += text
        if cut := _find_seam(held, len(held) - len(text)):
            done, held = held[:cut], held[cut:]
            yield _alone(file, _fragment(done, file.digest, before, last=False), line)
            line += done.count("\n")
            before = _last_words(done)
        elif len(held) > MAX_ROW_BYTES:
            raise DataError(f"{file.name}, line {line}: {TOO_LARGE} and has no word end to cut at. Add line breaks.")
    yield _alone(file, _fragment(held, file.digest, before, last=True), line)


def _find_seam(text: str, unsearched: int) -> int:
    """A place to cut, near the end if there is one, and never at the very end. 0 if there is none."""
    if len(text) > _SEARCH_CHARACTERS:
        for start in (len(text) - _SEARCH_CHARACTERS, unsearched):
            for seam in _SEAMS:
                if found := seam.search(text, start):
                    return found.end()
    return 0


def _last_words(text: str) -> str:
    tail = text[-_CONTEXT_CHARACTERS:]
    first_word_end = _SEAMS[1].search(tail, 0, len(tail) // 2)
    return tail[first_word_end.end() :] if first_word_end else tail


def _fragment(text: str, document: str, before: str, *, last: bool) -> Fragment:
    fragment = Fragment(text)
    fragment.document, fragment.before, fragment.last = document, before, last
    return fragment


def _alone(file: File, text: str, line: int) -> Rows:
    return Rows(file.name, [{"text": text}], [line], size=len(text) if text.isascii() else len(text.encode()))

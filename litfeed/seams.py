"""Finds seams: places between words at which a very long text can be cut without changing its tokens."""

import re
from collections.abc import Iterator

SEARCH_CHARACTERS = 1 << 16
_CONTEXT_CHARACTERS = 256

# No tokenizer merges across these places. Each pattern's match ends at the seam.
_AFTER_LINE_END = re.compile(r"\S\n(?=\S)")
_BEFORE_SPACE = re.compile(r"\w(?= \w)")
_BEFORE_PUNCTUATION = re.compile(r"[^\W_](?=[\s，。、])")  # for scripts that are written without spaces
_SEAMS_BEST_FIRST = (_AFTER_LINE_END, _BEFORE_SPACE, _BEFORE_PUNCTUATION)


def find_seam(text: str, search_from: int = 0) -> int:
    """Return the index of a seam, or 0 if there is none or the text has at most `SEARCH_CHARACTERS`.

    The last `SEARCH_CHARACTERS` are searched first, then everything from `search_from` on. A seam is never at the very
    end of the text.
    """
    if len(text) > SEARCH_CHARACTERS:
        for start in (len(text) - SEARCH_CHARACTERS, search_from):
            for seam in _SEAMS_BEST_FIRST:
                if found := seam.search(text, start):
                    return found.end()
    return 0


def last_words(text: str) -> str:
    """Return enough of a text's end for the text after it to be tokenized in context."""
    tail = text[-_CONTEXT_CHARACTERS:]
    first_word_end = _BEFORE_SPACE.search(tail, 0, len(tail) // 2)
    return tail[first_word_end.end() :] if first_word_end else tail


def cut_at_seams(text: str, size: int) -> Iterator[str]:
    """Yield pieces of at most `size` characters. A stretch with no seam is cut at exactly `size`."""
    start = 0
    while start < len(text):
        piece = text[start : start + size]
        if start + size < len(text):
            piece = piece[: find_seam(piece) or size]
        yield piece
        start += len(piece)

"""Where a very long text can be cut without changing its tokens."""

import re
from collections.abc import Iterator

SEARCH_CHARACTERS = 1 << 16
_CONTEXT_CHARACTERS = 256

# Places that no tokenizer merges across, best first. Each pattern's match ends at the place.
_SEAMS = (
    re.compile(r"\S\n(?=\S)"),
    re.compile(r"\w(?= \w)"),
    re.compile(r"[^\W_](?=[\s，。、])"),  # for scripts that are written without spaces
)


def find_seam(text: str, unsearched: int = 0) -> int:
    """A place to cut, near the end if there is one, and never at the very end. 0 if there is none."""
    if len(text) > SEARCH_CHARACTERS:
        for start in (len(text) - SEARCH_CHARACTERS, unsearched):
            for seam in _SEAMS:
                if found := seam.search(text, start):
                    return found.end()
    return 0


def last_words(text: str) -> str:
    """Enough of a text's end for what follows it to be tokenized in context."""
    tail = text[-_CONTEXT_CHARACTERS:]
    first_word_end = _SEAMS[1].search(tail, 0, len(tail) // 2)
    return tail[first_word_end.end() :] if first_word_end else tail


def cut_at_seams(text: str, size: int) -> Iterator[str]:
    """Pieces of at most `size` characters. A stretch that long with no seam in it is cut where it ends."""
    start = 0
    while start < len(text):
        piece = text[start : start + size]
        if start + size < len(text):
            piece = piece[: find_seam(piece) or size]
        yield piece
        start += len(piece)

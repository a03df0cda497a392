"""CoNLL: a word a line, with its tags in further columns, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import chain

from litfeed.errors import excerpt
from litfeed.sources.file import File, oversized
from litfeed.sources.part import Reading, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, Fault, gather

_SETTING = re.compile(r"# (id |[\w.:-]+ ?=)")
_TAGGED_HASH = re.compile(r"#( \S+)* (O|[BIESLU]-\S+|[^a-z\s]+) *")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+\t")
_CONLLU_COLUMNS = 10


def read_conll(file: File, reading: Reading) -> Iterator[Rows]:
    """A row holds each column by position, and also as `words` and `tags` those that usually are."""
    return gather(file.name, _rows(file))


def _rows(file: File) -> Iterator[tuple[int, Row | Fault, int]]:
    numbered = None
    for line, texts in _sentences(file):
        if texts[0].count("\t") == _CONLLU_COLUMNS - 1:  # multi-word tokens and empty nodes have no tags of their own
            texts = [text for text in texts if not _NOT_A_WORD.match(text)] or texts
        cells = [text.rstrip("\t ").split("\t") if "\t" in text else _spaced(text) for text in texts]
        size, width = sum(map(len, texts)) + len(texts), len(cells[0])
        if len(set(map(len, cells))) > 1:
            odd = next(text for text, found in zip(texts, cells, strict=True) if len(found) != width)
            yield line, Fault(f"{excerpt(odd)} has other columns than the sentence's first, {excerpt(texts[0])}"), size
            continue
        row: Row = dict(enumerate(map(list, zip(*cells, strict=True))))
        if numbered is None:
            numbered = width > 2 and any(row[0] == list(map(str, range(n, n + len(cells)))) for n in (0, 1))
        row["words"] = row[min(int(numbered), width - 1)]
        if width > 1 + numbered:
            row["tags"] = row[3 if numbered and width == _CONLLU_COLUMNS else width - 1]
        yield line, row, size


def _spaced(text: str) -> list[str]:
    """Only a plain space parts columns: a word may hold, or be, any other."""
    cells = text.split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _sentences(file: File) -> Iterator[tuple[int, list[str]]]:
    held: list[str] = []
    size = 0
    for line, text in enumerate(chain(file.lines(), [""]), 1):
        if not text or text.isspace() or text.startswith("-DOCSTART-"):
            if held:
                yield line - len(held), held
                held, size = [], 0
        elif held or not _is_comment(text):
            held.append(text)
            if (size := size + len(text)) > MAX_ROW_BYTES:
                raise oversized(file.name, line + 1 - len(held))


def _is_comment(text: str) -> bool:
    """A lone hash is also a word, which is told by the tags after it."""
    return text.startswith("# ") and bool(_SETTING.match(text) or not _TAGGED_HASH.fullmatch(text))

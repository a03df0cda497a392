"""CoNLL: a word a line, with its tags in further columns, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import chain, count, groupby, islice

from litfeed.errors import excerpt
from litfeed.sources.file import File, oversized
from litfeed.sources.part import Reading, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, Fault, gather

_SETTING = re.compile(r"# (id |[\w.:-]+ ?=)")
_TAGGED_HASH = re.compile(r"#( \S+)* (O|[BIESLU]-\S+|[^a-z\s]+) *")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+\t")
_CONLLU_COLUMNS = 10
_PLAIN_LINES = 1000

Columns = list[list[str]]


def read_conll(file: File, reading: Reading) -> Iterator[Rows]:
    """A row holds each column by position, and also as `words` and `tags` those that usually are."""
    return gather(file.name, _rows(file))


def _rows(file: File) -> Iterator[tuple[int, Row | Fault, int]]:
    numbered = None
    for line, size, columns in _sentences(file):
        if isinstance(columns, Fault):
            yield line, columns, size
            continue
        row: Row = dict(enumerate(columns))
        width = len(columns)
        if numbered is None:
            numbered = width > 2 and any(row[0] == list(map(str, range(n, n + len(row[0])))) for n in (0, 1))
        row["words"] = row[min(int(numbered), width - 1)]
        if width > 1 + numbered:
            row["tags"] = row[3 if numbered and width == _CONLLU_COLUMNS else width - 1]
        yield line, row, size


def _sentences(file: File) -> Iterator[tuple[int, int, Columns | Fault]]:
    """Each sentence's first line, size and columns."""
    line = 1
    for is_text, lines in groupby(file.lines(), bool):
        # Lines of spaces alone also part sentences, so a run without an empty line may be any length.
        texts = list(islice(lines, _PLAIN_LINES))
        joined = "\n".join(texts)
        columns = _plain_columns(texts[0], joined) if is_text else []
        if columns is not None and len(texts) < _PLAIN_LINES:
            if columns:
                yield line, len(joined) + 1, columns
            line += len(texts)
        else:
            numbers = count(line)
            for first, held in _held_lines(file, zip(chain(texts, lines), numbers, strict=False)):
                yield first, sum(map(len, held)) + len(held), _columns(held)
            line = next(numbers)


def _plain_columns(first: str, joined: str) -> Columns | None:
    """For the usual sentence, with one separator and no comment, without a step of Python for each word."""
    width, separator = len(first.split()), "\t" if "\t" in first else " "
    if first.startswith("#") or "-DOCSTART-" in joined or width == _CONLLU_COLUMNS or len(joined) > MAX_ROW_BYTES:
        return None
    cells = joined.split()
    columns = [cells[column::width] for column in range(width)]
    return columns if "\n".join(map(separator.join, zip(*columns, strict=False))) == joined else None


def _columns(texts: list[str]) -> Columns | Fault:
    if texts[0].count("\t") == _CONLLU_COLUMNS - 1:  # multi-word tokens and empty nodes have no tags of their own
        texts = [text for text in texts if not _NOT_A_WORD.match(text)] or texts
    cells = [text.rstrip("\t ").split("\t") if "\t" in text else _spaced(text) for text in texts]
    for text, found in zip(texts, cells, strict=True):
        if len(found) != len(cells[0]):
            return Fault(f"{excerpt(text)} has other columns than the sentence's first, {excerpt(texts[0])}")
    return list(map(list, zip(*cells, strict=True)))


def _spaced(text: str) -> list[str]:
    """Only a plain space parts columns: a word may hold, or be, any other."""
    cells = text.split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _held_lines(file: File, lines: Iterator[tuple[str, int]]) -> Iterator[tuple[int, list[str]]]:
    held: list[str] = []
    first = size = 0
    for text, line in chain(lines, [("", 0)]):
        if not text or text.isspace() or text.startswith("-DOCSTART-"):
            if held:
                yield first, held
                held, size = [], 0
        elif held or not _is_comment(text):
            first = first if held else line
            held.append(text)
            if (size := size + len(text)) > MAX_ROW_BYTES:
                raise oversized(file.name, first)


def _is_comment(text: str) -> bool:
    """A lone hash is also a word, which is told by the tags after it."""
    return text.startswith("# ") and bool(_SETTING.match(text) or not _TAGGED_HASH.fullmatch(text))

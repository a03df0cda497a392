"""CoNLL: a word a line, with its tags in further columns, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from litfeed.errors import excerpt
from litfeed.sources.file import File, oversized
from litfeed.sources.part import ReadOptions, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, Fault, gather

_SETTING = re.compile(r"#[ \t]?(id |[\w.:-]+ ?=)")
_DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
_TAG_COLUMN = re.compile(r"(.*[:_])?(NER?|NAMEDENTITY|ENTITY|TAGS?|LABELS?|BIO|IOB2?)")
_LOOKS_LIKE_A_TAG = re.compile(r"O|[BIESLU]-\S+|[^a-z\s]+")
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")
_NOT_A_WORD = re.compile(r"\d+[-.]\d+\s")
"""A multi-word token or an empty node, which has no tags of its own."""
_CONLLU_WIDTHS = range(10, 14)
_UPOS = 3
_SAMPLE_SENTENCES = 100


Sentence = tuple[int, list[str]]
"""Its first line's number, and its lines."""


class Columns(NamedTuple):
    """What the first sentences tell about all."""

    numbered: bool
    words: int
    tags: int
    """Negative counts from the end."""
    width: int
    known_tags: set[str]


def read_conll(file: File, reading: ReadOptions) -> Iterator[Rows]:
    """A row holds each column by position, and also as `words` and `tags` those that usually are."""
    sentences = _sentences(file)
    sample = list(islice(sentences, _SAMPLE_SENTENCES))
    columns = _find_columns(sample)
    guesses = []
    if columns.width > 2 and not reading.headerless:
        guesses = [f"column {columns.words} is taken for the words, and {columns.tags % columns.width} for the tags"]
    return gather(file.name, _rows(chain(sample, sentences), columns), guesses=guesses)


def _rows(sentences: Iterator[Sentence], columns: Columns) -> Iterator[tuple[int, Row | Fault, int]]:
    for line, texts in sentences:
        if texts[0].startswith("#"):
            comments = _count_comments(texts, columns)
            line, texts = line + comments, texts[comments:]
        if columns.numbered:
            texts = [text for text in texts if not _NOT_A_WORD.match(text)] or texts
        if not texts:
            continue
        cells = list(map(_cells, texts))
        size, width = sum(map(len, texts)) + len(texts), len(cells[0])
        if len(set(map(len, cells))) > 1:
            odd = next(text for text, found in zip(texts, cells, strict=True) if len(found) != width)
            yield line, Fault(f"{excerpt(odd)} has other columns than the sentence's first, {excerpt(texts[0])}"), size
            continue
        row: Row = dict(enumerate(map(list, zip(*cells, strict=True))))
        row["words"] = row[min(columns.words, width - 1)]
        if columns.words < (tags := columns.tags if columns.tags >= 0 else width + columns.tags) < width:
            row["tags"] = row[tags]
        yield line, row, size


def _find_columns(sample: list[Sentence]) -> Columns:
    bodies = [list(dropwhile(lambda text: text.startswith("#"), texts)) for _, texts in sample]
    tables = [[_cells(text) for text in body if not _NOT_A_WORD.match(text)] for body in bodies]
    tables = [table for table in tables if table]
    lines = list(chain.from_iterable(tables))
    width = len(lines[0]) if lines else 0
    # The number 1 may also be a word, so a sentence of one line says nothing.
    telling = [table for table in tables if len(table) > 1 or width in _CONLLU_WIDTHS]
    numbered = width > 2 and 2 * sum(map(_is_numbered, telling)) > len(telling)
    words, tags = int(numbered), -1
    if declared := next(filter(None, map(_DECLARED_COLUMNS.match, sample[0][1] if sample else ())), None):
        names = declared[1].upper().split()
        numbered = names[:1] == ["ID"]
        words = next((at for at, name in enumerate(names) if name in ("FORM", "TOKEN", "WORD")), int(numbered))
        tags = names.index("UPOS") if "UPOS" in names else -1
        tags = next((at for at, name in enumerate(names) if _TAG_COLUMN.fullmatch(name)), tags)
    elif numbered and width in _CONLLU_WIDTHS:
        tags = _UPOS
    elif numbered and width > 3 and _ends_with_nested_entities(lines):
        tags = -2
    return Columns(numbered, words, tags, width, {cells[-1] for cells in lines})


def _is_numbered(table: list[list[str]]) -> bool:
    firsts = [cells[0] for cells in table]
    return any(firsts == list(map(str, range(start, start + len(table)))) for start in (0, 1))


def _ends_with_nested_entities(lines: list[list[str]]) -> bool:
    """As in GermEval, whose last column has only the entities that lie inside those of the one before it."""
    outer, inner = ([cells[at] for cells in lines if len(cells) > 1] for at in (-2, -1))
    if not all(map(_ENTITY_TAG.fullmatch, outer + inner)) or any(tag.endswith("-NP") for tag in outer):
        return False
    return all(ours != "O" for ours, theirs in zip(outer, inner, strict=True) if theirs != "O")


def _count_comments(texts: list[str], columns: Columns) -> int:
    """The lines that open a sentence with a hash and are no word. A word has the columns of the others, and a tag."""
    width = columns.width if texts[-1].startswith("#") else len(_cells(texts[-1]))

    def is_comment(text: str) -> bool:
        if not text.startswith("#"):
            return False
        cells = _cells(text)
        is_tagged = len(cells) == width and (cells[-1] in columns.known_tags or _LOOKS_LIKE_A_TAG.fullmatch(cells[-1]))
        if cells[0] != "#":  # a hashtag, or a setting with no space
            return columns.numbered or (bool(_SETTING.match(text)) and not is_tagged)
        return columns.numbered or bool(_SETTING.match(text)) or not (is_tagged or len(cells) == width == 1)

    return len(texts) - len(list(dropwhile(is_comment, texts)))


def _cells(text: str) -> list[str]:
    """Only a tab or a plain space parts columns: a word may hold, or be, any other."""
    if "\t" in text:
        return text.rstrip("\t ").split("\t")
    cells = text.split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _sentences(file: File) -> Iterator[Sentence]:
    held: list[str] = []
    size = 0
    for line, text in enumerate(chain(file.lines(), [""]), 1):
        if not text or text.isspace() or text.startswith("-DOCSTART-"):
            if held:
                yield line - len(held), held
                held, size = [], 0
        else:
            held.append(text)
            if (size := size + len(text)) > MAX_ROW_BYTES:
                raise oversized(file.name, line + 1 - len(held))

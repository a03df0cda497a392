"""The reader of CoNLL files: one word per line, its tags in further columns, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from litfeed.errors import excerpt
from litfeed.sources.errors import oversized
from litfeed.sources.file import File
from litfeed.sources.part import ReadOptions, Row, Rows
from litfeed.sources.rows import MAX_ROW_BYTES, Fault, PlacedRow, group_into_chunks

_METADATA_COMMENT = re.compile(r"#[ \t]?(id |[\w.:-]+ ?=)")  # such as "# sent_id = 3"
_DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
_WORD_COLUMN_NAMES = ("FORM", "TOKEN", "WORD")
_TAG_COLUMN_NAME = re.compile(r"(.*[:_])?(NER?|NAMEDENTITY|ENTITY|TAGS?|LABELS?|BIO|IOB2?)")
_LOOKS_LIKE_A_TAG = re.compile(r"O|[BIESLU]-\S+|[^a-z\s]+")
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")
# The line of a multi-word token ("1-2") or an empty node ("2.1"), which has no tags of its own.
_NOT_A_WORD = re.compile(r"\d+[-.]\d+\s")
_CONLLU_WIDTHS = range(10, 14)
_CONLLU_UPOS_COLUMN = 3
_SAMPLE_SENTENCES = 100

Sentence = tuple[int, list[str]]
"""The number of a sentence's first line, and its lines."""


class ConllFormat(NamedTuple):
    """What a file's columns hold, as detected from its first sentences."""

    numbered: bool
    """Whether the first column holds each word's number."""
    word_column: int
    tag_column: int
    """A negative position counts from the last column."""
    width: int
    known_tags: set[str]
    """The values seen in the last column."""


def read_conll(file: File, options: ReadOptions) -> Iterator[Rows]:
    """Give one row per sentence. It has every column under its position, and two of them as `words` and `tags` too."""
    sentences = _sentences(file)
    sample = list(islice(sentences, _SAMPLE_SENTENCES))
    conll = _detect_format(sample)
    guesses = []
    if conll.width > 2 and not options.headerless:
        guesses = [
            f"column {conll.word_column} is taken for the words, and {conll.tag_column % conll.width} for the tags"
        ]
    return group_into_chunks(file.name, _rows(chain(sample, sentences), conll), guesses=guesses)


def _sentences(file: File) -> Iterator[Sentence]:
    sentence: list[str] = []
    size = 0
    for line, text in enumerate(chain(file.lines(), [""]), 1):
        if not text or text.isspace() or text.startswith("-DOCSTART-"):
            if sentence:
                yield line - len(sentence), sentence
                sentence, size = [], 0
        else:
            sentence.append(text)
            size += len(text)
            if size > MAX_ROW_BYTES:
                raise oversized(file.name, line + 1 - len(sentence))


def _rows(sentences: Iterator[Sentence], conll: ConllFormat) -> Iterator[PlacedRow]:
    for line, texts in sentences:
        if texts[0].startswith("#"):
            comments = _count_comments(texts, conll)
            line += comments
            texts = texts[comments:]
        if conll.numbered:
            texts = [text for text in texts if not _NOT_A_WORD.match(text)] or texts
        if not texts:
            continue
        cells = list(map(_cells, texts))
        size = sum(map(len, texts)) + len(texts)
        width = len(cells[0])
        if len(set(map(len, cells))) > 1:
            odd = next(text for text, found in zip(texts, cells, strict=True) if len(found) != width)
            yield line, Fault(f"{excerpt(odd)} has other columns than the sentence's first, {excerpt(texts[0])}"), size
            continue
        row: Row = dict(enumerate(map(list, zip(*cells, strict=True))))
        row["words"] = row[min(conll.word_column, width - 1)]
        tag_column = conll.tag_column if conll.tag_column >= 0 else width + conll.tag_column
        if conll.word_column < tag_column < width:
            row["tags"] = row[tag_column]
        yield line, row, size


def _cells(text: str) -> list[str]:
    """Split a line at tabs, or else at plain spaces. Other white space may be part of a word."""
    if "\t" in text:
        return text.rstrip("\t ").split("\t")
    cells = text.split(" ")
    return [cell for cell in cells if cell] if "" in cells else cells


def _count_comments(texts: list[str], conll: ConllFormat) -> int:
    """Count the comment lines at the start of a sentence. A line that starts with "#" may also be a word."""
    width = conll.width if texts[-1].startswith("#") else len(_cells(texts[-1]))

    def is_comment(text: str) -> bool:
        if not text.startswith("#"):
            return False
        if conll.numbered:
            return True
        cells = _cells(text)
        is_tagged = len(cells) == width and (cells[-1] in conll.known_tags or _LOOKS_LIKE_A_TAG.fullmatch(cells[-1]))
        is_metadata = bool(_METADATA_COMMENT.match(text))
        if cells[0] != "#":  # a hashtag, unless it is metadata with no space, such as "#id=1"
            return is_metadata and not is_tagged
        is_word = is_tagged or len(cells) == width == 1
        return is_metadata or not is_word

    return len(texts) - len(list(dropwhile(is_comment, texts)))


def _detect_format(sample: list[Sentence]) -> ConllFormat:
    sentences = [lines for _, texts in sample if (lines := _word_lines(texts))]
    lines = list(chain.from_iterable(sentences))
    width = len(lines[0]) if lines else 0
    known_tags = {cells[-1] for cells in lines}
    if sample and (names := _declared_names(sample[0][1])) is not None:
        return _declared_format(names, width, known_tags)

    # A sentence of one line is no evidence, since its "1" may be a word.
    evidence = [sentence for sentence in sentences if len(sentence) > 1 or width in _CONLLU_WIDTHS]
    numbered = width > 2 and 2 * sum(map(_is_numbered, evidence)) > len(evidence)
    tag_column = -1
    if numbered and width in _CONLLU_WIDTHS:
        tag_column = _CONLLU_UPOS_COLUMN
    elif numbered and width > 3 and _ends_with_nested_entities(lines):
        tag_column = -2
    return ConllFormat(numbered, 1 if numbered else 0, tag_column, width, known_tags)


def _word_lines(texts: list[str]) -> list[list[str]]:
    """Return the cells of each line of a sentence that is certainly a word."""
    body = dropwhile(lambda text: text.startswith("#"), texts)
    return [_cells(text) for text in body if not _NOT_A_WORD.match(text)]


def _declared_names(texts: list[str]) -> list[str] | None:
    for text in texts:
        if declared := _DECLARED_COLUMNS.match(text):
            return declared[1].upper().split()
    return None


def _declared_format(names: list[str], width: int, known_tags: set[str]) -> ConllFormat:
    numbered = names[:1] == ["ID"]
    default_word_column = 1 if numbered else 0
    default_tag_column = names.index("UPOS") if "UPOS" in names else -1
    word_column = next((index for index, name in enumerate(names) if name in _WORD_COLUMN_NAMES), default_word_column)
    tag_column = next(
        (index for index, name in enumerate(names) if _TAG_COLUMN_NAME.fullmatch(name)), default_tag_column
    )
    return ConllFormat(numbered, word_column, tag_column, width, known_tags)


def _is_numbered(sentence: list[list[str]]) -> bool:
    """Whether the first column counts up from 0 or 1."""
    first_column = [cells[0] for cells in sentence]
    return any(first_column == list(map(str, range(start, start + len(sentence)))) for start in (0, 1))


def _ends_with_nested_entities(lines: list[list[str]]) -> bool:
    """Whether the last column only has entities that lie inside those of the column before it, as in GermEval."""
    outer = [cells[-2] for cells in lines if len(cells) > 1]
    inner = [cells[-1] for cells in lines if len(cells) > 1]
    has_phrase_tags = any(tag.endswith("-NP") for tag in outer)  # as CoNLL-2003 has before its entities
    if has_phrase_tags or not all(map(_ENTITY_TAG.fullmatch, outer + inner)):
        return False
    return all(outer_tag != "O" for outer_tag, inner_tag in zip(outer, inner, strict=True) if inner_tag != "O")

import re
from itertools import pairwise

import pytest

from litfeed.errors import DataError
from litfeed.sources import Fragment, ReadOptions
from litfeed.sources.part import CHUNK_BYTES
from litfeed.sources.rows import MAX_ROW_BYTES

FRAGMENTS = ReadOptions(fragments=True)


@pytest.mark.parametrize(
    ("documents", "texts", "lines"),
    [
        ("file", ["a\n b\x0c\n \n\nc"], [1]),
        ("paragraph", ["a\n b\x0c", "c"], [1, 5]),
        ("line", ["a", " b\x0c", "c"], [1, 2, 5]),
    ],
)
def test_documents(read, write, documents, texts, lines):
    result = read(write("a.txt", "\ufeffa\r\n b\x0c\r\n \r\n\r\nc"), ReadOptions(documents=documents))
    assert (result.texts, result.lines) == (texts, lines)


def test_characters_and_line_ends_may_straddle_blocks(read, write):
    text = "a" * (CHUNK_BYTES - 1) + "\r\n" + "a" * (CHUNK_BYTES - 2) + "火"
    assert read(write("a.txt", text), ReadOptions(documents="line")).texts == text.split("\r\n")


@pytest.mark.parametrize(
    ("unit", "seam"), [("one two.\r\n", r"\.\no"), ("one two.\n\n", "ne t"), ("火星是行星。\n\n", "行星。")]
)
def test_a_large_document_comes_in_fragments(read, write, unit, seam):
    text = unit * (5 * CHUNK_BYTES // len(unit))
    result = read(write("a.txt", text), FRAGMENTS)
    fragments = result.texts
    assert "".join(fragments) == text.replace("\r", "")
    assert max(chunk.size for chunk in result.chunks) < 1.3 * CHUNK_BYTES
    assert [fragment.last for fragment in fragments] == [False] * (len(fragments) - 1) + [True]
    assert len({fragment.document for fragment in fragments}) == 1
    assert fragments[0].before == ""
    assert result.lines[1] == 1 + fragments[0].count("\n")
    for first, second in pairwise(fragments):
        assert second.before and first.endswith(second.before)
        assert re.match(seam, first[-2:] + second[:2])


def test_a_small_document_stays_whole(read, write):
    assert not isinstance(read(write("a.txt", "one two\n" * 200_000), FRAGMENTS).texts[0], Fragment)


def test_slices_count_documents_and_not_fragments(read, write):
    large = "one two\n" * 700_000
    for number, text in enumerate([large, "b", "c"]):
        folder = write(f"{number}.txt", text).parent
    assert "".join(read(folder, FRAGMENTS, limit=2).texts) == large + "b"
    assert read(folder, FRAGMENTS, split="train[1:]").texts == ["b", "c"]


@pytest.mark.parametrize("options", [ReadOptions(), FRAGMENTS, ReadOptions(documents="line")])
def test_size_limit(read, write, options):
    with pytest.raises(DataError, match="larger than the limit"):
        read(write("a.txt", b"." * (MAX_ROW_BYTES + 1)), options)

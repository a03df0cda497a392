from pathlib import Path

import pytest

from litfeed import DataError, Source
from litfeed.sources import ReadOptions


def pairs(files, path="a.en", aligned_with="a.de"):
    for name, text in files.items():
        Path(name).write_bytes(text.encode())
    parts = Source(path, aligned_with=aligned_with).parts(Path("memo"), refresh=True)["train"]
    return [tuple(row.values()) for part in parts for chunk in part.chunks(ReadOptions()) for row in chunk.parse().rows]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_blank_lines_keep_the_files_aligned(end):
    files = {"a.en": "one\n\n\nfour".replace("\n", end), "a.de": "\ufeffeins\nzwei\n\nvier\n\n"}
    assert pairs(files) == [("one", "eins"), ("", "zwei"), ("four", "vier")]


def test_only_a_line_feed_ends_a_line():
    assert pairs({"a.en": "a\rb\nc\n", "a.de": "x\ny\u2028z\n"}) == [("a\rb", "x"), ("c", "y\u2028z")]


def test_globs_are_paired_in_order():
    files = {"a.en": "one", "b.en": "two", "a.de": "eins", "b.de": "zwei"}
    assert pairs(files, "*.en", "*.de") == [("one", "eins"), ("two", "zwei")]
    with pytest.raises(DataError, match=r"b\.en has no file to be aligned with"):
        pairs({}, "*.en", "a.de")


def test_unequal_files_are_refused():
    with pytest.raises(DataError, match=r"a\.en, line 2: a\.de has ended"):
        pairs({"a.en": "one\ntwo\n", "a.de": "eins\n"})

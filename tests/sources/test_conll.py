from pathlib import Path

import pytest

from litfeed import Source
from litfeed.sources import ReadOptions


def parse(text, name="a.conll"):
    Path(name).write_bytes(text.encode())
    [part] = Source(name).parts(Path("memo"), refresh=True)["train"]
    [chunk] = part.chunks(ReadOptions())
    return chunk.parse()


@pytest.mark.parametrize(
    "text",
    [
        "#\tO\nOslo\tB-place\n\t\nnow\tO",
        "\ufeff# O\r\nOslo   B-place \r\n\r\n\r\nnow O\r\n",
        "-DOCSTART- -X- -X- O\n\n# # B-NP O\nOslo NNP I-NP B-place\n\nnow RB B-ADVP O\n",
        "# id 7\tdomain=en\n# _ _ O\nOslo _ _ B-place\n\n# a remark\nnow _ _ O\n",
        "1\t#\tO\n2\tOslo\tB-place\n\n1\tnow\tO\n",
    ],
)
def test_dialects_give_the_same_sentences(text):
    found = [(row["words"], row["tags"]) for row in parse(text).rows]
    assert found == [(["#", "Oslo"], ["O", "B-place"]), (["now"], ["O"])]


def test_conllu_gives_words_and_parts_of_speech():
    lines = ["1-2\tzum\t_\t_", "1\tzu\tzu\tADP", "2\tdem\tder\tDET", "2.1\tx\tx\tX"]
    [row] = parse("# text = zum\n" + "".join(line + "\t_" * 6 + "\n" for line in lines), "a.conllu").rows
    assert (row["words"], row["tags"], row[2]) == (["zu", "dem"], ["ADP", "DET"], ["zu", "der"])


def test_a_word_with_no_tag_spoils_only_its_sentence():
    rows = parse("a\tO\n\nb\tO\nc\n\nd\tO\n")
    assert list(rows.lines) == [1, 3, 6]
    assert list(rows.faults) == [1]
    assert '"c" has other columns' in rows.faults[1]


def tabbed(*lines):
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


@pytest.mark.parametrize(
    "content",
    [
        "#\tsource\n" + tabbed("At O", "Elm B-place"),
        "#\tnews.example\t[2005]\n" + tabbed("1 At O O", "2 Elm B-place O"),
        "# global.columns = ID FORM NE MISC\n" + tabbed("1 At O _", "2 Elm B-place _"),
        "# global.columns = LEMMA FORM NER\n#id=1\n" + tabbed("at At O", "elm Elm B-place"),
        tabbed("1 At at O" + " _" * 8, "2-3 Elms _ _" + " _" * 8, "2 Elm elm B-place" + " _" * 8),
    ],
)
def test_variants_give_the_same_words_and_tags(content, read, write):
    [row] = read(write("a.conll", content)).rows
    assert (row["words"], row["tags"]) == (["At", "Elm"], ["O", "B-place"])


def test_a_first_word_that_is_the_number_one_numbers_nothing(read, write):
    rows = read(write("a.conll", "1 CD B-NP O\n\nAt IN B-PP O\nElm NNP B-NP B-place\n")).rows
    assert [(row["words"], row["tags"]) for row in rows] == [(["1"], ["O"]), (["At", "Elm"], ["O", "B-place"])]

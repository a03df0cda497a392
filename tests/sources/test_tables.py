import csv
import io

import pytest

from litfeed.errors import DataError
from litfeed.sources import ReadOptions

KNOWN = ReadOptions(names=("text", "label"))
TABLE = [["text", "label"], ["007", "NA"], ['a, "b"; c', ""], ["two\nlines", "2024-01-02"], ["text", "x"]]
ROWS = [dict(zip(TABLE[0], row, strict=True)) for row in TABLE[1:]]


def saved(table=TABLE, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(table)
    return file.getvalue()


FORMS = {
    "plain": saved(),
    "BOM and CRLF": "\ufeff" + saved().replace("\n", "\r\n"),
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "all quoted": saved(delimiter="|", quoting=csv.QUOTE_ALL),
    "declared separator": "sep=:\n" + saved(delimiter=":"),
    "blank rows": "\n" + saved([*TABLE[:2], [], ["", ""], *TABLE[2:], []]),
    "trailing separators": saved([[*row, ""] for row in TABLE]),
    "title": "Support tickets\n\n" + saved(delimiter=";"),
    "title with a comma": "Tickets, March\n" + saved(),
    "padded title": saved([["Text", ""], ["", ""], *TABLE]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
def test_every_form_gives_the_same_strings(read, write, form, name):
    assert read(write(name, FORMS[form]), KNOWN).rows == ROWS


def test_lines_count_titles_and_breaks_inside_fields(read, write):
    assert read(write("a.csv", "sep=,\nTickets\n" + saved()), KNOWN).lines == [4, 5, 6, 8]


def test_a_known_name_in_the_data_does_not_make_a_header(read, write):
    assert len(read(write("a.csv", "body,kind\nhi,chat\nbye,text\n"), KNOWN).rows) == 2
    assert len(read(write("a.csv", "word\ntext\nbook\n"), KNOWN).rows) == 2


def test_one_column_is_not_split_at_punctuation(read, write):
    assert read(write("a.csv", "Text\na; b\nc; d\n"), KNOWN).rows == [{"Text": "a; b"}, {"Text": "c; d"}]


def test_bad_rows(read, write):
    result = read(write("a.csv", 'text,label\na\nb,1,2\n"c"d,1\ntext,label\ne,1\n'))
    assert list(result.faults) == [2, 3, 4, 5]
    assert "3 fields, but the header on line 1 has 2" in result.faults[3]
    assert result.rows[-1] == {"text": "e", "label": "1"}


@pytest.mark.parametrize(
    ("text", "message"), [('a,b\n"open,1\nc,2\n', "line 2: a quote runs into"), ("a,a\n1,2\n", 'line 1: .*"a" twice')]
)
def test_faults_that_spoil_the_table(read, write, text, message):
    with pytest.raises(DataError, match=message):
        read(write("a.csv", text))


def test_headerless_rows_may_differ_in_length(read, write):
    rows = read(write("a.tsv", "a, b\tc\nd\te\tf\n"), ReadOptions(headerless=True)).rows
    assert rows == [{0: "a, b", 1: "c"}, {0: "d", 1: "e", 2: "f"}]


@pytest.mark.parametrize("texts", [['"open', "b", "c"], ['"Hi," she said', '"Bye"'], ['5" nail', '"x', 'y"']])
def test_quotes_that_no_writer_would_make_are_text_in_tsv(read, write, texts):
    assert read(write("a.tsv", "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts))).texts == texts


def test_stray_quotes_that_pair_up_do_not_swallow_rows(read, write):
    path = write("a.tsv", 'text\tlabel\n"open\t1\nb\t2\nclose"\t3\n')
    with pytest.raises(DataError, match=r"line 2: .*unquoted_tsv"):
        read(path)
    assert read(path, format="unquoted_tsv").texts == ['"open', "b", 'close"']


def test_a_long_field(read, write):
    assert read(write("a.csv", saved([["text"], ["a\n" * 200_000]]))).texts == ["a\n" * 200_000]

import json

import pytest

from litfeed.errors import DataError
from litfeed.sources.rows import MAX_DEPTH, MAX_ROW_BYTES

ROWS = [
    {"text": "007", "when": "2024-01-02", "tools": [{"a": 1}, {"b": None}]},
    {"text": 'a "quoted" ], {brace} \\', "n": 1.5},
    {"text": 'né 火星 \u2028 \\" \n'},
]
LAYOUTS = {
    "lines": lambda rows: "\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    "spaced lines": lambda rows: "".join(f"\n {json.dumps(row)} \n" for row in rows),
    "array": json.dumps,
    "indented array": lambda rows: json.dumps(rows, indent=2, ensure_ascii=False),
    "indented objects": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_every_layout_gives_the_rows_as_written(read, write, layout, name, start, end):
    assert read(write(name, start + LAYOUTS[layout](ROWS).replace("\n", end))).rows == ROWS


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_and_lines_hold_across_chunks(read, write, layout):
    rows = [{"id": n, "text": '\\"é],' * (400_000 if n == 50 else n % 300)} for n in range(2000)]
    text = LAYOUTS[layout](rows)
    result = read(write("a.json", text))
    assert result.rows == rows
    assert len(result.chunks) > 1
    if layout != "array":
        starts = [n for n, line in enumerate(text.split("\n"), 1) if line.lstrip().startswith("{")]
        assert result.lines == starts


def test_bad_lines_keep_their_place(read, write):
    result = read(write("a.jsonl", '{"a":1}\n\n{"a":\n7\n{"a":"\\ud800"}\n{"a":2}\n'))
    assert result.rows == [{"a": 1}, {}, {}, {}, {"a": 2}]
    assert result.lines == [1, 3, 4, 5, 6]
    assert [cause[:14] for cause in result.faults.values()] == ["not valid JSON", "the row is 7; ", "a string holds"]


def test_values_may_not_span_or_share_lines_even_if_the_count_fits(read, write):
    assert list(read(write("a.jsonl", '{"a":0}\n{"a":[{}\n,{}]}\n{"a":1}{"a":2}\n')).faults) == [2, 3, 4]


def test_nan_as_python_writes_it_is_read(read, write):
    assert read(write("a.jsonl", json.dumps({"text": "a", "score": float("nan")}))).texts == ["a"]


@pytest.mark.parametrize("text", ["", "[]", " [\n]\n", "\n\n"])
def test_no_rows(read, write, text):
    assert read(write("a.json", text)).rows == []


def test_an_array_may_hold_strings_and_end_in_a_comma(read, write):
    result = read(write("a.json", '[\n"a",\n3,\n{"text":"b"},\n]'))
    assert (result.rows, list(result.faults)) == ([{"text": "a"}, {}, {"text": "b"}], [3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n{"a":1},\n{"a":', "line 3: the JSON is still open"),
        ('[\n{"a":1},\n{"a":2}', "line 3: the JSON is still open"),
        ('[\n{"a":1}\n{"a":2}]', "line 3: not valid JSON"),
        ('[\n{"a":1}\n]\n\n[{"a":2}]', "line 5: more follows"),
    ],
)
def test_a_broken_array_names_the_line(read, write, text, message):
    with pytest.raises(DataError, match=f"a.json, {message}"):
        read(write("a.json", text))


@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
@pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1, 100_000])
def test_depth_limit(read, write, form, depth):
    row = '{"a":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    faults = read(write("a.json", form.format(row))).faults
    assert ["nested deeper" in cause for cause in faults.values()] == [True] * (depth > MAX_DEPTH)


@pytest.mark.parametrize("start", [b'{"a":1}\n', b'[{"a":1},\n'])
def test_size_limit(read, write, start):
    with pytest.raises(DataError, match="line 2: the row is larger than the limit of 64 MB"):
        read(write("a.json", start + b'{"a":"' + b"x" * MAX_ROW_BYTES + b'"}\n'))

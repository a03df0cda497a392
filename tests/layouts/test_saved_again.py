"""A table saved by a spreadsheet or pandas gives the same batches as the clean one, or an error with the cause."""

import csv
import io
import json
from pathlib import Path

import datasets
import pytest

import litfeed
from litfeed import ClassificationDataModule, DataError
from tests.helpers import chat, examples
from tests.layouts.reading import assistant, chatml, decoded, qwen, user
from tests.supervised import bert

TABLES = {
    "Chat": [{"messages": chat("Tide, now?", "Low; falling.")}, {"messages": chat('Say "hi"', "Hi.")}],
    "Instruction": [
        {"instruction": "Add, please.", "context": "1; 2", "response": "3"},
        {"instruction": 'Say "hi"', "context": "", "response": "Hi."},
    ],
    "Text": [{"text": "The tide, at noon.", "id": "1"}, {"text": "Sand; rocks.", "id": "2"}],
    "Classification": [{"text": "Good, very", "label": "up"}, {"text": "Bad; sad", "label": "down"}],
    "TokenClassification": [{"tokens": ["At", "Elm"], "tags": ["O", "B-place"]}, {"tokens": [","], "tags": ["O"]}],
}


def saved(rows, *, separator=",", header=str, cell=json.dumps, above="", blank="", ending="\n", gap=False):
    writer = csv.writer(buffer := io.StringIO(), delimiter=separator, lineterminator=ending)
    writer.writerow([*map(header, rows[0]), *["Notes"] * gap])
    for row in rows:
        writer.writerow([*(value if isinstance(value, str) else cell(value) for value in row.values()), *[""] * gap])
        buffer.write(blank)
    return above + buffer.getvalue()


@pytest.mark.parametrize("task", TABLES)
@pytest.mark.parametrize(
    "how",
    [
        {"separator": ";", "ending": "\r\n", "above": "\ufeff"},
        {"separator": "\t", "cell": str},
        {"header": str.upper, "gap": True},
        {"header": lambda name: f"{name.title()} ", "blank": ",,\n"},
        {"above": "Export of 3 May\n\n", "gap": True},
    ],
)
def test_a_table_saved_again(task, how):
    Path("rows.csv").write_bytes(saved(TABLES[task], **how).encode())
    make = getattr(litfeed, f"{task}DataModule")
    assert examples(make("rows.csv", chatml())) == examples(make(TABLES[task], chatml()))


def test_a_title_is_named(log):
    Path("rows.csv").write_text(saved(TABLES["Classification"], above="Export of 3 May\n"))
    ClassificationDataModule("rows.csv", bert()).setup()
    assert log[-1] == 'litfeed: rows.csv: "Export of 3 May", above the header, is taken for a title'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,Good\nb,Bad, very bad\n", "line 2: the row has 3 fields, but most have 2"),
        ("a\tGood\nb\tBad\tvery bad\n", "line 2: the row has 3 fields, but most have 2"),
        ("Export\na,Good\nb,Bad\n", "line 1: the row has 1 field, but most have 2"),
        ("Label,Text\na,Good\nb,Bad\n", "line 1: the row looks like a header"),
    ],
)
def test_with_no_header_a_row_is_not_cut(content, cause):
    Path("rows.csv").write_text(content)
    with pytest.raises(DataError, match=cause):
        ClassificationDataModule("rows.csv", bert(), columns={"label": 0, "text": 1}).setup()


def test_cells_beyond_the_others_can_be_ignored():
    Path("rows.csv").write_text("a,tide\nb,sand,a remark\na,wall,\n")
    data = ClassificationDataModule("rows.csv", bert(), columns={"label": 0, "text": 1}, ignore_columns=[2])
    assert decoded(data) == [f"[CLS] {word} [SEP]" for word in ("tide", "sand", "wall")]


@pytest.mark.parametrize("source", ["rows.xlsx", "."])
@pytest.mark.parametrize("task", ["Classification", "TokenClassification"])
def test_a_spreadsheet_gets_advice(source, task, tmp_path):
    (folder := tmp_path / "sheets").mkdir()
    (folder / "rows.xlsx").write_bytes(b"PK\x03\x04")
    with pytest.raises(DataError, match=r"rows.xlsx is a spreadsheet, which is not read. Save it as CSV"):
        getattr(litfeed, f"{task}DataModule")(str(folder / source), bert()).setup()


CALLS = [{"function": {"name": "tide", "arguments": '{"port": "Elm"}'}}]


@pytest.mark.parametrize(
    ("task", "row"),
    [
        ("Instruction", {"question": "Where?", "answers": ["Paris", "City of Paris"], "contexts": ["It's here.", "b"]}),
        ("Instruction", {"question": "When?", "answers": [1871], "history": [["Hi", "Hello"], ["a, b", "c"]]}),
        ("Seq2Seq", {"question": "Where?", "answers": {"answer_start": [1, 20], "text": ["Elm", "At Elm"]}}),
        ("Classification", {"text": "tide", "labels": ["arts, culture", "sport"]}),
        ("TokenClassification", {"tokens": ["the", ",", "'s"], "tags": [0, -100, 1]}),
        ("Chat", {"messages": [user("Tide?"), assistant("", tool_calls=CALLS)]}),
        ("Chat", {"prompt": [{"type": "human", "content": "a"}], "completion": [{"type": "ai", "content": "b"}]}),
        ("Chat", {"context": [user("Tide?")], "response": "Low."}),
    ],
)
def test_lists_as_numpy_writes_them(task, row):
    datasets.Dataset.from_list([row]).to_csv("rows.csv")
    make = getattr(litfeed, f"{task}DataModule")
    assert examples(make("rows.csv", qwen())) == examples(make([row], qwen()))

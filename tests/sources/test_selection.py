import json

import pytest
from datasets import Dataset
from datasets.arrow_reader import ReadInstruction

from litfeed.errors import DataError

ROWS = [{"text": str(n)} for n in range(25)]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", ["inline", "dataset", "folder"])
@pytest.mark.parametrize(
    "split",
    ["train[:7]", "train[8:12]", "train[-3:]", "train[:-20]", "train[10%:50%]", "train[-10%:]", "train[20:]+train[:2]"],
)
def test_slices_agree_with_datasets(read, write, kind, split):
    for start in (0, 10, 20):
        folder = write(f"{start:02}.jsonl", jsonl(ROWS[start : start + 10])).parent
    path = {"inline": ROWS, "dataset": Dataset.from_list(ROWS), "folder": folder}[kind]
    spans = ReadInstruction.from_spec(split).to_absolute({"train": len(ROWS)})
    expected = [row for span in spans for row in ROWS[span.from_ : span.to]]
    assert read(path, split=split).rows == expected
    assert read(path, split=split, limit=6).rows == expected[:6]


def test_a_slice_keeps_lines_and_faults(read, write):
    result = read(write("a.jsonl", '{}\nbad\n\n{"a":1}\nbad\n{}\n'), split="train[2:4]")
    assert (result.lines, list(result.faults)) == ([4, 5], [5])


def test_nothing_is_read_past_the_limit(read, write):
    write("b.parquet", "not Parquet")
    assert read(write("a.jsonl", jsonl(ROWS)).parent, limit=25).rows == ROWS


def test_the_split_asked_for_becomes_train(read, parts, write):
    test, folder = write("test.txt", "t"), write("dev.txt", "d").parent
    assert list(parts(folder, split="validation")) == ["train"]
    assert read(folder, split="test+validation").texts == ["t", "d"]
    assert read(test, split="test").texts == ["t"]
    with pytest.raises(DataError, match='no single split "train"; it has validation, test'):
        parts(folder, split="train")
    with pytest.raises(DataError, match='no single split "dev"'):
        parts(test, split="dev")

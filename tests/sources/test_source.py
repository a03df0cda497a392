import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from datasets import Dataset, DatasetDict
from jsonargparse import ArgumentParser

from litfeed.errors import DataError
from litfeed.sources import Source, SourceLike, as_sources


@pytest.mark.parametrize(
    ("value", "labels"),
    [
        (None, []),
        ("data/chats.jsonl.gz", ["chats"]),
        ("some-team/chats", ["some-team/chats"]),
        ([Path("books/*.txt"), {"path": "a.csv", "weight": 2}, Source(["hi"])], ["books", "a", "inline"]),
        ([{"text": "a"}, {"text": "b", "path": "b.txt"}], ["inline"]),
        (DatasetDict(train=Dataset.from_dict({"a": [1]})), ["dataset"]),
    ],
)
def test_as_sources(value, labels):
    assert [source.label for source in as_sources(value)] == labels


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([{"path": "a.txt", "wieght": 1}], 'no setting "wieght". Did you mean "weight"'),
        ({"split": "test"}, "has no `path`"),
        (3, "path is 3"),
        ({"path": "a", "split": "train[5]"}, "split is"),
        ({"path": "a", "split": "train[:101%]"}, "split is"),
        ({"path": "a", "format": "xls"}, "format is"),
        ({"path": "a", "encoding": "hex"}, "encoding is"),
        ({"path": "a", "limit": 0}, "limit is"),
        ({"path": "a", "weight": float("nan")}, "weight is"),
        ({"path": "a", "data_files": []}, "data_files is"),
    ],
)
def test_bad_settings(value, message):
    with pytest.raises(DataError, match=message):
        as_sources(value)


def test_a_setting_that_would_do_nothing_is_refused(parts, write):
    with pytest.raises(DataError, match="`revision` applies only to a Hub dataset"):
        parts(write("a.txt", ""), revision="v1")


def test_built_from_yaml_and_pickled():
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--source", type=Source)
    config = parser.parse_string("source: {init_args: {path: team/chats, revision: 1234567, columns: {text: 0}}}")
    source = pickle.loads(pickle.dumps(parser.instantiate(config).source))
    assert repr(source) == "Source('team/chats', revision='1234567', columns={'text': 0})"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a.jsonl", "a.jsonl"),
        ("[a.jsonl, b.jsonl]", ["a.jsonl", "b.jsonl"]),
        ("{path: team/chats, revision: 1234567}", {"path": "team/chats", "revision": 1234567}),
        ("[{text: '007'}, {text: 'null'}]", [{"text": "007"}, {"text": "null"}]),
        ("[{class_path: litfeed.Source, init_args: {path: a.txt}}, b.txt]", [Source("a.txt"), "b.txt"]),
    ],
)
def test_yaml_values_reach_a_source_like_argument_unchanged(written, expected):
    class Data:
        def __init__(self, source: SourceLike = None):
            self.source = source

    parser = ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Data, "data")
    config = parser.parse_string(f"data:\n  source: {written}")
    assert repr(parser.instantiate(config).data.source) == repr(expected)


def test_inline_rows(read, parts):
    loop = {}
    loop["a"] = loop["b"] = loop
    rows = ["a", {"ids": np.arange(2)}, 3, loop, "\ud800"]
    result = read(rows)
    assert (result.rows[0], list(result.rows[1]["ids"]), list(result.faults)) == ({"text": "a"}, [0, 1], [3, 4, 5])
    assert (
        parts(["a"])["train"][0].digest == parts([{"text": "a"}])["train"][0].digest != parts(["b"])["train"][0].digest
    )


def test_changing_a_parsed_row_leaves_the_users_alone(parts):
    rows = [{"turns": ["a"]}]
    next(parts(rows)["train"][0].chunks(None)).parse().rows[0]["turns"].clear()
    assert rows == [{"turns": ["a"]}]


def test_a_local_file_needs_no_heavy_import(write, tmp_path):
    script = f"""
import sys, pathlib
from litfeed.sources import ReadOptions, Source
[part] = Source({str(write("a.jsonl", "{}"))!r}).parts(pathlib.Path({str(tmp_path)!r}), refresh=True)["train"]
[chunk.parse() for chunk in part.chunks(ReadOptions())]
assert not {{"datasets", "pyarrow", "fsspec", "torch", "lightning", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "change",
    [
        "source.weight = 2",
        "source.wieght = 2",
        "del source.limit",
        "source.columns['text'] = 'c'",
        "source.columns['text'].append('c')",
        "source.ignore_columns += ['c']",
        "source.data_files['train'].pop()",
    ],
)
def test_a_source_cannot_be_changed(change):
    source = Source("a", columns={"text": ["a", "b"]}, ignore_columns=["id"], data_files={"train": ["a.txt"]})
    for each in (source, pickle.loads(pickle.dumps(source))):
        with pytest.raises(DataError, match="with_options"):
            exec(change, {"source": each})
        assert repr(each) == repr(source.with_options())


def test_with_options_checks_its_changes():
    source = Source("a.txt", limit=3)
    assert repr(source.with_options(weight=2)) == "Source('a.txt', limit=3, weight=2)" and source.weight is None
    for changes, message in [({"weight": -1}, "weight is"), ({"wieght": 1}, "the setting to change")]:
        with pytest.raises(DataError, match=message):
            source.with_options(**changes)

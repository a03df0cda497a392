import collections
import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import regex
import torch

from litfeed import ChatDataModule, DataError, InstructionDataModule, TextDataModule
from litfeed.fingerprint import fingerprint
from litfeed.store.shard import Shard
from tests.helpers import CHATML, chat, examples, instruction_rows, shards, tallied, tally, tiny_tokenizer, write_jsonl
from tests.ranks import finish, fork

CHATS = [{"messages": chat(f"question {n}", "yes")} for n in range(30)]


def prepare(source="chats.jsonl", **options):
    data = ChatDataModule(source, **{"tokenizer": tiny_tokenizer()} | options)
    data.prepare_data()
    data.setup("fit")
    return data


def compiled(code):
    exec(code, namespace := {"__name__": "users_module"})
    return namespace["transform"]


TRANSFORM = (
    "LIMIT = 1\ndef helper(row): return len(row) >= LIMIT\ndef transform(row): return row if helper(row) else None"
)


@pytest.mark.parametrize(
    ("options", "rebuilds"),
    [
        ({"batch_size": 3, "seed": 4, "val_size": 5, "split_seed": 2, "max_length": 100, "max_bad_rows": 3}, False),
        ({"source": "copy.jsonl"}, False),
        ({"transform": compiled("# a comment\n\n" + TRANSFORM)}, False),
        ({"transform": compiled(TRANSFORM.replace("row if", "dict(row) if"))}, True),
        ({"transform": compiled(TRANSFORM.replace(">=", "=="))}, True),
        ({"transform": compiled(TRANSFORM.replace("= 1", "= 0"))}, True),
        ({"tokenizer": tiny_tokenizer(sentencepiece=True)}, True),
        ({"tokenizer": tiny_tokenizer(template="Hi " + CHATML)}, True),
        ({"chat_template": "Hi " + CHATML}, True),
        ({"date": "2030-01-01"}, True),
        ({"train_on": "all"}, True),
        ({"rebuild": True}, True),
    ],
)
def test_what_rebuilds_the_cache(options, rebuilds):
    shutil.copy(write_jsonl("chats.jsonl", CHATS), "copy.jsonl")
    prepare(transform=compiled(TRANSFORM))
    before = shards()
    prepare(**{"transform": compiled(TRANSFORM)} | options)
    assert len(shards() - before) == rebuilds


def test_changed_data_is_noticed_with_its_size_and_mtime_kept():
    path = Path(write_jsonl("chats.jsonl", CHATS))
    before, _ = path.stat(), prepare()
    path.write_text(path.read_text().replace("yes", "nay"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    data = prepare()
    assert "nay" in data.engine.tokenizer.decode(examples(data)[0]["input_ids"])


def test_a_warm_start_reads_no_file_through():
    write_jsonl("chats.jsonl", CHATS)
    cold = examples(prepare())

    def start_warm():  # in a process of its own, as an audit hook cannot be removed
        opened = []
        sys.addaudithook(lambda event, arguments: opened.append(str(arguments[0])) if event == "open" else None)
        assert examples(prepare()) == cold
        assert opened and not [path for path in opened if path.endswith((".jsonl", ".shard"))]

    assert finish(fork(start_warm)) == 0


def test_adding_a_file_to_a_folder_tokenizes_only_that_file_and_copies_nothing():
    Path("set").mkdir()
    write_jsonl("set/a.jsonl", CHATS[:10])
    write_jsonl("set/c.jsonl", [*CHATS[13:], {"messages": 1}])
    prepare("set", max_bad_rows=1, transform=tally)
    [first] = shards()
    write_jsonl("set/b.jsonl", CHATS[10:13])
    grown = prepare("set", max_bad_rows=1, transform=tally)
    [second] = shards() - {first}
    checked = 16  # rows of the first entry, before its shard is borrowed
    assert len(tallied()) == 28 + checked + 3 and Shard.open(second).row_count == 3
    assert examples(grown) == examples(prepare(CHATS))
    with pytest.raises(DataError, match=r"c\.jsonl, line 18"):
        prepare("set", transform=tally)


def test_the_cache_holds_no_pickle(tmp_path):
    prepare(CHATS)
    assert not [
        path for path in (tmp_path / "cache").rglob("*.*") if path.is_file() and path.read_bytes()[:2] == b"\x80\x04"
    ]


def test_fingerprints_follow_closures_partials_and_objects():
    class Suffix:
        def __init__(self, text):
            self.pattern = re.compile(text)

    def closure(text):
        return lambda row: row + text

    def tensor(text):
        return closure(torch.tensor([ord(text)]))

    for make in (closure, Suffix, lambda text: functools.partial(closure, text), lambda text: text.format, tensor):
        assert fingerprint(make("a")) == fingerprint(make("a")) != fingerprint(make("b"))


def test_a_fingerprint_is_the_same_in_every_process():
    code = "from litfeed.fingerprint import *; S = set('abc'); print(fingerprint(lambda r: r in {'x', 'y'} | S))"
    runs = [subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"]
    assert runs[0] == runs[1]


def test_a_transform_may_drop_expand_or_fail(log):
    def transform(row):
        number = int(row["prompt"].partition(":")[0])
        return [None, [row, row], row][number]

    data = InstructionDataModule(instruction_rows(4), tiny_tokenizer(), transform=transform, max_bad_rows=1)
    assert data.split("train").rows.tolist() == [1, 1, 2]
    assert "dropped: 1 (left out by the transform)" in log[1] and "row 4: the transform raised IndexError" in log[2]


def test_a_column_that_turns_fractional_in_a_later_shard_keeps_its_values():
    rows = [{"input_ids": [1] * 3000, "score": 1}] * 200 + [{"input_ids": [2], "score": 0.5}]
    data = TextDataModule(write_jsonl("ids.jsonl", rows), tiny_tokenizer(), max_length=3000)
    assert [example["score"] for example in examples(data)] == [1] * 200 + [0.5]


@pytest.mark.parametrize(
    "code",
    [
        "def transform(row):\n    from own.helpers import tidy\n    return tidy(row)",
        "import own.helpers\ndef transform(row): return own.helpers.tidy(row)",
        "from own.helpers import TABLE\ndef transform(row): return TABLE['c'](row)",
        "from own.helpers import overloaded\ndef transform(row): return overloaded(row)",
    ],
)
def test_a_fingerprint_follows_helpers_however_they_are_reached(code, tmp_path, monkeypatch):
    helpers = """
import functools
def upper(text): return text.upper()
def lower(text): return text.lower()
def tidy(text): return CHOICE(text)
TABLE = {"a": upper, "b": lower, "c": CHOICE}
overloaded = functools.singledispatch(lambda value: value)
overloaded.register(str, CHOICE)
"""
    (tmp_path / "own").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    found = []
    for choice in ("upper", "upper", "lower"):
        (tmp_path / "own" / "helpers.py").write_text(helpers.replace("CHOICE", choice))
        found.append(fingerprint(compiled(code)))
        del sys.modules["own"], sys.modules["own.helpers"]
    assert found[0] == found[1] != found[2]


def with_attribute(text):
    def transform(row):
        return transform.ending

    transform.ending = text
    return transform


def holding_a_module(text):
    class Holder:
        def __call__(self, row):
            return self.rules.ENDING

    holder = Holder()
    holder.rules = type(os)("users_rules")
    holder.rules.ENDING, holder.rules.unused = text, os.urandom(8)
    return holder


def with_getitem(text):
    class Table(dict):
        def __getitem__(self, key):
            return text

    return Table()


@pytest.mark.parametrize(
    "make",
    [
        with_attribute,
        holding_a_module,
        with_getitem,
        regex.compile,
        lambda text: collections.defaultdict(lambda: text),
        lambda text: {"key": [1, text]},
    ],
)
def test_a_fingerprint_sees_what_a_sample_of_rows_could_miss(make):
    assert fingerprint(make("a")) == fingerprint(make("a")) != fingerprint(make("b"))

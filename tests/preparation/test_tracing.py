"""A warm start gives what a fresh build would, whatever the user's code depends on."""

import builtins
import datetime
import decimal
import functools
import json
import os
import random
import sqlite3
import uuid
import zoneinfo
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas
import pytest
import torch
from datasets import IterableDataset

from litfeed import CalibrationDataModule, DataError, Encoder, InstructionDataModule, Source
from litfeed.preparation.stored_rows import pack_row, unpack_row
from litfeed.transforms import Chain
from tests.helpers import Stranger, examples, shards, tallied, tally, tiny_tokenizer, trainer, write_jsonl
from tests.ranks import on_ranks, outcomes_on_ranks

ROWS = [{"prompt": f"{number}:", "completion": " tide"} for number in range(100)]
UNSAMPLED = "1:"
DDP = {"devices": 2, "strategy": "ddp", "max_steps": 1}


def make(transform=None, source=ROWS, **options):
    return InstructionDataModule(source, tiny_tokenizer(), transform=transform, **options)


def texts(data, split="train"):
    data.prepare_data()
    data.setup()
    return [data.engine.tokenizer.decode(each["input_ids"][:-1]) for each in examples(data, split)]


def ending(row, text):
    return row | {"completion": row["completion"] + text}


@pytest.fixture
def unseen(monkeypatch):
    """Sets something that neither a fingerprint nor a list of files covers, as an upgrade of a library does."""
    set_to = functools.partial(monkeypatch.setattr, builtins, "tide_mark", raising=False)
    set_to("")
    return set_to


def marked(row):
    return ending(row, builtins.tide_mark)


def marks_one_row(row):
    return marked(row) if row["prompt"] == UNSAMPLED else row


def write_table(text):
    Path("table.json").write_text(json.dumps({UNSAMPLED: text}))


def looks_up(row):
    return ending(row, json.loads(Path("table.json").read_text()).get(row["prompt"], ""))


class LoadsOnce:
    table = None

    def __call__(self, row):
        self.table = self.table or json.loads(Path("table.json").read_text())
        return ending(row, self.table.get(row["prompt"], ""))


class LookingUpEncoder(Encoder):
    def encode_row(self, record):
        return {"input_ids": [*self.tokenizer.encode("".join(looks_up(record).values())), 0]}


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"transform": looks_up},
        lambda: {"transform": Chain([looks_up])},
        lambda: {"transform": LoadsOnce()},
        lambda: {"encoder": LookingUpEncoder()},
    ],
)
def test_one_changed_entry_of_a_file_rebuilds_every_split(options):
    def both_splits():
        data = make(val_source=ROWS[:50], **options())
        return texts(data)[1], texts(data, "validation")[1]

    write_table(" low")
    assert both_splits() == ("1: tide low",) * 2
    before = shards()
    write_table(" low")
    assert both_splits() == ("1: tide low",) * 2 and shards() == before
    write_table(" top")
    assert both_splits() == ("1: tide top",) * 2


def test_a_file_that_forked_workers_read_is_noticed():
    Path("set").mkdir()
    for number in range(3):
        write_jsonl(f"set/{number}.jsonl", [row | {"ballast": "." * 6000} for row in ROWS])
    for text in (" low", " top"):
        write_table(text)
        assert texts(make(looks_up, "set", prepare_workers=2))[1::100] == ["1: tide" + text] * 3


def test_a_file_that_appears_a_listed_folder_and_a_database_are_noticed():
    def transform(row):
        if row["prompt"] != UNSAMPLED:
            return row
        try:
            text = Path("optional").read_text()
        except FileNotFoundError:
            text = ""
        with closing(sqlite3.connect("a.db")) as database:
            [[version]] = database.execute("pragma user_version")
        return ending(row, f"{text} {len(list(Path('folder').iterdir()))} {version}")

    Path("folder").mkdir()
    assert texts(make(transform))[1] == "1: tide 0 0"
    Path("optional").write_text("!")
    assert texts(make(transform))[1] == "1: tide! 0 0"
    Path("folder/a").touch()
    assert texts(make(transform))[1] == "1: tide! 1 0"
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("pragma user_version = 7")
    assert texts(make(transform))[1] == "1: tide! 1 7"


def reads_variable(row):
    return ending(row, os.environ.get("TIDE", "")) if row["prompt"] == UNSAMPLED else row


def test_each_value_of_a_variable_has_its_entry_and_is_not_stored(monkeypatch):
    found = [texts(make(reads_variable))[1]]
    for value in (" s3cret", " top", " s3cret"):
        monkeypatch.setenv("TIDE", value)
        monkeypatch.setenv("UNREAD", uuid.uuid4().hex)
        found.append(texts(make(reads_variable))[1])
    assert found == ["1: tide", "1: tide s3cret", "1: tide top", "1: tide s3cret"] and len(shards()) == 3
    assert not [path for path in Path("cache").rglob("*.*") if b"s3cret" in path.read_bytes()]
    assert type(os.environ) is os._Environ


def test_other_behaviour_rebuilds_and_refuses_the_checkpoint(unseen):
    position = make(marked, batch_size=4).loader().saved(0, 3)
    make(marked, batch_size=4).loader().load_state_dict(position)
    unseen("!")
    assert texts(make(marked))[1] == "1: tide!"
    with pytest.raises(DataError, match="the examples changed"):
        make(marked, batch_size=4).loader().load_state_dict(position)


@pytest.mark.parametrize(("transform", "rebuild"), [(marked, False), (marks_one_row, True)])
def test_the_stale_shards_of_a_smaller_folder_are_neither_borrowed_nor_served(unseen, transform, rebuild):
    Path("set").mkdir()
    write_jsonl("set/a.jsonl", ROWS[:90])
    texts(make(transform, "set"))
    unseen("!")
    write_jsonl("set/b.jsonl", ROWS[90:])
    assert texts(make(transform, "set", rebuild=rebuild))[1] == "1: tide!"
    Path("set/b.jsonl").unlink()
    assert texts(make(transform, "set"))[1] == "1: tide!"


def test_rebuilding_without_users_code_leaves_other_sources_alone():
    texts(make(source=ROWS[:5]))
    other = shards()
    texts(make(rebuild=True))
    texts(make(source=ROWS[:5]))
    assert other < shards()


def test_an_unfinished_build_is_not_taken_up_after_a_change():
    Path("set").mkdir()
    write_jsonl("set/a.jsonl", [row | {"ballast": "." * 6000} for row in ROWS])
    write_jsonl("set/b.jsonl", [{"prompt": "no answer"}])
    write_table(" low")
    with pytest.raises(DataError, match=r"b\.jsonl"):
        make(looks_up, "set").prepare_data()
    write_table(" top")
    assert texts(make(looks_up, "set", max_bad_rows=1))[1] == "1: tide top"


def draws(row):
    return ending(row, f" {random.random():.2} {np.random.rand():.2} {torch.rand(()):.2}")


def test_global_draws_are_the_same_in_every_build_and_leave_the_generators_alone():
    random.seed(1)
    first, before = texts(make(draws)), shards()
    assert random.random() == random.Random(1).random() and len({text.split(":")[1] for text in first}) == 100
    assert texts(make(draws)) == first and shards() == before
    assert texts(make(draws, cache_dir="another node")) == first


def stamped(row):
    return ending(row, uuid.uuid4().hex)


class SeldomDraws:
    def __init__(self):
        self.generator = random.Random(0)

    def __call__(self, row):
        return ending(row, "!") if self.generator.random() < 0.03 else row


class DropsRepeats:
    def __init__(self):
        self.seen = set()

    def __call__(self, row):
        is_new = row["prompt"] not in self.seen
        self.seen.add(row["prompt"])
        return row if is_new else None


@pytest.mark.parametrize("make_transform", [lambda: stamped, SeldomDraws, DropsRepeats])
def test_code_that_cannot_be_repeated_keeps_its_entry(make_transform):
    data = make(make_transform(), ROWS * 2)
    first, before = texts(data), shards()
    assert texts(data) == first == texts(make(make_transform(), ROWS * 2)) and shards() == before


def test_a_transform_with_a_memory_sees_a_grown_folder_from_its_start():
    Path("set").mkdir()
    write_jsonl("set/a.jsonl", ROWS[:60])
    texts(make(DropsRepeats(), "set"))
    write_jsonl("set/b.jsonl", ROWS[40:])
    assert texts(make(DropsRepeats(), "set")) == texts(make())


def test_a_row_comes_back_with_its_types():
    moment = datetime.datetime(2020, 1, 2, 3, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
    row = {
        0: [None, True, 1.5, float("nan"), b"\0", ("dict", []), {"list": {}}],
        "times": [moment, moment.date(), moment.time(), moment - moment, pandas.Timestamp(1)],
        "numbers": [decimal.Decimal("1.10"), np.float32(2), np.eye(2, dtype=np.int8), torch.ones(2)],
    }
    assert repr(unpack_row(pack_row(row))) == repr(row)
    assert pack_row({"other": object()}) is None


class Formatting(InstructionDataModule):
    """Its transform is its own method."""

    def __post_init__(self):
        super().__post_init__()
        self.mark, self.started = "!", uuid.uuid4()
        self.transform = self.format

    @functools.cached_property
    def marks(self):
        return {"tide": self.mark}

    def finish(self, text):
        return self.marks[text.split()[0]] + self.mark

    def format(self, row):
        return tally(ending(row, self.finish(row["completion"])))


def test_a_method_is_rebuilt_only_for_the_attributes_that_it_uses():
    data = Formatting(ROWS, tiny_tokenizer())
    trainer(max_steps=1).fit(Stranger(), data)
    assert texts(Formatting(ROWS, tiny_tokenizer(), batch_size=3, seed=5))[0] == "0: tide!!" and len(shards()) == 1
    data.mark = "?"
    del data.marks
    assert texts(data)[0] == "0: tide??"


def test_two_ranks_share_a_methods_entry_and_only_one_checks_it():
    def fit_twice(rank):
        for _ in range(2):
            trainer(**DDP).fit(Stranger(), Formatting(ROWS, tiny_tokenizer()))

    on_ranks(fit_twice)
    assert len(shards()) == 1 and tallied() == "0" * (100 + 16)


def test_nodes_whose_examples_differ_are_refused():
    def fit(rank):
        data = make(stamped, cache_dir=f"node{rank}")
        trainer(devices=1, num_nodes=2, strategy="ddp", max_steps=1).fit(Stranger(), data)

    assert ["different training examples" in str(each) for each in outcomes_on_ranks(fit, as_nodes=True)] == [True] * 2


def from_table():
    """Nothing in its code or arguments names the file."""
    yield from json.loads(next(Path().glob("rows.*")).read_text())


@pytest.mark.parametrize(
    "changed", [[*ROWS, ROWS[0]], ROWS[:-1], [*ROWS[:70], ROWS[0], *ROWS[71:]]], ids=["grown", "shrunk", "edited"]
)
def test_a_stream_that_changed_anywhere_is_read_again(changed):
    def read():
        return texts(make(source=IterableDataset.from_generator(from_table)))

    Path("rows.json").write_text(json.dumps(ROWS))
    first, before = read(), shards()
    assert read() == first and shards() == before
    Path("rows.json").write_text(json.dumps(changed))
    assert read() == texts(make(source=changed))


def endless():
    while True:
        yield from from_table()


@pytest.mark.parametrize("calibrates", [False, True])
def test_an_endless_stream_is_checked_as_far_as_it_was_read(calibrates):
    def read():
        stream = IterableDataset.from_generator(endless)
        if calibrates:
            return examples(CalibrationDataModule(stream, tiny_tokenizer(), num_samples=40, pick="first"))
        return examples(make(source=Source(stream, limit=40)))

    Path("rows.json").write_text(json.dumps(ROWS))
    first, before = read(), shards()
    assert read() == first and shards() == before
    Path("rows.json").write_text(json.dumps([*ROWS[:30], *ROWS]))
    assert read()[30] == first[0]

"""Whatever workers wrote an entry, and wherever its shards end, it holds the same examples."""

import gzip
import json
import random
import resource
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

from litfeed import ClassificationDataModule, DataError, InstructionDataModule, PreferenceDataModule, TextDataModule
from litfeed.collators import MaskedLMCollator
from litfeed.examples import Examples
from litfeed.store.checksum import checksums, combine
from tests.helpers import examples, instruction_rows, row_ids, sentence, shards, tiny_tokenizer, write_jsonl
from tests.ranks import finish, fork
from tests.supervised import bert

BALLAST = {"ballast": random.Random(0).randbytes(17_000).hex()}
"""An unread column, so that a few hundred rows fill several chunks."""


def write(rows, form):
    rows = [row | BALLAST for row in rows]
    if form == "parquet":
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), "a.parquet", row_group_size=40, use_dictionary=False)
        return "a.parquet"
    if form == "folder":
        Path("set").mkdir()
        for start in range(0, len(rows), 7):
            write_jsonl(f"set/{start:03}.jsonl", rows[start : start + 7])
        return "set"
    path = write_jsonl("a.jsonl", rows)
    if form == "gzip":
        Path("a.jsonl.gz").write_bytes(gzip.compress(Path(path).read_bytes(), 1))
    return "a.jsonl.gz" if form == "gzip" else path


@pytest.mark.parametrize("form", ["jsonl", "gzip", "parquet", "folder"])
def test_the_examples_and_a_position_do_not_depend_on_the_workers(form):
    rows = instruction_rows(400)
    options = {"val_size": 0.1, "row_ids": True, "max_tokens": 200, "ignore_columns": ["ballast"]}
    whole, path = InstructionDataModule(rows, tiny_tokenizer(), **options), write(rows, form)
    for workers in (1, 3):
        data = InstructionDataModule(path, tiny_tokenizer(), prepare_workers=workers, cache_dir=f"{workers}", **options)
        assert examples(data) == examples(whole) and len(shards(f"{workers}")) > 3
        resumed = data.loader()
        resumed.load_state_dict(whole.loader().saved(0, 5))
        assert row_ids(resumed) == row_ids(whole.loader())[5:]


def test_kept_values_keep_their_types_whatever_the_workers():
    values = [*range(200), *[0.5] * 160, "text"]
    path = write([row | {"kept": value} for row, value in zip(instruction_rows(361), values, strict=True)], "jsonl")
    found = []
    for workers in (1, 3):
        options = {"keep_columns": ["kept"], "prepare_workers": workers, "cache_dir": f"{workers}"}
        found.append([row["kept"] for row in examples(InstructionDataModule(path, tiny_tokenizer(), **options))])
    assert found[0] == values and repr(found[0]) == repr(found[1])


def test_workers_read_their_own_ranges():
    def prepare():
        def bytes_read():
            return int(Path("/proc/thread-self/io").read_text().split()[1])

        data = InstructionDataModule("a.jsonl", tiny_tokenizer(), prepare_workers=2)
        data.entries()  # hashes the file
        data.with_options(source=instruction_rows(1)).prepare_data()  # imports what a build needs
        before = bytes_read()
        data.prepare_data()
        assert bytes_read() - before < Path("a.jsonl").stat().st_size / 4

    write(instruction_rows(600), "jsonl")
    assert finish(fork(prepare)) == 0


def text_rows(rng):
    return [{"text": sentence(rng, 30)} for _ in range(120)]


@pytest.mark.parametrize(
    ("task", "make_rows", "options"),
    [
        (TextDataModule, text_rows, {"max_length": 23}),
        (TextDataModule, text_rows, {"max_length": 23, "stride": 9, "val_size": 0.3}),
        (TextDataModule, text_rows, {"max_length": 9, "join": False, "collator": MaskedLMCollator()}),
        (ClassificationDataModule, lambda rng: [r | {"label": rng.choice("abc")} for r in text_rows(rng)], {}),
        (
            PreferenceDataModule,
            lambda rng: [{"prompt": "so", "chosen": r["text"], "rejected": "a " * 9} for r in text_rows(rng)],
            {"max_length": 14, "overflow": "truncate"},
        ),
    ],
)
def test_views_serve_the_same_from_many_shards_as_from_one(task, make_rows, options):
    rows, options = make_rows(random.Random(0)), {"val_size": 12} | options
    sharded, whole = task(write(rows, "folder"), bert(), **options), task(rows, bert(), **options)
    assert len(sharded.split("train").views[0].store.manifest.shards) > 3
    for split in ("train", "validation"):
        assert examples(sharded, split) == examples(whole, split)
        assert sharded.split(split).identity == whole.split(split).identity


@pytest.mark.parametrize("workers", [1, 2])
def test_places_count_the_lines_of_earlier_ranges(workers, log):
    rng, lines, bad = random.Random(workers), [], []
    for number, row in enumerate(instruction_rows(300)):
        lines += [""] * rng.choice([0, 0, 1, 3])
        lines.append(json.dumps(row | BALLAST) if number % 70 != 69 else "{broken")
        bad += [len(lines)] * (number % 70 == 69)
    Path("a.jsonl").write_text("\r\n".join(lines))
    for allowed in (0, 2):
        with pytest.raises(DataError, match=rf"a\.jsonl, line {bad[allowed]}: not valid JSON"):
            InstructionDataModule("a.jsonl", tiny_tokenizer(), max_bad_rows=allowed, prepare_workers=workers).setup()
    InstructionDataModule("a.jsonl", tiny_tokenizer(), max_bad_rows=4, prepare_workers=workers).setup()
    assert [line.split()[4] for line in log if "skipped" in line] == [f"{line}:" for line in bad]


@pytest.mark.parametrize("seed", range(3))
def test_a_folder_that_gains_and_loses_files_equals_a_fresh_build(seed):
    rng, rows = random.Random(seed), instruction_rows(200, seed)
    Path("set").mkdir()
    for step in range(8):
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(20) * 10  # now and then the same content under a second name
            write_jsonl(f"set/{rng.randrange(12):02}.jsonl", rows[start : start + rng.choice([1, 10])])
        if len(files := sorted(Path("set").iterdir())) > 2:
            rng.choice(files).unlink()
        grown, fresh = (InstructionDataModule("set", tiny_tokenizer(), cache_dir=at) for at in ("kept", f"new{step}"))
        assert examples(grown) == examples(fresh) and grown.split("train").identity == fresh.split("train").identity
        places = [
            [store.place(row) for row in range(store.row_count)]
            for [store] in (grown.stores("train"), fresh.stores("train"))
        ]
        assert places[0] == places[1]


def test_shards_that_disagree_on_their_columns_name_the_place():
    rows = [{"input_ids": [1, 2]} | ({"score": 1} if number >= 21 else {}) for number in range(42)]
    with pytest.raises(DataError, match=r"021\.jsonl, line 1: the examples from here on have the columns"):
        TextDataModule(write(rows, "folder"), tiny_tokenizer()).setup()


def test_open_shards_hold_no_file_descriptors():
    def open_many():
        limit = len(list(Path("/proc/self/fd").iterdir())) + 10
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        assert len([data.with_options().stores("train") for _ in range(20)]) == 20

    data = InstructionDataModule(write(instruction_rows(100), "folder"), tiny_tokenizer())
    data.prepare_data()
    assert finish(fork(open_many)) == 0


@pytest.mark.parametrize(
    "other",
    [[[2, 1], [3]], [[1], [2, 3]], [[1, 2], [4]], [[1, 2], [3, 0]], [[1, 2], [3], []], [[1, 2], [3.5]], [[3], [1, 2]]],
)
def test_the_hash_of_the_examples_sees_values_order_and_lengths_but_no_boundary(other):
    def hash_of(*pieces):
        return combine(checksums(Examples.from_dicts([{"x": values} for values in piece])) for piece in pieces)

    assert hash_of([[1, 2], [3]]) == hash_of([[1, 2]], [[3.0]]) != hash_of(other)

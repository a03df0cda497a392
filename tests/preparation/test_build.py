"""Each fault ends in a repair or a clear error, never in wrong batches."""

import os
import random
import resource
import shutil
import signal
from pathlib import Path

import pytest
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint

from litfeed import DataError, Encoder, InstructionDataModule
from litfeed.store.shard import Shard
from tests.helpers import (
    Stranger,
    examples,
    instruction_rows,
    shards,
    tallied,
    tally,
    tiny_tokenizer,
    trainer,
    write_jsonl,
)
from tests.ranks import finish, fork

ROWS = instruction_rows(60, most=6)
FILES = 12
BALLAST = "." * 110_000
"""An unread column, which makes each file of five rows large enough to be encoded and written on its own."""
CHECKED = 8
"""The rows that `tally` is given again before old shards are used: the two that each of four shards has room for."""


def write_file(number, rows):
    write_jsonl(f"set/{number:02}.jsonl", [row | {"ballast": BALLAST} for row in rows])


@pytest.fixture(autouse=True)
def _a_folder_of_a_shard_a_file():
    Path("set").mkdir()
    for n in range(FILES):
        write_file(n, ROWS[5 * n : 5 * n + 5])


def make_data(**options):
    return InstructionDataModule(
        "set", tiny_tokenizer(), **{"prepare_workers": 2, "ignore_columns": ["ballast"]} | options
    )


def expected():
    tok = tiny_tokenizer()
    pairs = [(tok.encode(row["prompt"]), [*tok.encode(row["completion"]), tok.eos_token_id]) for row in ROWS]
    return [{"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer} for prompt, answer in pairs]


def test_workers_give_the_examples_in_order():
    assert examples(make_data()) == expected()


def die_at_row_40(row):
    if row["prompt"].startswith("40:") and Path("fatal").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return tally(row)


def test_a_killed_build_keeps_its_finished_shards():
    Path("fatal").touch()
    assert finish(fork(make_data(transform=die_at_row_40, prepare_workers=1).prepare_data)) == -signal.SIGKILL
    Path("fatal").unlink()
    finished = sum(Shard.open(path).row_count for path in shards())
    assert examples(make_data(transform=die_at_row_40)) == expected()
    assert 30 <= finished <= 40 and len(tallied()) == 40 + len(ROWS) - finished + CHECKED


def test_a_row_that_failed_for_an_outside_cause_is_tried_again():
    def look_up(row):
        return row | {"completion": row["completion"] + Path("ending").read_text()}

    with pytest.raises(DataError, match="line 1: the transform raised FileNotFoundError"):
        make_data(transform=look_up).prepare_data()
    Path("ending").touch()
    assert examples(make_data(transform=look_up)) == expected()


def test_an_encoders_own_file_is_not_blamed_on_the_cache():
    class Reads(Encoder):
        def encode(self, records, events):
            return Path("table").read_text()

    with pytest.raises(FileNotFoundError, match="table"):
        make_data(encoder=Reads()).prepare_data()


def test_two_jobs_build_once():
    jobs = [fork(make_data(transform=tally).prepare_data) for _ in range(2)]
    assert [finish(job) for job in jobs] == [0, 0] and len(tallied()) == len(ROWS) + CHECKED


def test_only_a_damaged_shard_is_encoded_again():
    make_data(transform=tally).prepare_data()
    min(shards()).write_bytes(b"?")
    assert examples(make_data(transform=tally)) == expected()
    assert len(tallied()) == len(ROWS) + 5 + CHECKED


def test_rebuilding_leaves_no_old_shard():
    make_data().prepare_data()
    old = shards()
    assert examples(make_data(rebuild=True)) == expected() and shards().isdisjoint(old)


def test_a_full_disk_is_explained_and_the_build_goes_on_later():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def build_with_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, limits[1]))
        with pytest.raises(DataError, match=r"could not be written.*Free some space"):
            make_data().prepare_data()

    assert finish(fork(build_with_little_room)) == 0
    assert examples(make_data()) == expected()


def test_a_read_only_cache_serves_what_it_has_and_explains_the_rest(tmp_path):
    warm, cold = make_data(cache_dir="ro"), make_data(cache_dir="ro", separator="\n")
    warm.prepare_data()
    shutil.rmtree("ro/memo")
    wanted = expected()
    for path in (Path("ro"), *Path("ro").rglob("*")):
        path.chmod(0o555)

    def use():
        if os.geteuid() == 0:  # root may write anywhere, unless it is kept to being a file's owner
            import ctypes

            header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
            assert ctypes.CDLL(None).capset(header, no_capabilities) == 0
        assert examples(make_data(cache_dir="ro")) == wanted
        with pytest.raises(DataError, match="set cache_dir to a folder you can write to"):
            cold.prepare_data()

    assert finish(fork(use)) == 0


@pytest.mark.parametrize("damage", ["truncate", "alter", "remove"])
def test_damage_to_any_file_of_the_cache_is_repaired(damage, tmp_path):
    make_data().prepare_data()
    shutil.copytree("cache", "sound")
    for path in [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and path.stat().st_size]:
        shutil.rmtree("cache")
        shutil.copytree("sound", "cache")
        make_data().prepare_data()  # so that the files' hashes are remembered
        content, before = bytearray(path.read_bytes()), path.stat()
        content[len(content) // 2] ^= 1
        path.write_bytes(content if damage == "alter" else content[: len(content) // 2])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        if damage == "remove":
            path.unlink()
        assert examples(make_data()) == expected(), path


def test_a_source_that_changes_while_it_is_read_is_never_cached():
    def meddle(row):
        if Path("meddling").exists():
            write_file(11, ROWS[:5])
        return row

    Path("meddling").touch()
    with pytest.raises(DataError, match=r"11\.jsonl.*changed"):
        make_data(transform=meddle).prepare_data()
    Path("meddling").unlink()
    write_file(11, ROWS[55:])
    assert examples(make_data(transform=meddle)) == expected()


def test_a_dead_worker_is_an_error_and_the_next_run_finishes():
    Path("fatal").touch()
    with pytest.raises(DataError, match="worker process died"):
        make_data(transform=die_at_row_40).prepare_data()
    Path("fatal").unlink()
    assert examples(make_data(transform=die_at_row_40)) == expected()


def test_a_dead_loader_worker_is_an_error():
    with pytest.raises(RuntimeError, match="DataLoader worker"):
        list(make_data(num_workers=1, collator=lambda rows: os._exit(1)).loader())


def test_fifty_kills_at_random_moments_lose_and_repeat_nothing():
    class Diary(Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            with Path(f"{trainer.default_root_dir}.steps").open("a") as file:
                file.write(f"{trainer.global_step} {batch['row_id'].tolist()} {batch['input_ids'].sum()}\n")

    def run(name):
        saver = ModelCheckpoint(name, "{step:04}", every_n_train_steps=1, save_top_k=-1)
        flags = {"enable_checkpointing": True, "callbacks": [saver, Diary()], "default_root_dir": name}
        latest = max(Path(name).glob("*.ckpt"), default=None)
        data = make_data(batch_size=7, row_ids=True, cache_dir=f"{name}.cache")
        trainer(max_epochs=12, **flags).fit(module := Stranger(), data, ckpt_path=latest)
        return [parameter.tolist() for parameter in module.parameters()]

    def progress():
        steps = Path("killed.steps")
        return len(shards("killed.cache")), steps.exists() and steps.stat().st_size

    final, rng, kills = run("whole"), random.Random(0), 0
    while kills < 50:
        if kills % 10 == 0:
            shutil.rmtree("killed.cache", ignore_errors=True)  # so that preparing is hit as often as training
        before, job = progress(), fork(run, "killed")
        while job.is_alive() and progress() == before:
            job.join(0.001)
        job.join(rng.uniform(0, 0.02))  # the random moment
        job.kill()
        assert finish(job) == -signal.SIGKILL
        kills += 1
    assert run("killed") == final
    whole, killed = (Path(f"{name}.steps").read_text().splitlines() for name in ("whole", "killed"))
    assert list(dict.fromkeys(killed)) == whole

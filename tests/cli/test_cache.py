import json
import multiprocessing
import os
import pickle

import pytest

from litfeed import InstructionDataModule
from litfeed.cli import main
from litfeed.store import Cache
from tests.helpers import examples, instruction_rows, row_ids, shards, tiny_tokenizer, write_jsonl
from tests.ranks import TIMEOUT, finish, fork


@pytest.fixture
def folders():
    """The entries of a.jsonl and b.jsonl."""
    sources = [write_jsonl(f"{name}.jsonl", instruction_rows(count)) for name, count in (("a", 3), ("b", 5))]
    data = InstructionDataModule(sources, tiny_tokenizer())
    data.prepare_data()
    return [Cache().entries / each.entry.key for each in data.entries()]


@pytest.fixture
def cache(capsys):
    def run(*arguments, status=0):
        try:
            main(["cache", *arguments])
        except SystemExit as stopped:
            assert stopped.code == status
        else:
            assert status == 0
        return capsys.readouterr().out

    return run


def age(folder, days):
    for path in folder.iterdir():
        os.utime(path, (then := path.stat().st_mtime - days * 86_400, then))


def test_list_gives_source_size_and_last_use(folders, cache):
    age(folders[0], 40)
    recent, old = json.loads(cache("list", "--json"))
    assert (recent["source"], recent["rows"], old["source"]) == ("b.jsonl", 5, "a.jsonl")
    assert old["size"] == sum(path.stat().st_size for path in folders[0].iterdir())
    assert f"{old['id']}  a.jsonl" in cache()
    cache("verify")
    assert json.loads(cache("--json", "--older-than", "30")) == [old]
    InstructionDataModule("a.jsonl", tiny_tokenizer()).prepare_data()
    assert json.loads(cache("--json", "--older-than", "30")) == []


def test_a_config_or_a_folder_names_the_cache(folders, cache, tmp_path):
    (tmp_path / "cache").rename(tmp_path / "moved")
    (tmp_path / "run.yaml").write_text("data: {class_path: litfeed.ChatDataModule, init_args: {cache_dir: moved}}")
    assert "0 entries" in cache()
    assert "2 entries" in cache("--dir", "moved")
    assert "2 entries" in cache("--config", "run.yaml")


@pytest.mark.parametrize("name", ["*.shard", "manifest.json"])
def test_damage_is_found_and_removed(folders, cache, name):
    assert "none damaged" in cache("verify")
    [path] = folders[1].glob(name)
    path.write_bytes(path.read_bytes()[::-1])
    assert f"damaged: {path.name}" in cache("verify", status=1)
    cache("remove", "--damaged")
    assert [folder.exists() for folder in folders] == [True, False]


def test_remove_takes_only_what_is_named(folders, cache):
    cache("remove", status=2)
    with pytest.raises(SystemExit, match=r'is called "aa\.jsonl". Did you mean a\.jsonl'):
        main(["cache", "remove", "b.jsonl", "aa.jsonl"])
    cache("remove", "a.jsonl")
    assert [folder.exists() for folder in folders] == [False, True]
    cache("remove", json.loads(cache("--json"))[0]["id"])
    assert not folders[1].exists()


def test_remove_leaves_what_litfeed_did_not_write(folders, cache, tmp_path):
    entries = folders[0].parent
    theirs = [folders[0] / "notes.txt", entries / "mine" / "manifest.json", tmp_path / "elsewhere" / "manifest.json"]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    (entries / f"{'0' * 20}-{'0' * 20}").symlink_to(tmp_path / "elsewhere")
    assert "Removed 2 entries" in cache("remove", "--all")
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    assert list(folders[0].iterdir()) == theirs[:1]


def test_remove_leaves_a_build_that_is_running(folders, cache):
    key = folders[0].name
    draft = (folders[0] / "manifest.json").rename(folders[0] / "draft.json")
    with Cache().writing(key):
        assert "a.jsonl  kept: it is being built" in cache("remove", "--all", status=1)
    assert draft.exists()
    assert "unfinished" in cache("verify")
    cache("remove", "--all")
    assert not folders[0].exists()


@pytest.mark.parametrize("first_to_go", [0, 1])
def test_a_shared_shard_stays_until_its_last_entry_goes(cache, tmp_path, first_to_go):
    (tmp_path / "set").mkdir()
    rows, modules = instruction_rows(8), []
    for name, own in (("a", rows[:5]), ("b", rows[5:])):
        write_jsonl(f"set/{name}.jsonl", own)
        modules.append(InstructionDataModule("set", tiny_tokenizer()))
        modules[-1].prepare_data()
    expected = [examples(data) for data in modules]
    listed = sorted(json.loads(cache("--json")), key=lambda entry: entry["rows"])
    assert [entry["rows"] for entry in listed] == [5, 8]
    assert sum(entry["size"] for entry in listed) == sum(path.stat().st_size for path in Cache().entries.glob("*/*"))
    cache("remove", listed[first_to_go]["id"])
    [left] = json.loads(cache("--json"))
    assert "none damaged" in cache("verify") and len(shards()) == (2, 1)[first_to_go]
    assert len(Cache().open(left["name"])) == len(expected[1 - first_to_go])
    cache("remove", "--all")
    assert not list(Cache().entries.iterdir())


def test_remove_keeps_an_entry_that_a_job_has_open(folders, cache):
    is_open, may_end = multiprocessing.Event(), multiprocessing.Event()

    def job():
        loader = InstructionDataModule("a.jsonl", tiny_tokenizer(), row_ids=True).loader()
        is_open.set()
        may_end.wait(TIMEOUT)
        # This is how a spawned worker gets the data: it opens the shards again, by name.
        assert row_ids(pickle.loads(pickle.dumps(loader))) == row_ids(loader)

    process = fork(job)
    try:
        assert is_open.wait(TIMEOUT)
        said = cache("remove", "--all", status=1)
        assert "a.jsonl  kept: a running job has it in use" in said and "b.jsonl  removed" in said
        InstructionDataModule("a.jsonl", tiny_tokenizer(), rebuild=True).prepare_data()
        assert len(shards()) == 2
    finally:
        may_end.set()
    assert finish(process) == 0
    cache("remove", "--all")
    assert not shards()


def test_remove_keeps_what_the_workers_of_this_process_need(folders, cache):
    loader = InstructionDataModule("a.jsonl", tiny_tokenizer()).loader()
    sent = pickle.dumps(loader)
    assert "kept" in cache("remove", "a.jsonl", status=1)
    assert len(list(pickle.loads(sent))) == len(loader)

"""Nothing in the cache is more readable than its source, unless the cache is shared."""

import os
from pathlib import Path

import pytest

from litfeed import InstructionDataModule, Source
from tests.helpers import instruction_rows, shards, tiny_tokenizer, write_jsonl


@pytest.fixture(autouse=True)
def _a_public_source():
    before = os.umask(0o022)
    Path("data").mkdir()
    write_jsonl("data/a.jsonl", instruction_rows(3))
    yield
    os.umask(before)


def prepare(source="data/a.jsonl", **options):
    InstructionDataModule(source, tiny_tokenizer(), **options).prepare_data()


def rights(pattern="**/*"):
    """What the group and others may do with each file of the cache that holds anything."""
    return {
        path.stat().st_mode & 0o77 for path in Path("cache").glob(pattern) if path.is_file() and path.stat().st_size
    }


@pytest.mark.parametrize("umask", [0o022, 0o002])
@pytest.mark.parametrize(("path", "mode"), [("data/a.jsonl", 0o600), ("data", 0o700)])
@pytest.mark.parametrize("source", ["data", "link.jsonl", Source("data/a.jsonl", limit=2)], ids=str)
def test_a_private_source_has_a_private_entry(source, path, mode, umask):
    os.umask(umask)
    Path("link.jsonl").symlink_to("data/a.jsonl")
    Path(path).chmod(mode)
    prepare(source, transform=lambda row: row)
    assert rights() == {0}


def test_rows_from_memory_are_private():
    prepare(instruction_rows(3))
    assert rights() == {0}


def test_a_private_file_that_a_transform_reads_makes_the_entry_private():
    Path("names").touch(0o600)
    prepare(transform=lambda row: row | {"prompt": row["prompt"] + Path("names").read_text()})
    assert rights() == {0}


def test_an_entry_is_as_readable_as_its_source_and_closes_with_it():
    for mode in (0o644, 0o640, 0o600):
        Path("data/a.jsonl").chmod(mode)
        prepare(Source("data/a.jsonl", limit=2))
        assert rights("entries-v2/*/*") == {mode & 0o77} and rights("memo/*") == {0}


@pytest.mark.parametrize(("mode", "expected"), [(0o2775, 0o60), (0o770, 0o60), (0o777, 0o66), (0o1777, 0), (0o755, 0)])
def test_a_cache_is_shared_with_those_who_may_write_to_it(mode, expected):
    Path("cache").mkdir()
    Path("cache").chmod(mode)
    Path("data/a.jsonl").chmod(0o600)
    prepare()
    [shard] = shards()
    assert rights("entries-v2/*/*") == {expected} and shard.parent.stat().st_mode & 0o66 == expected
    for folder in ("entries-v2", "memo", "locks"):
        assert Path("cache", folder).stat().st_mode & expected == expected

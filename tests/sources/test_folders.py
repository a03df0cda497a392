import os
import subprocess
import sys
from pathlib import Path

import pytest

from litfeed.errors import DataError


@pytest.fixture
def found(write, parts, tmp_path):
    """Write the space-separated files, and return the names that each split gets in the same form."""

    def found(names, pattern="", **options):
        for name in names.split():
            write(name, name)
        folder = tmp_path / "data"
        return {
            split: " ".join(Path(part.name).relative_to(folder).as_posix() for part in files)
            for split, files in parts(folder / pattern, **options).items()
        }

    return found


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "alchemy-train.tsv scene-train.tsv", "validation": "alchemy-dev.tsv", "test": "alchemy-test.tsv"},
        {"train": "data/train-00000-of-00002.parquet data/train-00001-of-00002.parquet", "test": "myTest.csv.gz"},
        {"train": "train/a.txt train/test-results.txt", "validation": "val/b.txt"},
        {"train": "contest.txt device.txt old/latest.txt the-train-robbery.txt"},
        {"validation": "valid.txt"},
        {"test": "test.jsonl"},
    ],
)
def test_splits_are_told_by_name(found, splits):
    extras = " README.md LICENSE LICENSE.txt .hidden.jsonl .git/a.txt dataset_info.json"
    assert found(" ".join(splits.values()) + extras) == splits


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("emma.txt the-acid-test.txt", "emma.txt names no split"),
        ("train.jsonl labels.json", "labels.json names no split"),
        ("train_test.csv", "test and train at once"),
        ("a.jsonl a.jsonl.gz", "the same data twice"),
        ("a.jsonl notes.txt", "both plain text"),
    ],
)
def test_a_doubtful_folder_is_refused_until_told(found, names, message):
    with pytest.raises(DataError, match=f"{message}.*`data_files`"):
        found(names)
    assert found(names, data_files="*") == {"train": " ".join(sorted(names.split()))}


def test_files_of_no_known_format_are_reported(found, caplog):
    assert found("a.txt b.py") == {"train": "a.txt"}
    assert "b.py" in caplog.text
    assert found("", format="text") == {"train": "a.txt b.py"}


def test_patterns(found):
    assert found("x/test-1.txt test-2.txt a[1].txt", "**/test-*") == {"train": "test-2.txt x/test-1.txt"}
    assert found("", data_files={"train": ["a[1].txt"], "dev": "x/*"}) == {
        "train": "a[1].txt",
        "validation": "x/test-1.txt",
    }


def test_a_linked_folder_is_read_and_a_pattern_skips_hidden_files(found, write, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "b.txt").touch()
    (write(".hidden.txt", "").parent / "linked").symlink_to(tmp_path / "elsewhere")
    assert found("a.txt") == found("", "**/*.txt") == {"train": "a.txt linked/b.txt"}


def test_a_link_back_is_not_followed(found, write):
    folder = write("a.txt", "").parent
    (folder / "loop").symlink_to(folder)
    assert found("") == {"train": "a.txt"}


@pytest.mark.parametrize(("typed", "meant"), [("chat.jsonl", "chats.jsonl"), ("corpus/parts", "corpus/part")])
def test_a_mistyped_path_stays_off_the_hub(parts, write, monkeypatch, typed, meant):
    monkeypatch.chdir(write("chats.jsonl", "").parent)
    write("corpus/part/a.txt", "")
    with pytest.raises(DataError, match=f"does not exist. Did you mean {meant}"):
        parts(typed)


def test_digests_follow_content_and_settings_but_not_location(parts, write):
    def digest(path, **options):
        return parts(path, **options)["train"][0].digest

    path = write("a.txt", "one")
    first, status = digest(path), path.stat()
    assert digest(write("b.txt", "one")) == first
    assert len({first, digest(path, encoding="latin-1"), digest(path, format="csv"), digest(path, limit=1)}) == 4
    part = parts(path)["train"][0]
    write("a.txt", "two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert digest(path) != first
    with pytest.raises(DataError, match="changed while"):
        part.check_unchanged()


def test_only_a_new_file_is_opened_for_hashing(write, tmp_path):
    # An audit hook cannot be removed, so it gets a process of its own.
    script = """
import pathlib, sys
from litfeed.sources import Source

def print_opened_text_files(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".txt"):
        print(pathlib.Path(arguments[0]).name)

sys.addaudithook(print_opened_text_files)
Source(sys.argv[1]).parts(pathlib.Path(sys.argv[2]), refresh=True)
"""

    def opened():
        command = [sys.executable, "-c", script, tmp_path / "data", tmp_path / "memo"]
        return subprocess.check_output(command, text=True).split()

    write("a.txt", "a")
    assert opened() == ["a.txt"]
    write("b.txt", "b")
    assert opened() == ["b.txt"]


def test_a_memo_that_cannot_be_written_does_no_harm(read, write, tmp_path):
    (tmp_path / "memo").touch()
    assert read(write("a.txt", "a")).texts == ["a"]


@pytest.mark.parametrize("pattern", ["", "/*"])
def test_only_what_describes_the_data_is_left_out_and_that_is_logged(pattern, read, write, caplog):
    for name in ("license-plates.txt", "changelog-2023.md", "README.md", "LICENSE-MIT.txt"):
        folder = write(name, name).parent
    assert read(f"{folder}{pattern}").texts == ["changelog-2023.md", "license-plates.txt"]
    assert "2 of the files are not read" in caplog.text
    assert "LICENSE-MIT.txt'" in caplog.text and "README.md'" in caplog.text

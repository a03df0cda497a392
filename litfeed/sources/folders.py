"""Which files a path stands for, and the split of each. The same on a disk and in a bucket."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from litfeed.errors import DataError, excerpt
from litfeed.sources.file import public
from litfeed.sources.formats import FORMATS, reader_of, refuse_spreadsheet, split_name
from litfeed.sources.selection import standard_name

DataFiles = str | Sequence[str] | Mapping[str, str | Sequence[str]]

log = logging.getLogger(__name__)

_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/|__pycache__/|_SUCCESS$)")
# README.md and LICENSE-MIT.txt describe the data; license-plates.txt is data.
_ABOUT_THE_DATA = re.compile(
    r"(^|/)((?i:readme|licen[cs]e|copying|changelog|citation)\.(?i:md|txt|rst|cff)"
    r"|(README|LICEN[CS]E|COPYING)[-_.][\w.-]+\.(?i:md|txt|rst)"
    r"|(?i:readme|licen[cs]e|copying|notice|dataset_(info|infos|dict)\.json))$"
)
_MOST_LOGGED = 10
_CHOOSE = 'Say what to read with `data_files`: a pattern such as "**/*.jsonl", or one for each split.'


class Tree(Protocol):
    def is_file(self, path: str) -> bool: ...

    def walk(self, folder: str) -> list[str]:
        """The files below a folder, relative to it. Empty if it is no folder."""

    def glob(self, pattern: str) -> list[str]:
        """The files that match."""

    def read(self, path: str) -> bytes: ...

    def missing(self, path: str) -> DataError: ...


def find_files(tree: Tree, path: str, data_files: DataFiles | None, format: str | None) -> dict[str, list[str]]:
    """Split → files. Names are looked at only in a folder: what a pattern matches is taken as it is."""
    folder = path.rstrip("/")
    if data_files is not None:
        by_split = data_files if isinstance(data_files, Mapping) else {"train": data_files}
        return {
            split: _match_all(tree, folder, [patterns] if isinstance(patterns, str) else patterns)
            for split, patterns in by_split.items()
        }
    if tree.is_file(path):
        return {"train": [path]}
    if not (names := sorted(tree.walk(path))):
        return {"train": _match(tree, path)}
    if "dataset_dict.json" in names:
        splits = json.loads(tree.read(f"{folder}/dataset_dict.json"))["splits"]
        return {split: _saved_shards(tree, f"{folder}/{split}") for split in splits}
    by_split = _by_split(path, _data_names(tree, folder, names, format))
    return {split: [f"{folder}/{name}" for name in names] for split, names in by_split.items()}


def splits_named(name: str) -> set[str]:
    """The splits that the words of a file or folder name point to."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return {split for word in words if (split := standard_name(word.lower()))}


def _match_all(tree: Tree, folder: str, patterns: Sequence[str]) -> list[str]:
    whole = [pattern if pattern.startswith("/") else f"{folder}/{pattern}" for pattern in patterns]
    return list(dict.fromkeys(file for pattern in whole for file in _match(tree, pattern)))


def _match(tree: Tree, pattern: str) -> list[str]:
    if tree.is_file(pattern):
        return [pattern]
    matched = sorted(tree.glob(pattern))
    if files := [file for file in matched if not _ABOUT_THE_DATA.search(file)]:
        _log_left_out(pattern, set(matched) - set(files), "they describe the data")
        return files
    raise tree.missing(pattern)


def _saved_shards(tree: Tree, folder: str) -> list[str]:
    """The shards of a `save_to_disk` folder, which may also hold stale shards and the caches of `map`."""
    return [f"{folder}/{shard['filename']}" for shard in json.loads(tree.read(f"{folder}/state.json"))["_data_files"]]


def _data_names(tree: Tree, folder: str, names: list[str], format: str | None) -> list[str]:
    present = set(names)
    for name in names:
        saved = name.removesuffix("state.json")
        if saved != name and f"{saved}dataset_info.json" in present and not _HIDDEN.search(name):
            shards = _saved_shards(tree, f"{folder}/{saved}".rstrip("/"))
            present = {other for other in present if not other.startswith(saved)}
            present.update(shard.removeprefix(f"{folder}/") for shard in shards)
    names = sorted(name for name in present if not _HIDDEN.search(name) and not _ABOUT_THE_DATA.search(name))
    passed_over = {name for name in present.difference(names) if reader_of(name) or not _HIDDEN.search(name)}
    _log_left_out(folder, passed_over, "they are hidden, or describe the data")
    data = names if format else [name for name in names if reader_of(name)]
    if not data:
        for name in names:
            refuse_spreadsheet(f"{folder}/{name}")
        found = f"only files such as {excerpt(names[0])}" if names else "no data files"
        raise DataError(f"{folder} holds {found}. Set `format` to one of {', '.join(FORMATS)}.")
    _log_left_out(folder, set(names).difference(data), "they are in no known format")
    if not format:
        _check_one_dataset(folder, data)
    return data


def _log_left_out(place: str, names: set[str], cause: str) -> None:
    if names:
        shown = ", ".join(map(repr, sorted(names)[:_MOST_LOGGED])) + (", …" if len(names) > _MOST_LOGGED else "")
        log.warning("%s: %d of the files are not read, as %s: %s.", public(place), len(names), cause, shown)


def _check_one_dataset(folder: str, names: list[str]) -> None:
    stems: dict[str, str] = {}
    kinds: dict[bool, str] = {}
    for name in names:
        stem, suffix, _ = split_name(name)
        kinds.setdefault(FORMATS[suffix] is FORMATS["text"], name)
        if (twin := stems.setdefault(stem, name)) != name:
            raise DataError(f"{folder} holds {twin} and {name}, which may be the same data twice. {_CHOOSE}")
    if len(kinds) > 1:
        raise DataError(f"{folder} holds both plain text ({kinds[True]}) and rows ({kinds[False]}). {_CHOOSE}")


def _by_split(folder: str, names: list[str]) -> dict[str, list[str]]:
    by_split: dict[str, list[str]] = {}
    for name in names:
        *folders, stem = split_name(name)[0].split("/")
        # A folder outranks a word in a file's name (train/test-results.txt), but not the whole of it (dev/train.txt).
        splits = set().union(*map(splits_named, folders))
        if not splits or standard_name(stem.lower()):
            splits |= splits_named(stem)
        if len(splits) > 1:
            raise DataError(f"{folder}: {name} is named after {' and '.join(sorted(splits))} at once. {_CHOOSE}")
        by_split.setdefault(splits.pop() if splits else "", []).append(name)
    unnamed = by_split.pop("", [])
    if unnamed and set(by_split) <= {"train"} and not any(split_name(name)[0] == "train" for name in names):
        return {"train": names}
    if unnamed:
        split, named = next(iter(by_split.items()))
        raise DataError(f"{folder}: {named[0]} is named like {split} data, but {unnamed[0]} names no split. {_CHOOSE}")
    return by_split

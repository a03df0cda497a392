"""Finds the data files under a path and assigns each to a split. The rules are the same on disk and in a bucket."""

import json
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from litfeed.errors import DataError, excerpt
from litfeed.sources.formats import FORMATS, reader_for, refuse_spreadsheet, split_name
from litfeed.sources.selection import standard_name
from litfeed.sources.urls import redact_url

DataFiles = str | Sequence[str] | Mapping[str, str | Sequence[str]]

log = logging.getLogger(__name__)

_HIDDEN = re.compile(r"(^|/)(\.|__MACOSX/|__pycache__/|_SUCCESS$)")
# README.md and LICENSE-MIT.txt describe the data; license-plates.txt is data.
_DOCUMENTATION = re.compile(
    r"(^|/)((?i:readme|licen[cs]e|copying|changelog|citation)\.(?i:md|txt|rst|cff)"
    r"|(README|LICEN[CS]E|COPYING)[-_.][\w.-]+\.(?i:md|txt|rst)"
    r"|(?i:readme|licen[cs]e|copying|notice|dataset_(info|infos|dict)\.json))$"
)
_MAX_LOGGED_NAMES = 10
_USE_DATA_FILES = 'Say what to read with `data_files`: a pattern such as "**/*.jsonl", or one for each split.'


class Storage(Protocol):
    """What `find_files` needs of a local or remote file system."""

    def is_file(self, path: str) -> bool: ...

    def walk(self, folder: str) -> list[str]:
        """Return all files below a folder, relative to it. Return none if the path is not a folder."""

    def glob(self, pattern: str) -> list[str]:
        """Return the files that match a pattern."""

    def read(self, path: str) -> bytes: ...

    def not_found(self, path: str) -> DataError:
        """Return the error for a path or pattern that gave no file."""


def find_files(storage: Storage, path: str, data_files: DataFiles | None, format: str | None) -> dict[str, list[str]]:
    """Return the files of each split. Names decide the split only in a folder; a pattern's matches are all train."""
    folder = path.rstrip("/")
    if data_files is not None:
        return {split: _match_all(storage, folder, own) for split, own in patterns_by_split(data_files).items()}
    if storage.is_file(path):
        return {"train": [path]}
    if not (names := sorted(storage.walk(path))):
        return {"train": _match(storage, path)}
    if "dataset_dict.json" in names:
        splits = json.loads(storage.read(f"{folder}/dataset_dict.json"))["splits"]
        return {split: _saved_shards(storage, f"{folder}/{split}") for split in splits}
    by_split = _group_by_split(path, _keep_data_files(storage, folder, names, format))
    return {split: [f"{folder}/{name}" for name in names] for split, names in by_split.items()}


def patterns_by_split(data_files: DataFiles) -> dict[str, Sequence[str]]:
    by_split = data_files if isinstance(data_files, Mapping) else {"train": data_files}
    return {split: [patterns] if isinstance(patterns, str) else patterns for split, patterns in by_split.items()}


def splits_in_name(name: str) -> set[str]:
    """Return the splits that the words of a file or folder name refer to: "alchemy-dev" → {"validation"}."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return {split for word in words if (split := standard_name(word.lower()))}


def _match_all(storage: Storage, folder: str, patterns: Sequence[str]) -> list[str]:
    whole = [pattern if pattern.startswith("/") else f"{folder}/{pattern}" for pattern in patterns]
    return list(dict.fromkeys(file for pattern in whole for file in _match(storage, pattern)))


def _match(storage: Storage, pattern: str) -> list[str]:
    if storage.is_file(pattern):
        return [pattern]
    matched = sorted(storage.glob(pattern))
    if files := [file for file in matched if not _DOCUMENTATION.search(file)]:
        _log_left_out(pattern, set(matched) - set(files), "they describe the data")
        return files
    raise storage.not_found(pattern)


def _saved_shards(storage: Storage, folder: str) -> list[str]:
    """Return the shards that a `save_to_disk` folder lists. It may also hold stale shards and the caches of `map`."""
    state = json.loads(storage.read(f"{folder}/state.json"))
    return [f"{folder}/{shard['filename']}" for shard in state["_data_files"]]


def _without_stale_shards(storage: Storage, folder: str, names: list[str]) -> set[str]:
    """Return the names, but of each `save_to_disk` folder among them only its current shards."""
    present = set(names)
    for name in names:
        prefix = name.removesuffix("state.json")
        if prefix != name and f"{prefix}dataset_info.json" in present and not _HIDDEN.search(name):
            shards = _saved_shards(storage, f"{folder}/{prefix}".rstrip("/"))
            present = {other for other in present if not other.startswith(prefix)}
            present.update(shard.removeprefix(f"{folder}/") for shard in shards)
    return present


def _keep_data_files(storage: Storage, folder: str, names: list[str], format: str | None) -> list[str]:
    """Return the names in a folder that hold data, and log those that are left out."""
    present = _without_stale_shards(storage, folder, names)
    names = sorted(name for name in present if not _HIDDEN.search(name) and not _DOCUMENTATION.search(name))
    skipped = {name for name in present.difference(names) if reader_for(name) or not _HIDDEN.search(name)}
    _log_left_out(folder, skipped, "they are hidden, or describe the data")
    data = names if format else [name for name in names if reader_for(name)]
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
        shown = ", ".join(map(repr, sorted(names)[:_MAX_LOGGED_NAMES])) + (
            ", …" if len(names) > _MAX_LOGGED_NAMES else ""
        )
        log.warning("%s: %d of the files are not read, as %s: %s.", redact_url(place), len(names), cause, shown)


def _check_one_dataset(folder: str, names: list[str]) -> None:
    """Refuse a folder that has one name in two formats, or plain text beside other formats."""
    name_by_stem: dict[str, str] = {}
    for name in names:
        stem, _, _ = split_name(name)
        if stem in name_by_stem:
            raise DataError(
                f"{folder} holds {name_by_stem[stem]} and {name}, which may be the same data twice. {_USE_DATA_FILES}"
            )
        name_by_stem[stem] = name
    texts = [name for name in names if reader_for(name) is FORMATS["text"]]
    others = [name for name in names if reader_for(name) is not FORMATS["text"]]
    if texts and others:
        raise DataError(f"{folder} holds both plain text ({texts[0]}) and rows ({others[0]}). {_USE_DATA_FILES}")


def _group_by_split(folder: str, names: list[str]) -> dict[str, list[str]]:
    by_split: dict[str, list[str]] = {}
    for name in names:
        *folders, stem = split_name(name)[0].split("/")
        # A folder's name wins over a word in the file's name, as in train/test-results.txt. But if the file's whole
        # name is another split, as in dev/train.txt, the two conflict.
        splits = set().union(*map(splits_in_name, folders))
        if not splits or standard_name(stem.lower()):
            splits |= splits_in_name(stem)
        if len(splits) > 1:
            raise DataError(
                f"{folder}: {name} is named after {' and '.join(sorted(splits))} at once. {_USE_DATA_FILES}"
            )
        by_split.setdefault(splits.pop() if splits else "", []).append(name)
    unnamed = by_split.pop("", [])
    # the-train-robbery.txt beside emma.txt is all training data, but labels.json beside train.jsonl may not be.
    has_file_called_train = any(split_name(name)[0] == "train" for name in names)
    if unnamed and set(by_split) <= {"train"} and not has_file_called_train:
        return {"train": names}
    if unnamed:
        split, named = next(iter(by_split.items()))
        raise DataError(
            f"{folder}: {named[0]} is named like {split} data, but {unnamed[0]} names no split. {_USE_DATA_FILES}"
        )
    return by_split

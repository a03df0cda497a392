"""Refusing, before any work is done, an output file that could not be written or that would spoil an input."""

import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from litfeed.errors import DataError

if TYPE_CHECKING:
    from litfeed.sources import Source

_FOLDERS_OF_INPUTS = ("ckpt_path", "model", "tokenizer")
_MODEL_SUFFIXES = (".bin", ".distcp", ".jinja", ".json", ".model", ".pt", ".safetensors", ".txt")


def check_writable(option: str, output: Path) -> None:
    folder = Path(os.path.realpath(output)).parent
    if os.path.isdir(output):  # noqa: PTH112 - unlike `Path`, it raises nothing for a folder that cannot be entered
        raise DataError(f"{option} {output} is a folder. Name a file.")
    if os.path.exists(output):  # noqa: PTH110
        if not os.access(output, os.W_OK):
            raise DataError(f"{option} {output} cannot be written. Change its permissions, or name another file.")
    elif not os.path.isdir(folder):  # noqa: PTH112
        raise DataError(f"{option} {output} needs the folder {folder}, which does not exist. Make it first.")
    elif not os.access(folder, os.W_OK | os.X_OK):
        raise DataError(f"{option} {output} is in a folder that cannot be written. Name a file elsewhere.")


def check_not_an_input(option: str, output: Path, config: Any, sources: Iterable["Source"]) -> None:
    """Refuse a file that any setting names, and a place where a source would find it. Links are followed."""
    for source in sources:
        for location in _locations(source):
            if _is_part_of(output, location):
                raise DataError(
                    f"{option} {output} is among the files of the source {location}. Name a file elsewhere."
                )
    for key, value in _settings(config):
        path = os.path.expanduser(value)  # noqa: PTH111
        holds_it = key in _FOLDERS_OF_INPUTS and output.suffix in _MODEL_SUFFIXES and _same(output.parent, path)
        if key != "output" and output.is_file() and (holds_it or _same(output, path)):
            raise DataError(f"{option} {output} would overwrite an input ({key}: {value}). Name another file.")


def _locations(source: "Source") -> Iterator[str]:
    """Yield the files, folders and patterns that a source names."""
    for given in (source.path, source.aligned_with):
        if isinstance(given, str | os.PathLike):
            location = os.path.expanduser(given).removeprefix("file://")  # noqa: PTH111
            yield location
            for _, pattern in _settings(source.data_files):
                yield str(Path(location, pattern))


def _is_part_of(output: Path, location: str) -> bool:
    from litfeed.sources.local import LocalStorage

    storage, resolved = LocalStorage(), output.resolve()
    if any(_same(each, location) for each in (output, *resolved.parents, output.parent)):
        return True
    if glob.has_magic(location) and _matches(resolved.parts, Path(location).resolve().parts):
        return True
    # The source may reach the file through a link.
    files = [Path(location, name) for name in storage.walk(location)] or storage.glob(location)
    return output.exists() and any(_same(output, file) for file in files)


def _matches(names: tuple[str, ...], patterns: tuple[str, ...]) -> bool:
    """Whether a glob would find this path, which need not exist yet."""
    if not names or not patterns:
        return not names and not patterns
    if patterns[0] == "**":
        return any(_matches(names[skipped:], patterns[1:]) for skipped in range(len(names) + 1))
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each text or path in a config, with the innermost key above it."""
    if isinstance(value, str | os.PathLike):
        yield key, os.fspath(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _settings(item, key)
    elif hasattr(value, "items"):  # a dict, or a parser's namespace, whose keys are dotted
        for name, item in value.items():
            yield from _settings(item, str(name).rpartition(".")[2].replace("__path__", "config"))


def _same(first: Path, second: str | Path) -> bool:
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return False

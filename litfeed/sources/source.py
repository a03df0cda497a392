"""What a user names as data, and the way from that name to parts."""

import copy
import glob
import inspect
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from litfeed.errors import DataError, check_choice, check_count, excerpt
from litfeed.sources.aligned import align
from litfeed.sources.file import public, reading_errors
from litfeed.sources.folders import splits_named
from litfeed.sources.formats import FORMATS, reader_of, split_name, tells_format
from litfeed.sources.hub import HubDataset
from litfeed.sources.inline import InlineRows
from litfeed.sources.local import local_parts
from litfeed.sources.part import Part
from litfeed.sources.selection import parse_split, select

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.(gz|zst|zip|bz2|xz|tar|tgz|xlsx?|ya?ml|xml|dat|pkl)$", re.IGNORECASE)


class Source:
    """Where rows come from, and which of them are wanted.

    Args:
        path: A file, folder, glob, URL or Hub id, a `datasets` object, or a list of rows.
        name: The config of a Hub dataset.
        data_files: Files or patterns within a folder or Hub dataset: one, a list, or those of each split.
        split: The split to read, or slices of splits: "test", "train[:1000]", "train[10%:20%]+validation".
        revision: The branch, tag or commit of a Hub dataset.
        format: How to read files whose names do not tell.
        encoding: The encoding of text files, if not UTF-8.
        columns: The task's field → the data's column: a name, a dotted path, a position, or a list of them.
        ignore_columns: Columns or message keys that are left unread on purpose, beside the DataModule's.
        transform: Row → row, rows or None, before encoding; a callable or its import path.
        limit: Read no more than this many rows of each split.
        weight: This source's share of a mixture.
        aligned_with: The text file whose lines are the targets of the lines of `path`.
    """

    def __init__(
        self,
        path: Any,
        *,
        name: str | None = None,
        data_files: str | list[str] | dict[str, str | list[str]] | None = None,
        split: str | None = None,
        revision: str | int | None = None,
        format: str | None = None,
        encoding: str | None = None,
        columns: dict[str, int | str | list[int | str]] | None = None,
        ignore_columns: list[int | str] | None = None,
        transform: str | Callable[..., Any] | None = None,
        limit: int | None = None,
        weight: float | None = None,
        aligned_with: str | os.PathLike[str] | None = None,
    ) -> None:
        if not (isinstance(path, str | os.PathLike | list | tuple) or is_dataset(path)) or path == "":
            raise DataError(
                f"path is {excerpt(path)}; expected a path, URL, Hub id, `datasets` object or list of rows."
            )
        if split is not None:
            parse_split(split)
        if format is not None:
            check_choice("format", format, *FORMATS)
        if encoding is not None:
            _check_encoding(encoding)
        if columns is not None and not isinstance(columns, Mapping):
            raise DataError(f'columns is {excerpt(columns)}; expected a mapping such as {{"text": "body"}}.')
        check_ignored(ignore_columns)
        check_count("limit", limit)
        if weight is not None and not (isinstance(weight, int | float) and 0 < weight < math.inf):
            raise DataError(f"weight is {excerpt(weight)}; expected a number above 0.")
        self.path, self.name, self.data_files, self.split = path, name, _as_patterns(data_files), split
        self.revision = None if revision is None else str(revision)
        self.format, self.encoding, self.limit = format, encoding, limit
        self.columns, self.transform, self.weight = columns, transform, weight
        self.ignore_columns, self.aligned_with = ignore_columns, aligned_with

    def __repr__(self) -> str:
        held = type(self.path).__name__ if is_dataset(self.path) else "rows"
        path = repr(public(self._location)) if self._location else f"<{held}>"
        options = [f"{key}={value!r}" for key in OPTIONS[1:] if (value := getattr(self, key)) is not None]
        return f"Source({', '.join([path, *options])})"

    @property
    def label(self) -> str:
        """A short name for logs and metrics."""
        if is_dataset(self.path):
            return "dataset"
        if not (location := self._location):
            return "inline"
        if self._on_hub:
            return location
        steps = [step for step in public(location).split("/") if step.strip(".") and not glob.has_magic(step)]
        return split_name(steps[-1])[0] if steps else location

    def with_default_format(self, format: str) -> "Source":
        """This source, or a copy that reads it in `format` if it is a file whose name tells no format."""
        if self.format or not Path(self._location).expanduser().is_file() or tells_format(self._location):
            return self
        source = copy.copy(self)
        source.format = format
        return source

    def parts(self, memo: Path, *, refresh: bool) -> dict[str, list[Part]]:
        """The parts of "train", "validation" and "test", as far as the source has them.

        File hashes and answers from the network are kept in `memo`. Without `refresh`, a kept answer is not checked.
        """
        with reading_errors(self.label):
            splits = self._own_splits(memo, refresh)
        if self.split is not None and list(splits) == ["train"] and not self._on_hub:
            # test.jsonl answers to "test" as well, as does the test split of a dataset that was loaded before.
            own_name = self.label if self._location else str(getattr(self.path, "split", ""))
            splits |= dict.fromkeys(splits_named(own_name), splits["train"])
        return select(self.label, splits, self.split, self.limit)

    def _own_splits(self, memo: Path, refresh: bool) -> dict[str, list[Part]]:
        if self.aligned_with is not None:
            self._refuse("a source that has no `aligned_with`", "name", "revision", "data_files")
            sides = (Source(path, format="text", encoding=self.encoding) for path in (self.path, self.aligned_with))
            return align(*(side._own_splits(memo, refresh) for side in sides))
        location = self._location
        if self._on_hub:
            hub = HubDataset(location, self.name, self.data_files, self.revision)
            partly = self.limit is not None or "[" in (self.split or "")
            return hub.parts(self.format, self.encoding, memo, refresh=refresh, stream=partly)
        self._refuse("a Hub dataset", "name", "revision")
        if "://" in location:
            from litfeed.sources.remote import remote_parts

            return remote_parts(location, self.data_files, self.format, self.encoding, memo, refresh=refresh)
        if location:
            return local_parts(str(Path(location).expanduser()), self.data_files, self.format, self.encoding, memo)
        self._refuse("files", "data_files", "format", "encoding")
        if is_dataset(self.path):
            from litfeed.sources.objects import object_parts

            return object_parts(self.label, self.path, memo, refresh=refresh)
        return {"train": [InlineRows(self.label, self.path)]}

    def _refuse(self, kind: str, *options: str) -> None:
        for option in options:
            if getattr(self, option) is not None:
                raise DataError(f"`{option}` applies only to {kind}, not to {self!r}. Leave it out.")

    @property
    def _location(self) -> str:
        return os.fspath(self.path) if isinstance(self.path, str | os.PathLike) else ""

    @property
    def _on_hub(self) -> bool:
        """Whatever looks like a file, or starts in a folder that is here, is a local path, even a mistyped one."""
        if not isinstance(self.path, str) or not _HUB_ID.fullmatch(self.path) or os.path.lexists(self.path):
            return False
        if reader_of(self.path) or _FILE_SUFFIX.search(self.path):
            return False
        return bool(self.name or self.revision) or not os.path.lexists(self.path.partition("/")[0])


OPTIONS = list(inspect.signature(Source).parameters)


def is_dataset(value: object) -> bool:
    module = sys.modules.get("datasets")  # whoever holds such an object has imported it
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(value, tuple(getattr(module, kind) for kind in kinds if hasattr(module, kind)))


def check_ignored(names: Any) -> None:
    if names is not None and not (isinstance(names, list | tuple) and all(isinstance(n, str | int) for n in names)):
        raise DataError(f'ignore_columns is {excerpt(names)}; expected a list of names, such as ["context"].')


def _as_patterns(value: Any) -> Any:
    if value is None or isinstance(value, str | os.PathLike):
        return value and os.fspath(value)
    if isinstance(value, Mapping) and value and all(value.values()):
        return {str(split): _as_patterns(patterns) for split, patterns in value.items()}
    if isinstance(value, list | tuple) and value and all(isinstance(item, str | os.PathLike) for item in value):
        return list(map(os.fspath, value))
    raise DataError(f"data_files is {excerpt(value)}; expected a pattern, a list of them, or those of each split.")


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise DataError(f'encoding is {excerpt(encoding)}; expected a name such as "latin-1" or "utf-16".') from None

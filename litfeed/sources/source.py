"""`Source`, by which a user names data. It resolves to the parts of each split."""

import copy
import glob
import inspect
import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

from litfeed.errors import DataError, check_choice, check_count, excerpt
from litfeed.sources.aligned import align_files
from litfeed.sources.errors import excerpt_without_secrets, reading_errors
from litfeed.sources.folders import patterns_by_split, splits_in_name
from litfeed.sources.formats import FORMATS, has_known_suffix, reader_for, split_name
from litfeed.sources.hub import HubDataset
from litfeed.sources.inline import InlineRows
from litfeed.sources.local import local_parts
from litfeed.sources.part import Part
from litfeed.sources.read_only import read_only, refuse_change
from litfeed.sources.selection import parse_split, rows_needed, select_splits
from litfeed.sources.urls import is_url, is_web, redact_url

RowsOrLocation: TypeAlias = Any
"""A `str` or `os.PathLike`, a list of rows, or a `datasets` object. It is `Any` for the reasons at `SourceLike`."""

_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?", re.ASCII)
_FILE_SUFFIX = re.compile(r"\.(gz|zst|zip|bz2|xz|tar|tgz|xlsx?|ya?ml|xml|dat|pkl)$", re.IGNORECASE)


class Source:
    """A dataset to read, with the settings that select and adapt its rows.

    Pass it as a DataModule's `source`, alone or in a list, when a bare path is not enough. Nothing is read until the
    DataModule prepares its data. A source cannot be changed; `with_options` returns a copy with other settings.

    Args:
        path: A file, folder, glob, URL or Hub id, a `datasets` object, or a list of rows.
        name: The config of a Hub dataset.
        data_files: Files or patterns within a folder or Hub dataset: one, a list, or a dict with those of each split.
        split: The split to read, or slices of splits: "test", "train[:1000]", "train[10%:20%]+validation".
        revision: The branch, tag or commit of a Hub dataset.
        format: The file format, such as "jsonl" or "csv". By default each file's suffix decides.
        encoding: The encoding of text files. By default UTF-8.
        columns: Maps each of the task's fields to the column that holds it: a name, a dotted path, a position, or a
            list of them.
        ignore_columns: Columns or message keys to leave unread, in addition to those that the DataModule lists.
        transform: A function, or its import path, that is applied to each row before encoding. It returns a row,
            several rows, or None to drop the row.
        limit: The most rows to read from each split.
        weight: This source's share of a mixture.
        aligned_with: A text file whose lines are the targets for the lines of `path`.

    Example:
        >>> Source("allenai/c4", name="en", split="train", limit=10_000)
        Source('allenai/c4', name='en', split='train', limit=10000)
    """

    def __init__(
        self,
        path: RowsOrLocation,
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
                f"path is {excerpt_without_secrets(path)}; "
                "expected a path, URL, Hub id, `datasets` object or list of rows."
            )
        if split is not None:
            parse_split(split)
        if format is not None:
            check_choice("format", format, *FORMATS)
        if encoding is not None:
            _check_encoding(encoding)
        if columns is not None and not isinstance(columns, Mapping):
            raise DataError(f'columns is {excerpt(columns)}; expected a mapping such as {{"text": "body"}}.')
        check_ignore_columns(ignore_columns)
        check_count("limit", limit)
        if weight is not None and not (isinstance(weight, int | float) and 0 < weight < math.inf):
            raise DataError(f"weight is {excerpt(weight)}; expected a number above 0.")
        self.path = path
        self.name = name
        self.data_files = read_only(_as_patterns(data_files))
        self.split = split
        self.revision = None if revision is None else str(revision)  # YAML reads an all-digit revision as a number
        self.format = format
        self.encoding = encoding
        self.columns = read_only(columns)
        self.ignore_columns = read_only(ignore_columns)
        self.transform = transform
        self.limit = limit
        self.weight = weight
        self.aligned_with = aligned_with
        self._downloaded: set[str] = set()
        if self.data_files is not None:
            _refuse_urls(self.data_files, self._location)

    def __setattr__(self, name: str, value: Any) -> None:
        is_unknown = type(self) is Source and name not in OPTIONS and not name.startswith("_")
        if is_unknown or (name in OPTIONS and name in vars(self)):
            refuse_change()
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        refuse_change()

    def __repr__(self) -> str:
        if self._location:
            path = repr(redact_url(self._location))
        else:
            path = f"<{type(self.path).__name__}>" if is_dataset(self.path) else "<rows>"
        settings = {key: getattr(self, key) for key in OPTIONS[1:]}
        if isinstance(self.aligned_with, str):
            settings["aligned_with"] = redact_url(self.aligned_with)
        options = [f"{key}={value!r}" for key, value in settings.items() if value is not None]
        return f"Source({', '.join([path, *options])})"

    def with_options(self, **changes: Any) -> Self:
        """Return a copy with other settings, such as `weight=2`."""
        for name in changes:
            check_choice("the setting to change", name, *OPTIONS)
        other = copy.copy(self)
        checked = Source(**{name: getattr(self, name) for name in OPTIONS} | changes)
        vars(other).update(vars(checked))
        return other

    @property
    def label(self) -> str:
        """A short name for logs and metrics."""
        if is_dataset(self.path):
            return "dataset"
        location = self._location
        if not location:
            return "inline"
        if self._on_hub:
            return location
        names = [name for name in redact_url(location).split("/") if name.strip(".") and not glob.has_magic(name)]
        return split_name(names[-1])[0] if names else location

    def with_default_format(self, format: str) -> "Source":
        """Return a copy with `format` set if this is a local file of unknown format, and otherwise this source."""
        location = self._location
        if self.format or is_url(location) or not Path(location).expanduser().is_file() or has_known_suffix(location):
            return self
        return self.with_options(format=format)

    def parts(self, memo: Path, *, refresh: bool) -> dict[str, list[Part]]:
        """Return the parts of "train", "validation" and "test", for those of the three that the source has.

        Args:
            memo: The folder that keeps file hashes and answers from the network between runs.
            refresh: Ask the network again even if `memo` has an answer.
        """
        with reading_errors(self.label):
            splits = self.own_splits(memo, refresh)
        if self.split is not None and list(splits) == ["train"] and not self._on_hub:
            # Let split="test" select a file called test.jsonl, or a `Dataset` that was loaded as a test split.
            own_name = self.label if self._location else str(getattr(self.path, "split", ""))
            splits |= dict.fromkeys(splits_in_name(own_name), splits["train"])
        return select_splits(self.label, splits, self.split, self.limit)

    def own_splits(self, memo: Path, refresh: bool) -> dict[str, list[Part]]:
        """Return every split under the source's own name for it, before `split` and `limit` are applied."""
        if self.aligned_with is not None:
            self._refuse_options("a source that has no `aligned_with`", "name", "revision", "data_files")
            sides = [Source(path, format="text", encoding=self.encoding) for path in (self.path, self.aligned_with)]
            for side in sides:
                side._downloaded = self._downloaded
            return align_files(*(side.own_splits(memo, refresh) for side in sides))
        location = self._location
        if self._on_hub:
            hub = HubDataset(location, self.name, self.data_files, self.revision)
            reads_only_some_rows = self.limit is not None or "[" in (self.split or "")
            return hub.parts(self.format, self.encoding, memo, refresh=refresh, stream=reads_only_some_rows)
        self._refuse_options("a Hub dataset", "name", "revision")
        if is_url(location):
            from litfeed.sources.remote import RemoteDataset

            head = rows_needed(self.split, self.limit)
            remote = RemoteDataset(location, self.data_files, self.format, self.encoding, head, memo, self._downloaded)
            return remote.parts(refresh=refresh)
        if "://" in location or is_web(location.replace(":/", "://", 1)):  # `pathlib` merges the two slashes
            raise DataError("A source's path looks like a URL but is not one. Give the URL alone, as a string.")
        if location:
            return local_parts(str(Path(location).expanduser()), self.data_files, self.format, self.encoding, memo)
        self._refuse_options("files", "data_files", "format", "encoding")
        if is_dataset(self.path):
            from litfeed.sources.objects import object_parts

            return object_parts(self.label, self.path, memo, refresh=refresh)
        return {"train": [InlineRows(self.label, self.path)]}

    def _refuse_options(self, kind: str, *options: str) -> None:
        """Raise if any of the options is set, since they only apply to another `kind` of source."""
        for option in options:
            if getattr(self, option) is not None:
                raise DataError(f"`{option}` applies only to {kind}, not to {self!r}. Leave it out.")

    @property
    def _location(self) -> str:
        """The path, URL or Hub id, or "" for data in memory."""
        return os.fspath(self.path) if isinstance(self.path, str | os.PathLike) else ""

    @property
    def _on_hub(self) -> bool:
        """Whether `path` is a Hub id. One with a file suffix, or that starts in a local folder, is a mistyped path."""
        if not isinstance(self.path, str) or not _HUB_ID.fullmatch(self.path) or os.path.lexists(self.path):
            return False
        if reader_for(self.path) or _FILE_SUFFIX.search(self.path):
            return False
        return bool(self.name or self.revision) or not os.path.lexists(self.path.partition("/")[0])


OPTIONS = list(inspect.signature(Source).parameters)
"""The names of `Source`'s arguments, with `path` first."""


def is_dataset(value: object) -> bool:
    """Whether a value is a `datasets` object."""
    module = sys.modules.get("datasets")  # importing it is slow, and whoever has such an object has imported it
    kinds = ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict")
    return isinstance(value, tuple(getattr(module, kind) for kind in kinds if hasattr(module, kind)))


def check_ignore_columns(names: object) -> None:
    """Raise unless the value of `ignore_columns` is None or a list of names and positions."""
    if names is not None and not (isinstance(names, list | tuple) and all(isinstance(n, str | int) for n in names)):
        raise DataError(f'ignore_columns is {excerpt(names)}; expected a list of names, such as ["context"].')


def _as_patterns(value: Any) -> Any:
    """Check the value of `data_files`, and return it with its paths as strings."""
    if value is None or isinstance(value, str | os.PathLike):
        return value and os.fspath(value)
    if isinstance(value, Mapping) and value and all(value.values()):
        return {str(split): _as_patterns(patterns) for split, patterns in value.items()}
    if isinstance(value, list | tuple) and value and all(isinstance(item, str | os.PathLike) for item in value):
        return list(map(os.fspath, value))
    raise DataError(
        f"data_files is {excerpt_without_secrets(value)}; expected a pattern, a list of them, or those of each split."
    )


def _refuse_urls(data_files: Any, location: str) -> None:
    """A listing is stored under its `data_files`, so they may hold no secret."""
    for patterns in patterns_by_split(data_files).values():
        if any(is_url(each) or (is_web(location) and "?" in each) for each in patterns):
            raise DataError(
                "data_files holds a URL or a query; expected names within `path`. Put a query that all files share "
                "into `path`, or give each URL as a source of its own."
            )


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError, ValueError):
        raise DataError(f'encoding is {excerpt(encoding)}; expected a name such as "latin-1" or "utf-16".') from None

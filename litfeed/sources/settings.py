"""Converts the value of a DataModule's `source`, from Python or YAML, to `Source` objects."""

import difflib
from collections.abc import Mapping
from typing import Any, TypeAlias

from litfeed.errors import DataError, excerpt
from litfeed.sources.source import OPTIONS, Source, is_dataset

SourceLike: TypeAlias = Any
"""What a DataModule's `source` may be:

- a file, folder, glob, URL or Hub id, as a `str` or `os.PathLike`;
- a `Source`, or a dict of its arguments;
- a `datasets` object;
- a list of any of these, which is a mixture;
- a list of rows, each a dict.

It is an alias of `Any` because `LightningCLI` converts values to fit a union: it would turn the text "007" in a row
into the number 7. Naming the `datasets` classes would also import that slow library.
"""


def as_sources(value: SourceLike) -> list[Source]:
    """Return the sources that a value names. A list of rows is one source, while a list of strings names several."""
    if value is None:
        return []
    if not isinstance(value, list | tuple):
        return [_as_source(value)]
    if value and all(map(_is_row, value)):
        return [Source(value)]
    return [_as_source(item) for item in value]


def _is_row(item: Any) -> bool:
    """Tell a row from a dict of settings. The latter has `path`, and only keys that are spelt like settings."""
    if not _is_mapping(item):
        return False
    is_settings = "path" in item and all(map(_closest_option, item))
    return not is_settings


def _as_source(value: Any) -> Source:
    if isinstance(value, Source):
        return value
    if not _is_mapping(value):
        return Source(value)
    for key in value:
        if key not in OPTIONS:
            match = _closest_option(key)
            advice = f'Did you mean "{match}"?' if match else f"Its settings are {', '.join(OPTIONS)}."
            raise DataError(f"A source has no setting {excerpt(key)}. {advice}")
    if "path" not in value:
        raise DataError(f"The source {excerpt(value)} has no `path`. Add the file, folder, URL or Hub id.")
    return Source(**value)


def _is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and not is_dataset(value)  # a DatasetDict is a dict


def _closest_option(key: object) -> str | None:
    return next(iter(difflib.get_close_matches(str(key), OPTIONS, cutoff=0.75)), None)

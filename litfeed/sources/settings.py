"""From whatever a DataModule's `source` was set to, in Python or YAML, to `Source` objects."""

import difflib
from collections.abc import Mapping
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.sources.source import OPTIONS, Source, is_dataset


def as_sources(value: Any) -> list[Source]:
    """No source, one, or the several of a mixture. A list of rows is one source; a list of strings names files."""
    if value is None:
        return []
    if not isinstance(value, list | tuple):
        return [_as_source(value)]
    if value and all(map(_is_row, value)):
        return [Source(value)]
    return [_as_source(item) for item in value]


def _is_row(item: Any) -> bool:
    """A row may have a `path` column too, but then also others that are no settings, not even misspelt ones."""
    return _is_mapping(item) and not ("path" in item and all(map(_closest_option, item)))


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

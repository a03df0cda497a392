"""Converts the value of a DataModule's `source`, from Python or YAML, to `Source` objects."""

import argparse
import copy
import difflib
import operator
from collections.abc import Container, Mapping
from typing import Any, TypeAlias

from litfeed.errors import DataError, excerpt
from litfeed.sources.errors import excerpt_without_secrets
from litfeed.sources.source import OPTIONS, Source, is_dataset
from litfeed.sources.urls import is_url, mask_url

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


def mask_secrets(settings: Any, only: Container[str] | None = None) -> Any:
    """Return settings with the secrets of their URLs masked, or only those of some URLs. Nothing is changed in place.

    It looks into sources, lists, dicts and namespaces, but not into rows. What holds no secret is returned as it is.
    """
    if isinstance(settings, str):
        return mask_url(settings) if only is None or settings in only else settings
    if isinstance(settings, Source):
        locations = {"path": settings.path, "aligned_with": settings.aligned_with}
        urls = {name: value for name, value in locations.items() if isinstance(value, str)}
        masked = mask_secrets(urls, only)
        return settings if masked is urls else settings.with_options(**masked)
    if type(settings) in (list, tuple):
        if all(_is_row(item) and "class_path" not in item for item in settings):
            return settings
        items = [mask_secrets(item, only) for item in settings]
        return settings if all(map(operator.is_, items, settings)) else type(settings)(items)
    if isinstance(settings, dict | argparse.Namespace) and not is_dataset(settings):
        other = settings
        for key, value in (settings if isinstance(settings, dict) else vars(settings)).items():
            if (masked := mask_secrets(value, only)) is not value:
                other = copy.copy(settings) if other is settings else other
                (other if isinstance(other, dict) else vars(other))[key] = masked
        return other
    return settings


def _is_row(item: Any) -> bool:
    """Tell a row from a dict of settings. The latter has `path`, and only keys that are spelt like settings."""
    if not _is_mapping(item):
        return False
    is_settings = "path" in item and all(map(_closest_option, item))
    return not is_settings


def _as_source(value: Any) -> Source:
    if isinstance(value, Source):
        # A source remembers what it has downloaded, and another DataModule has to look for itself.
        return value.with_options() if isinstance(value.path, str) and is_url(value.path) else value
    if not _is_mapping(value):
        return Source(value)
    for key in value:
        if key not in OPTIONS:
            match = _closest_option(key)
            advice = f'Did you mean "{match}"?' if match else f"Its settings are {', '.join(OPTIONS)}."
            raise DataError(f"A source has no setting {excerpt(key)}. {advice}")
    if "path" not in value:
        shown = excerpt_without_secrets(value)
        raise DataError(f"The source {shown} has no `path`. Add the file, folder, URL or Hub id.")
    return Source(**value)


def _is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) and not is_dataset(value)  # a DatasetDict is a dict


def _closest_option(key: object) -> str | None:
    return next(iter(difflib.get_close_matches(str(key), OPTIONS, cutoff=0.75)), None)

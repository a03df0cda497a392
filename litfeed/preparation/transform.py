"""Loading and calling a user's transform."""

import functools
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.sources import Row

Transform = Callable[..., Any]
"""Takes a row, and returns a row, several rows or None."""


def resolve(option: str, value: Any) -> Any:
    """Return the object that `value` is, or names by its import path. A class is instantiated."""
    if isinstance(value, str):
        try:
            value = pkgutil.resolve_name(value)
        except (ImportError, AttributeError, ValueError) as error:
            raise DataError(
                f'{option} "{value}" could not be imported: {error}. Give an import path such as "my_module.name".'
            ) from error
    return value() if isinstance(value, type) else value


def tokenizer_parameters(transform: Transform) -> list[str]:
    """Return which of the parameters `tokenizer` and `processor` the transform has and leaves for us to fill."""
    try:
        parameters = inspect.signature(transform).parameters.values()
    except ValueError:  # a builtin has no signature
        return []
    return [p.name for p in parameters if p.name in ("tokenizer", "processor") and p.default in (p.empty, None)]


def with_tokenizer(transform: Transform, tokenizer: Any, processor: Any) -> Transform:
    """Return the transform as a function of the row alone."""
    offered = {"tokenizer": tokenizer, "processor": processor}
    return functools.partial(transform, **{name: offered[name] for name in tokenizer_parameters(transform)})


def apply_transform(transform: Transform, row: Row) -> list[Row]:
    """Return the rows that the transform makes of one row; none if it leaves the row out."""
    result = transform(row)
    if result is None:
        return []
    rows: list[Any] = [result] if isinstance(result, Mapping | str) else list(result)
    if not all(isinstance(each, Mapping) for each in rows):
        raise DataError(f"the transform returned {excerpt(result)}; expected a row, a list of rows or None.")
    return [dict(each) for each in rows]

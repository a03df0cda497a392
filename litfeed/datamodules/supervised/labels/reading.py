"""Reading a row's label as class names, with the same result for every file format."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from litfeed.errors import DataError, excerpt
from litfeed.layouts.missing import NO_LABEL_NUMBERS, is_missing, is_null
from litfeed.layouts.values import as_number, parse_if_structure

FLAG_NAMES = {"0": 0, "false": 0, "1": 1, "true": 1}

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Label(NamedTuple):
    """The label of one row."""

    names: Sequence[str]
    """The row's classes, or its tag for each word. A number is held as its text."""
    is_list: bool = False
    """Whether the row gave a list, even a list of one."""
    declared: Sequence[str] = ()
    """All the classes, in order, if the data declares them, as a `ClassLabel` column does."""
    weights: Sequence[float] = ()
    """For soft labels, the weight from 0 to 1 of each of `names`."""


def read_label(value: Any, separator: str | None = None) -> Label | None:
    """Read a class, a list of classes or a number. Return None for a row that has no label.

    Args:
        value: The value in the row's label column.
        separator: Delimiter of multi-label strings, such as `","`.
    """
    if type(value) in (str, int):  # not a subclass, which may carry declared classes that the cache would ignore
        return _read_label_cached(value, separator)
    return _read_label(value, separator)


def _read_label(value: Any, separator: str | None) -> Label | None:
    declared = getattr(value, "names", ())
    if isinstance(value, dict) and len(value) > 1:
        return _read_class_weights(value)
    if isinstance(value, str) and separator and not value.startswith("["):
        value = value.split(separator)
    if (items := read_list(value)) is None:
        name = _name(value, declared)
        return Label((name,), declared=declared) if name else None
    names = [name for item in items if (name := _name(item, declared))]
    has_score = any(isinstance(item, float) and item % 1 > 0 for item in items)  # "401.9", as text, is a class
    if not declared and ((has_score and len(items) > 1) or _has_value_per_class(names)):
        classes = _positions(len(items))
        return _read_class_weights(dict(zip(classes, items, strict=True)), classes)
    return Label(names, is_list=True, declared=declared)


def _has_value_per_class(names: list[str]) -> bool:
    """Return whether a list such as [0, 1, 0] has a flag or a weight for each class, rather than class numbers.

    For a list of two flags only the whole column can tell: see `Numbering.two_flags`.
    """
    numbers = [as_number(name) for name in names if name not in NO_LABEL_NUMBERS]
    if len(names) < 2 or None in numbers or "yes" in names or "no" in names:
        return False
    has_fraction = any(number is not None and 0 < number < 1 for number in numbers)
    return has_fraction or (len(set(numbers)) < len(numbers) and len(names) > 2)


def _read_class_weights(values: dict[Any, Any], classes: Sequence[str] = ()) -> Label | None:
    """Read a label that gives each class a flag or a weight from 0 to 1."""
    if all(is_missing(value) or class_name(value) in NO_LABEL_NUMBERS for value in values.values()):
        return None
    classes = classes or _class_names(tuple(values))
    weights = {}
    for name, value in zip(classes, values.values(), strict=True):
        if (weight := as_number(value)) is None or not 0 <= weight <= 1:
            found = "no value" if is_missing(value) else excerpt(value)
            raise DataError(f"the label has {found} for the class {excerpt(name)}; expected a number from 0 to 1.")
        if weight:
            weights[name] = weight
    is_soft = any(weight < 1 for weight in weights.values())
    return Label(list(weights), is_list=True, declared=classes, weights=list(weights.values()) if is_soft else ())


_read_label_cached = functools.lru_cache(1 << 14)(_read_label)


def read_tags(value: Any) -> Label | None:
    """Read a tag for each word. Return None for a row that has none."""
    declared = getattr(value, "names", ())
    if (items := read_list(value)) is None:
        items = _name(value, declared).split()
    try:
        return _read_tags(tuple(items), declared) if declared else _read_tags_cached(tuple(items), ())
    except TypeError:
        raise DataError(f"the tags are {excerpt(value)}; expected one name or number a word.") from None


def _read_tags(items: tuple[Any, ...], declared: Sequence[str]) -> Label | None:
    found = {item: _name(item, declared) for item in set(items)}
    if not any(found.values()):
        return None
    if declared:  # a negative number marks a word that has no tag
        found |= {item: "-100" for item in found if isinstance(item, int) and item < 0}
    names = tuple(map(found.__getitem__, items))
    if not all(found.values()):
        raise DataError(f"word {names.index('') + 1} has no tag.")
    return Label(names, is_list=True, declared=declared)


_read_tags_cached = functools.lru_cache(1 << 10)(_read_tags)


def read_list(value: Any) -> list[Any] | None:
    """Return the items of a list, also of one that a table holds as text. Return None for any other value."""
    value = parse_if_structure(value)
    if isinstance(value, list):
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else None


def class_name(value: Any) -> str:
    """Return a value's class name, or "" if it is missing. 1, "1" and 1.0 are one class, as are True and "TRUE"."""
    if not isinstance(value, str):
        value = value.tolist() if hasattr(value, "tolist") else value
        if is_null(value):
            return ""
        if not isinstance(value, int | float):
            raise DataError(f"the label is {excerpt(value)}; expected a name, a number, or a list of them.")
    return _normalised(str(value))


@functools.lru_cache(1 << 14)
def _normalised(text: str) -> str:
    text = text.strip()
    if re.search("[\0\ud800-\udfff]", text):
        raise DataError(f"the label {text!a} holds something that is no character.")
    if text.lower() in ("true", "false"):
        return text.lower()
    whole_number = _WHOLE_NUMBER.fullmatch(text)
    return whole_number[1] if whole_number else text


def _name(value: Any, declared: Sequence[str]) -> str:
    """Return a value's class name, reading a whole number as an index into the declared classes if there are any."""
    if not declared or not isinstance(value, int):
        return class_name(value)
    if value >= len(declared):
        raise DataError(f"the label is {value}, but the data declares only {len(declared)} classes.")
    return class_name(declared[value]) if value >= 0 else ""  # `datasets` writes -1 for no label


@functools.lru_cache(1 << 6)
def _class_names(keys: tuple[Any, ...]) -> list[str]:
    """Return the same list object for every row, so that `label_columns` stores it only once in a chunk."""
    return list(map(class_name, keys))


@functools.cache
def _positions(count: int) -> list[str]:
    return list(map(str, range(count)))

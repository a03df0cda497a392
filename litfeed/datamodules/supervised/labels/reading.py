"""From a column's value to the names of classes, the same whichever file format held it."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from litfeed.errors import DataError, excerpt
from litfeed.layouts.missing import NO_LABEL_NUMBERS, is_missing, is_null
from litfeed.layouts.values import as_number, spelt_structure

FLAG_NAMES = {"0": 0, "false": 0, "1": 1, "true": 1}

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


class Label(NamedTuple):
    names: Sequence[str]
    is_list: bool = False
    declared: Sequence[str] = ()
    """All the classes, in order, where the data says what they are."""
    weights: Sequence[float] = ()
    """For soft labels, how far each of `names` applies."""


def read_label(value: Any, separator: str | None = None) -> Label | None:
    """A class, several, or a number. None for a row that has no label."""
    return (_read_common if type(value) in (str, int) else _read_label)(value, separator)


def _read_label(value: Any, separator: str | None) -> Label | None:
    declared = getattr(value, "names", ())
    if isinstance(value, dict) and len(value) > 1:
        return _read_column_a_class(value)
    if isinstance(value, str) and separator and not value.startswith("["):
        value = value.split(separator)
    if (items := read_list(value)) is None:
        name = _name(value, declared)
        return Label((name,), False, declared) if name else None
    names = [name for item in items if (name := _name(item, declared))]
    has_score = any(isinstance(item, float) and item % 1 > 0 for item in items)  # "401.9", as text, is a class
    if not declared and ((has_score and len(items) > 1) or _is_vector(names)):
        return _read_column_a_class(dict(zip(_positions(len(items)), items, strict=True)), _positions(len(items)))
    return Label(names, True, declared)


def _is_vector(names: list[str]) -> bool:
    """Whether a list has a value for each class. For two flags only the whole column can tell: see `Numbering`."""
    numbers = [as_number(name) for name in names if name not in NO_LABEL_NUMBERS]
    if len(names) < 2 or None in numbers or "yes" in names or "no" in names:
        return False
    has_fraction = any(number is not None and 0 < number < 1 for number in numbers)
    return has_fraction or (len(set(numbers)) < len(numbers) and len(names) > 2)


def _read_column_a_class(values: dict[Any, Any], classes: Sequence[str] = ()) -> Label | None:
    if all(is_missing(value) or class_name(value) in NO_LABEL_NUMBERS for value in values.values()):
        return None
    classes = classes or _classes(tuple(values))
    weights = {}
    for name, value in zip(classes, values.values(), strict=True):
        if (weight := as_number(value)) is None or not 0 <= weight <= 1:
            found = "no value" if is_missing(value) else excerpt(value)
            raise DataError(f"the label has {found} for the class {excerpt(name)}; expected a number from 0 to 1.")
        if weight:
            weights[name] = weight
    is_soft = any(weight < 1 for weight in weights.values())
    return Label(list(weights), True, classes, list(weights.values()) if is_soft else ())


_read_common = functools.lru_cache(1 << 14)(_read_label)


def read_tags(value: Any) -> Label | None:
    """A tag for each word. None for a row that has none."""
    declared = getattr(value, "names", ())
    if (items := read_list(value)) is None:
        items = _name(value, declared).split()
    try:
        return _read_tags(tuple(items), declared) if declared else _read_common_tags(tuple(items), ())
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
    return Label(names, True, declared)


_read_common_tags = functools.lru_cache(1 << 10)(_read_tags)


def read_list(value: Any) -> list[Any] | None:
    """The items of a list, also of one that a table holds as text."""
    value = spelt_structure(value)
    if isinstance(value, list):
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else None


def class_name(value: Any) -> str:
    """1, "1" and 1.0 are one class, as are True and "TRUE". Empty for no value."""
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
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _name(value: Any, declared: Sequence[str]) -> str:
    if not declared or not isinstance(value, int):
        return class_name(value)
    if value >= len(declared):
        raise DataError(f"the label is {value}, but the data declares only {len(declared)} classes.")
    return class_name(declared[value]) if value >= 0 else ""  # `datasets` writes -1 for no label


@functools.lru_cache(1 << 6)
def _classes(keys: tuple[Any, ...]) -> list[str]:
    """One list for all rows, by which it is stored once a chunk."""
    return list(map(class_name, keys))


@functools.cache
def _positions(count: int) -> list[str]:
    return list(map(str, range(count)))

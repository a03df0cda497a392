"""Finds rows that are nested in a row: under a key such as `data`, or like SQuAD's questions under a paragraph."""

from collections.abc import Collection, Iterator
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import FLAG, INSTRUCTION, MEANINGS, NESTED_ROW_KEYS
from litfeed.layouts.values import is_chat, is_prose, normalize_name

Row = dict[Any, Any]

_ITEMS_SAMPLED = 8
_NEVER_ROWS = {*(name for name, meaning in MEANINGS.items() if meaning != FLAG), *INSTRUCTION.names}
"""Columns whose lists of dicts are values, such as tools or images, and never rows."""
_FILE_WIDE_COLUMNS = ("system", "tools", *INSTRUCTION.fields["system"], *INSTRUCTION.fields["tools"])
"""Columns that a file may give once for all its rows."""


def key_of_rows(row: Row, names: Collection[str], ignored: Collection[str], among: Collection[str] = ()) -> Any:
    """Return the key whose value is a list of rows, or None.

    Args:
        row: The row to search.
        names: The columns that the task knows. A list counts as rows only if its items have one that `row` lacks.
        ignored: Keys to skip.
        among: If given, the only keys to try.
    """
    lacking = set(names).difference(map(normalize_name, row))
    candidates = [
        key
        for key in row
        if normalize_name(key) not in (*names, *ignored) and (not among or normalize_name(key) in among)
    ]
    keys = [key for key in candidates if _holds_rows(key, row[key], lacking)]
    if len(keys) > 1:
        others = ", ".join(excerpt(key) for key in keys[1:])
        raise DataError(
            f"there are rows under {excerpt(keys[0])} and under {others}. Read the first alone with "
            f"ignore_columns=[{others}], or save each as a file of its own."
        )
    return keys[0] if keys else None


def key_of_envelope(envelope: Row, names: Collection[str], ignored: Collection[str]) -> Any:
    """For a file that is one JSON object, return the key that holds its rows, or None if the object is a row."""
    if not names or any(
        normalize_name(key) in names and normalize_name(key) not in _FILE_WIDE_COLUMNS for key in envelope
    ):
        return None
    if (key := key_of_rows(envelope, names, ignored)) is not None:
        return key
    # No list has a known column. If just one could be the rows, take it anyway: the error about missing columns then
    # lists the rows' columns, which helps more than the envelope's keys.
    lists = [key for key, value in envelope.items() if _could_be_rows(key, value, ignored)]
    if len(lists) != 1:
        return None
    has_text_of_its_own = any(is_prose(value) for key, value in envelope.items() if key != lists[0])
    return None if has_text_of_its_own else lists[0]


def rows_under(row: Row, key: Any, names: Collection[str], ignored: Collection[str]) -> Iterator[Any]:
    """Yield the rows under `key`. Each also gets the outer row's other columns, so that none of them is lost."""
    outer = {name: value for name, value in row.items() if name != key}
    for item in row[key]:
        if not isinstance(item, dict):
            yield item
            continue
        inner = outer | item
        may_nest = any(normalize_name(name) in NESTED_ROW_KEYS for name in item)
        if may_nest and (inner_key := key_of_rows(inner, names, ignored, NESTED_ROW_KEYS)) is not None:
            yield from rows_under(inner, inner_key, names, ignored)
        else:
            yield inner


def _could_be_rows(key: Any, value: Any, ignored: Collection[str]) -> bool:
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return normalize_name(key) not in (*_NEVER_ROWS, *ignored) and not is_chat(value)


def _holds_rows(key: Any, value: Any, names: Collection[str]) -> bool:
    """Whether the value is a list of dicts that have one of `names`, directly or in lists of their own."""
    if not isinstance(value, list) or normalize_name(key) in _NEVER_ROWS or is_chat(value):
        return False
    return any(
        normalize_name(name) in names or _holds_rows(name, inner, names)
        for item in value[:_ITEMS_SAMPLED]
        if isinstance(item, dict)
        for name, inner in item.items()
    )

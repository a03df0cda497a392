"""Rows that lie inside a row: under a key such as `data`, or as SQuAD's questions under their paragraph."""

from collections.abc import Collection, Iterator
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import FLAG, INSTRUCTION, MEANINGS, NESTED
from litfeed.layouts.values import folded, is_chat, is_prose

Row = dict[Any, Any]

_ITEMS_TRIED = 8
_NEVER_ROWS = {*(name for name, meaning in MEANINGS.items() if meaning != FLAG), *INSTRUCTION.names}
_SHARED = ("system", "tools", *INSTRUCTION.fields["system"], *INSTRUCTION.fields["tools"])
"""What a file may give once for all its rows."""


def key_of_rows(row: Row, names: Collection[str], ignored: Collection[str], among: Collection[str] = ()) -> Any:
    """The key whose value is a list of rows, or None.

    Args:
        names: The columns that the task knows. A list is rows only if its items bring one that the row lacks.
        among: Try only these keys.
    """
    lacking = set(names).difference(map(folded, row))
    tried = [key for key in row if folded(key) not in (*names, *ignored) and (not among or folded(key) in among)]
    keys = [key for key in tried if _holds_rows(key, row[key], lacking)]
    if len(keys) > 1:
        others = ", ".join(excerpt(key) for key in keys[1:])
        raise DataError(
            f"there are rows under {excerpt(keys[0])} and under {others}. Read the first alone with "
            f"ignore_columns=[{others}], or save each as a file of its own."
        )
    return keys[0] if keys else None


def key_of_envelope(whole: Row, names: Collection[str], ignored: Collection[str]) -> Any:
    """For a file that is one object: the key that holds its rows, or None if the object is itself a row."""
    if not names or any(folded(key) in names and folded(key) not in _SHARED for key in whole):
        return None
    if (key := key_of_rows(whole, names, ignored)) is not None:
        return key
    # Rows with no known column: the error that follows then lists their columns, and not the file's keys.
    lists = [key for key, value in whole.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    lists = [key for key in lists if folded(key) not in (*_NEVER_ROWS, *ignored) and not is_chat(whole[key])]
    return lists[0] if len(lists) == 1 and not any(is_prose(whole[key]) for key in whole if key != lists[0]) else None


def rows_under(row: Row, key: Any, names: Collection[str], ignored: Collection[str]) -> Iterator[Any]:
    """Each inner row also gets the keys beside its list, so that these are read or reported like its own."""
    outer = {name: value for name, value in row.items() if name != key}
    for item in row[key]:
        if not isinstance(item, dict):
            yield item
            continue
        inner = outer | item
        may_nest = any(folded(name) in NESTED for name in item)
        if may_nest and (inner_key := key_of_rows(inner, names, ignored, NESTED)) is not None:
            yield from rows_under(inner, inner_key, names, ignored)
        else:
            yield inner


def _holds_rows(key: Any, value: Any, names: Collection[str]) -> bool:
    if not isinstance(value, list) or folded(key) in _NEVER_ROWS or is_chat(value):
        return False
    return any(
        folded(name) in names or _holds_rows(name, inner, names)
        for item in value[:_ITEMS_TRIED]
        if isinstance(item, dict)
        for name, inner in item.items()
    )

"""The errors about a row's columns, and the pieces of their advice."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import is_internal_key

_MOST_LISTED = 30


class MissingField(DataError):
    """A row has no column for a field. Reading adds the row's columns and the remedy to the message.

    Args:
        lead: What the message says first.
        hint: A remedy to give in place of `columns`.
    """

    def __init__(self, *fields: str, lead: str = "", hint: str = "") -> None:
        self.fields, self.hint = list(fields), hint
        super().__init__(f"{lead}no column holds {' or '.join(map(excerpt, fields))}", "missing_field")


class MissingColumn(DataError):
    """A row lacks a column that `columns` names."""


def not_read_with(field: str, named: Iterable[str]) -> DataError:
    return DataError(
        f'columns sets {listed(sorted(named))}, which is not read in rows of "{field}". '
        "Leave it out of columns, or make one field of both with `transform`."
    )


def ignore_advice(ignored: Collection[str], names: Iterable[Any]) -> str:
    return f"ignore_columns={json.dumps([*sorted(ignored), *names], ensure_ascii=False, default=str)}"


def listed(names: Iterable[Any]) -> str:
    """Columns as a message lists them."""
    shown = [excerpt(name) for name in names if not is_internal_key(name)]
    return ", ".join(shown[:_MOST_LISTED] + ["…"] * (len(shown) > _MOST_LISTED)) or "none"

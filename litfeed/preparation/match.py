"""Where a task's fields are in the rows that have one set of columns."""

import json
from dataclasses import dataclass, field
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.missing import is_empty
from litfeed.sources import Row


@dataclass(frozen=True)
class Path:
    """A dotted path into a column."""

    column: Any
    steps: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join([str(self.column), *self.steps])


@dataclass
class Origin:
    """The columns that a field is read from."""

    name: str
    """The name that it was found by, which may tell one format from another."""
    columns: list[Any]
    joined: bool = False
    """Whether several columns are read together. If not, they are rivals, of which only one may have a value."""


@dataclass(eq=False)
class Match:
    """How the rows that have one set of columns are read."""

    origins: dict[str, Origin]
    """The fields that are read."""
    given: dict[str, Any]
    """The `columns` in force: the user's, and the presets that apply."""
    guesses: list[str]
    deciding: str = ""
    """Where a task has several forms of row, the field that has a value in this one."""
    keeps_numbers: bool = False
    """Whether the task reads every numeric column of these rows, as it does of rows that come tokenized."""
    unread: list[Any] = field(default_factory=list)
    meaningful: list[Any] = field(default_factory=list)
    """Those of the unread columns that may be refused."""
    may_nest: bool = False
    """Whether an unread column has a name under which published layouts hold further rows."""
    hidden: list[Any] = field(default_factory=list)
    """What the Encoder must not see: ignored columns, and unread ones that bear a field's name."""
    copies: list[tuple[str, Any]] = field(default_factory=list)
    """Fields that are a column under another name, each with that column."""
    computed: list[tuple[str, Origin]] = field(default_factory=list)
    """Fields that are joined from several columns, chosen among rivals, or found by a dotted path."""
    changes_rows: bool = False
    """Whether any of `hidden`, `copies` and `computed` holds something. If not, rows reach the Encoder as they are."""
    kept: dict[str, Any] = field(default_factory=dict)
    """Each name in `keep_columns` → the column or `Path` that it stands for, or None if the rows lack it."""

    def advice(self, changes: dict[str, Any]) -> str:
        """Return a `columns` to suggest. It repeats what is in force, since following it replaces that."""
        return f"columns={json.dumps(self.given | changes, ensure_ascii=False, default=str)}"

    def values(self, row: Row) -> list[Any]:
        """Return every value that the task reads of the row."""
        return [value_at(row, column) for origin in self.origins.values() for column in origin.columns]


def value_at(row: Row, column: Any) -> Any:
    if not isinstance(column, Path):
        return row[column]
    value = row[column.column]
    for step in column.steps:
        if is_empty(value):
            return None
        try:
            value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError, ValueError):
            raise DataError(f'columns names "{column}", but there is no "{step}" in {excerpt(value)}.') from None
    return value

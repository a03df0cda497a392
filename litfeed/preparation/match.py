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
    """Where a field is found."""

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
    unread: list[Any] = field(default_factory=list)
    meaningful: list[Any] = field(default_factory=list)
    """Those of the unread columns that may be refused."""
    may_nest: bool = False
    hidden: list[Any] = field(default_factory=list)
    """What the Encoder must not see: ignored columns, and unread ones that bear a field's name."""
    copies: list[tuple[str, Any]] = field(default_factory=list)
    computed: list[tuple[str, Origin]] = field(default_factory=list)
    changes_rows: bool = False

    def advice(self, changes: dict[str, Any]) -> str:
        """A `columns` to suggest. It repeats what is in force, since following it replaces that."""
        return f"columns={json.dumps(self.given | changes, ensure_ascii=False, default=str)}"

    def values(self, row: Row) -> list[Any]:
        """All that is read of the row."""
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

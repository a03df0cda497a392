"""Finding a task's fields among a row's columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from litfeed.errors import DataError, excerpt
from litfeed.sources import Row

Columns = Mapping[str, str | int]


class _Renaming(NamedTuple):
    copies: list[tuple[str, Any]]
    """New name and present column."""
    paths: list[tuple[str, str]]
    hidden: list[Any]


class ColumnMap:
    """Gives each field its own name in the row, whichever column, alias or letter case the data uses.

    The alias in use stays in the row too, in lower case, since it may tell one format from another.
    """

    def __init__(self, fields: Mapping[str, tuple[str, ...]], columns: Columns) -> None:
        self.field_of = {name: field for field, others in fields.items() for name in (field, *others)}
        self.columns = columns
        self._renamings: dict[tuple[Any, ...], _Renaming | None] = {}
        if fields and (unknown := [name for name in columns if name not in self.field_of]):
            raise DataError(
                f"columns sets {excerpt(unknown[0])}, which this task does not read. It maps the task's field to the "
                f"data's column, and the fields are {', '.join(self.field_of)}."
            )

    def finds_any(self, rows: list[Row]) -> bool:
        return bool(self.columns) or any(_folded(name) in self.field_of for row in rows for name in row)

    def __call__(self, row: Row) -> Row:
        names = tuple(row)
        try:
            renaming = self._renamings[names]
        except KeyError:
            renaming = self._renamings[names] = self._work_out(names)
        if renaming is None:
            return row
        mapped = dict(row)
        for name in renaming.hidden:
            del mapped[name]
        for name, column in renaming.copies:
            mapped[name] = row[column]
        for name, path in renaming.paths:
            mapped[name] = _follow(row, path)
        return mapped

    def _work_out(self, names: tuple[Any, ...]) -> _Renaming | None:
        renaming = _Renaming([], [], [])
        by_folded = {_folded(name): name for name in names}
        taken = set()
        for alias, wanted in self.columns.items():
            field = self.field_of.get(alias, alias)
            column = wanted if wanted in names else by_folded.get(_folded(wanted))
            if column is not None:
                renaming.copies.extend([(field, column), (alias, column)])
                taken.add(column)
            elif isinstance(wanted, str) and wanted.partition(".")[0] in names:
                renaming.paths.extend([(field, wanted), (alias, wanted)])
            elif alias in names:  # a transform has made the field itself
                renaming.copies.extend([(field, alias), (alias, alias)])
            else:
                raise DataError(f"columns names {excerpt(wanted)}, but the columns found are {_listed(names)}.")
        chosen = {self.field_of.get(alias, alias) for alias in self.columns}
        found: dict[str, Any] = {}
        for name in names:
            if (known := self.field_of.get(_folded(name))) is None:
                continue
            if known in chosen or name in taken:
                renaming.hidden.append(name)
            elif found.setdefault(known, name) != name:
                raise DataError(
                    f'both {excerpt(found[known])} and {excerpt(name)} could be the field "{known}"; the columns found '
                    f'are {_listed(names)}. Choose with columns={{"{_folded(name)}": "{name}"}}.'
                )
            elif name != known:
                renaming.copies.extend([(known, name), (_folded(name), name)])
        return renaming if any(renaming) else None


def _follow(row: Row, path: str) -> Any:
    value: Any = row
    for step in path.split("."):
        try:
            value = value[int(step) if isinstance(value, list) else step]
        except (LookupError, TypeError, ValueError):
            raise DataError(f'columns names "{path}", but there is no "{step}" in {excerpt(value)}.') from None
    return value


def _folded(name: Any) -> str:
    return str(name).strip().lower()


def _listed(names: tuple[Any, ...]) -> str:
    return ", ".join(map(excerpt, names)) or "none"

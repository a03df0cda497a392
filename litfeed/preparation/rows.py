"""From a chunk's rows to an Encoder's records, with an account of all that was not read."""

from collections.abc import Collection, Iterable
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import NESTED, OTHER_TASKS, Columns
from litfeed.layouts.missing import is_empty
from litfeed.layouts.nested import key_of_rows, rows_under
from litfeed.layouts.values import folded, is_chat, is_prose
from litfeed.preparation.columns import ColumnMap, Match, MissingColumn, MissingField, listed, not_read_with
from litfeed.preparation.encoder import Drop, Encoder, Notes
from litfeed.sources import Row
from litfeed.sources.rows import Fault, as_row

Numbered = Iterable[tuple[int, Row]]


class RowReader:
    """Hands each row's fields to the Encoder, and the rest of the row to the Encoder's `leftovers`.

    Args:
        names: The columns that the task and `columns` know, by which rows inside a row are recognised.
    """

    def __init__(self, encoder: Encoder, columns: Columns, names: Collection[str]) -> None:
        self.encoder, self.names, self.leftovers = encoder, names, encoder.leftovers
        self.schema = encoder.declared_schema()
        self.column_map = self._map(columns)

    def read(self, numbered: list[tuple[int, Row]], notes: Notes) -> tuple[list[Any], list[int]]:
        """The records, and the number of the row that each came from."""
        records: list[Any] = []
        owners: list[int] = []
        read_by: dict[Match, list[Row]] = {}
        self._read(numbered, self.map_for([row for _, row in numbered]), records, owners, read_by, notes)
        for match, rows in read_by.items():
            if rows:
                self.leftovers.report_rows(self.schema, match, rows)
        return records, owners

    def map_for(self, rows: list[Row]) -> ColumnMap:
        """Where no column has a known name, the Encoder may guess."""
        if not rows or self.column_map.finds_any(rows):
            return self.column_map
        ignored = self.leftovers.ignored
        visible = [{name: value for name, value in row.items() if folded(name) not in ignored} for row in rows]
        guessed = self.encoder.guess_columns(visible)
        for field, column in guessed.items():
            self.leftovers.guess(f'{excerpt(column)} is taken for the field "{field}"')
        return self._map(guessed)

    def _map(self, columns: Columns) -> ColumnMap:
        return ColumnMap(self.schema, columns, self.encoder.optional_fields(), self.leftovers.ignored)

    def _read(
        self,
        numbered: Numbered,
        column_map: ColumnMap,
        records: list[Any],
        owners: list[int],
        read_by: dict[Match, list[Row]],
        notes: Notes,
    ) -> None:
        read = self.encoder.read
        match, same_columns, its_rows = None, None, list[Row]()
        for number, row in numbered:
            try:
                try:
                    if match is None or row.keys() != same_columns or not match.is_only_form:
                        match, same_columns = column_map.match(row), row.keys()
                        its_rows = read_by.setdefault(match, [])
                    if not match.may_nest or (key := self._key_of_rows(row, NESTED)) is None:
                        record = read(column_map.apply(match, row) if match.changes_rows else row)
                        if match.meaningful:
                            self.leftovers.check_row(self.schema, match, row)
                        its_rows.append(row)
                        records.append(record)
                        owners.append(number)
                        continue
                except (MissingField, MissingColumn) as error:
                    if (key := self._key_of_rows(row)) is None:
                        raise _explained(error, column_map, row) from None
                inner = [(number, each) for each in self._rows_under(row, key)]
                self._read(inner, column_map, records, owners, read_by, notes)
            except (Drop, DataError) as error:
                notes.reject(number, error)

    def _key_of_rows(self, row: Row, among: Collection[str] = ()) -> Any:
        return key_of_rows(row, self.names, self.leftovers.ignored, among)

    def _rows_under(self, row: Row, key: Any) -> list[Row]:
        self.leftovers.guess(f"the rows are those under {excerpt(key)}")
        rows = [as_row(item) for item in rows_under(row, key, self.names, self.leftovers.ignored)]
        for each in rows:
            if isinstance(each, Fault):
                raise DataError(f"under {excerpt(key)}, {each}.")
        return [each for each in rows if isinstance(each, dict)]


def _explained(error: DataError, column_map: ColumnMap, row: Row) -> DataError | Drop:
    """The error for a missing field, with the row's columns and a remedy that works for them."""
    if not isinstance(error, MissingField):
        return error
    match = column_map.match(row)
    found = f"{error}; the columns found are {listed(row)}."
    if error.hint:
        return DataError(f"{found} {error.hint}")
    for name in match.unread:
        if (field := column_map.field_of.get(folded(name), "")) in column_map.schema.forms:
            # The row would be of that form, were the column not empty or ruled out by `columns`.
            if is_empty(row[name]):
                return Drop(f"empty {field}")
            if unfit := {*column_map.columns} & {*column_map.schema.fields} - {*column_map.schema.forms[field], field}:
                return not_read_with(field, unfit)
    for name in match.unread:
        if task := OTHER_TASKS.get(folded(name)):
            return DataError(f"{found} Rows with {excerpt(name)} are for {task}.")
    suggested = dict.fromkeys(error.fields, "<column>")
    # Only a column that plainly fits is named: advice that is followed must give the right result.
    fits = is_chat if "messages" in error.fields else lambda value: isinstance(value, str) and is_prose(value)
    candidates = [name for name in match.unread if fits(row[name])]
    if len(error.fields) == len(candidates) == 1:
        suggested = {error.fields[0]: candidates[0]}
    return DataError(f"{found} Name it with {match.advice(suggested)}, or make it with `transform`.")

"""From a chunk's rows to an Encoder's records, with an account of all that was not read."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.layouts.columns import NESTED_ROW_KEYS, OTHER_TASKS, Columns
from litfeed.layouts.missing import is_empty
from litfeed.layouts.nested import key_of_rows, rows_under
from litfeed.layouts.values import is_chat, normalize_name
from litfeed.preparation.advice import MissingColumn, MissingField, listed, not_read_with
from litfeed.preparation.column_map import ColumnMap
from litfeed.preparation.encoder import Encoder
from litfeed.preparation.match import Match, value_at
from litfeed.sources import Row
from litfeed.sources.rows import Fault, as_row

Numbered = Iterable[tuple[int, Row]]
"""Rows, each with its number in the chunk."""
RowsByMatch = dict[Match, list[Row]]


@dataclass
class Records:
    """What an Encoder's `read` made of some rows. One row can give several records, or none."""

    records: list[Any] = field(default_factory=list)
    row_numbers: list[int] = field(default_factory=list)
    kept_values: list[list[Any]] = field(default_factory=list)
    """For each record, the values of `keep_columns`. Empty if that option is not set."""

    def remove(self, index: int) -> None:
        del self.records[index], self.row_numbers[index], self.kept_values[index : index + 1]


class RowReader:
    """Hands each row's fields to the Encoder, and the rest of the row to the Encoder's `leftovers`.

    Args:
        encoder: Reads the fields.
        columns: The user's `columns`.
        names: The columns that the task and `columns` know, by which rows inside a row are recognised.
        kept: The user's `keep_columns`.
    """

    def __init__(self, encoder: Encoder, columns: Columns, names: Collection[str], kept: Sequence[str] = ()) -> None:
        self.encoder, self.leftovers = encoder, encoder.leftovers
        self.names, self.kept = names, kept
        self.schema = encoder.declared_schema()
        self.column_map = self._map(columns)

    def read(self, numbered: list[tuple[int, Row]], into: Records, events: RowEvents) -> None:
        """Add the records of one chunk's rows to `into`."""
        rows_read: RowsByMatch = defaultdict(list)
        self._read(numbered, self._map_for([row for _, row in numbered]), into, rows_read, events)
        for match, rows in rows_read.items():
            self.leftovers.report_rows(self.schema, match, rows)

    def _map_for(self, rows: list[Row]) -> ColumnMap:
        """Where no column has a known name, the Encoder may guess."""
        if not rows or self.column_map.finds_any(rows):
            return self.column_map
        hidden = self.leftovers.ignored | set(map(normalize_name, self.kept))
        visible = [{name: value for name, value in row.items() if normalize_name(name) not in hidden} for row in rows]
        guessed = self.encoder.guess_columns(visible)
        for name, column in guessed.items():
            self.leftovers.guess(f'{excerpt(column)} is taken for the field "{name}"')
        return self._map(guessed)

    def _map(self, columns: Columns) -> ColumnMap:
        return ColumnMap(self.schema, columns, self.encoder.optional_fields(), self.leftovers.ignored, self.kept)

    def _read(
        self, numbered: Numbered, column_map: ColumnMap, into: Records, rows_read: RowsByMatch, events: RowEvents
    ) -> None:
        for number, row in numbered:
            try:
                key = self._read_row(number, row, column_map, into, rows_read)
                if key is not None:
                    inner_rows = [(number, inner) for inner in self._rows_under(row, key)]
                    self._read(inner_rows, column_map, into, rows_read, events)
            except (Drop, DataError) as error:
                events.reject(number, error)

    def _read_row(self, number: int, row: Row, column_map: ColumnMap, into: Records, rows_read: RowsByMatch) -> Any:
        """Add the row's record to `into`; or, if it only holds other rows, return the key that they are under."""
        try:
            match = column_map.match(row)
            if match.may_nest and (key := self._key_of_rows(row, NESTED_ROW_KEYS)) is not None:
                return key
            record = self.encoder.read(column_map.apply(match, row) if match.changes_rows else row)
        except (MissingField, MissingColumn) as error:
            if (key := self._key_of_rows(row)) is None:
                raise _explained(error, column_map, row) from None
            return key
        if match.meaningful:
            self.leftovers.check_row(self.schema, match, row)
        if self.kept:
            into.kept_values.append(_kept_values(match, row))
        into.records.append(record)
        into.row_numbers.append(number)
        rows_read[match].append(row)
        return None

    def _key_of_rows(self, row: Row, among: Collection[str] = ()) -> Any:
        return key_of_rows(row, self.names, self.leftovers.ignored, among)

    def _rows_under(self, row: Row, key: Any) -> list[Row]:
        self.leftovers.guess(f"the rows are those under {excerpt(key)}")
        rows = [as_row(item) for item in rows_under(row, key, self.names, self.leftovers.ignored)]
        for each in rows:
            if isinstance(each, Fault):
                raise DataError(f"under {excerpt(key)}, {each}.")
        return [each for each in rows if isinstance(each, dict)]


def _kept_values(match: Match, row: Row) -> list[Any]:
    for name, column in match.kept.items():
        if column is None:
            raise DataError(f"keep_columns names {excerpt(name)}, but the columns found are {listed(row)}.")
    return [value_at(row, column) for column in match.kept.values()]


def _explained(error: DataError, column_map: ColumnMap, row: Row) -> DataError | Drop:
    """Return the error for a missing field, with the row's columns and a remedy that works for them."""
    if not isinstance(error, MissingField):
        return error
    match = column_map.match(row)
    found = f"{error}; the columns found are {listed(row)}."
    if error.hint:
        return DataError(f"{found} {error.hint}")
    for name in match.unread:
        if (own := column_map.field_of.get(normalize_name(name), "")) in column_map.schema.forms:
            # The row would be of that form, were the column not empty or ruled out by `columns`.
            if is_empty(row[name]):
                return Drop(f"empty {own}", "empty")
            if unfit := {*column_map.columns} & {*column_map.schema.fields} - {*column_map.schema.forms[own], own}:
                return not_read_with(own, unfit)
    for name in match.unread:
        if task := OTHER_TASKS.get(normalize_name(name)):
            return DataError(f"{found} Rows with {excerpt(name)} are for {task}.")
    # A column named as "prompt" would be taken as ready-made, and would run into its answer.
    fields = ["question" if column_map.field_of.get("question") == own == "prompt" else own for own in error.fields]
    suggested = dict.fromkeys(fields, "<column>")
    # Only a column that plainly fits is named: advice that is followed must give the right result.
    if error.fields == ["messages"]:
        candidates = [name for name in match.unread if is_chat(row[name])]
    else:
        candidates = [name for name in match.unread if isinstance(row[name], str) and " " in row[name]]
    is_input = column_map.field_of.get(error.fields[0]) in ("messages", "prompt", "text", "source")
    if is_input and len(error.fields) == len(candidates) == 1:
        suggested = {fields[0]: candidates[0]}
    return DataError(f"{found} Name it with {match.advice(suggested)}, or make it with `transform`.")

"""Finding a task's fields among a row's columns, and knowing which columns that leaves unread."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import (
    LIKELY_CONTEXTS,
    NESTED_ROW_KEYS,
    Column,
    Columns,
    Schema,
    as_list,
    columns_in,
    is_internal_key,
)
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import as_text, normalize_name
from litfeed.preparation.advice import MissingColumn, ignore_advice, listed, not_read_with
from litfeed.preparation.match import Match, Origin, Path, value_at
from litfeed.sources import Row


class ColumnMap:
    """Gives each field its own name in the row, whichever column, alias or letter case the data uses.

    Args:
        columns: What the user named. It outranks the schema's presets, which outrank its aliases.
        optional: The fields that a row may lack even if `columns` names them, as rows to predict on lack a label.
        ignored: The columns to leave unread, with their names folded.
        kept: The columns that `keep_columns` carries to the batch. They do not count as unread.
    """

    def __init__(
        self,
        schema: Schema,
        columns: Columns,
        optional: Collection[str] = (),
        ignored: Collection[str] = (),
        kept: Collection[str] = (),
    ) -> None:
        self.schema, self.columns = schema, columns
        self.optional, self.ignored, self.kept = optional, ignored, kept
        self.field_of = {name: field for field, others in schema.fields.items() for name in (field, *others)}
        self._named_fields = {self.field_of.get(name, name) for name in columns}
        self._matches: dict[tuple[Any, ...], list[Match]] = {}
        self._check_columns()

    def finds_any(self, rows: list[Row]) -> bool:
        return bool(self.columns) or any(self.match(row).origins for row in rows)

    def match(self, row: Row) -> Match:
        """Return how the row is read. That is worked out once for each distinct set of columns."""
        names = tuple(row)
        if (forms := self._matches.get(names)) is None:
            forms = self._matches[names] = self._match_forms(names)
        if len(forms) > 1:
            for match in forms:
                for column in match.origins[match.deciding].columns:
                    if not is_empty(value_at(row, column)):
                        return match
        return forms[0]

    def apply(self, match: Match, row: Row) -> Row:
        """The row with each field under its own name, and also under the alias that it was found by."""
        mapped = dict(row)
        for name in match.hidden:
            del mapped[name]
        for name, column in match.copies:
            mapped[name] = row[column]
        for field, origin in match.computed:
            if origin.joined or len(origin.columns) == 1:
                mapped[field] = mapped[origin.name] = self._joined(field, origin, row)
            else:
                column = self._only_rival(field, match, row)
                mapped[field] = mapped[normalize_name(column)] = row[column]
        return mapped

    def _check_columns(self) -> None:
        named: dict[str, str] = {}
        for name, wanted in self.columns.items():
            if self.schema.fields and name not in self.field_of:
                raise DataError(
                    f"columns sets {excerpt(name)}, which this task does not read. It maps the task's field to the "
                    f"data's column, and the fields are {', '.join(self.field_of)}."
                )
            if (first := named.setdefault(self.field_of.get(name, name), name)) != name:
                raise DataError(f'columns sets both "{first}" and "{name}", which are one field. Give it a list.')
            if ignored := [column for column in as_list(wanted) if normalize_name(column) in self.ignored]:
                raise DataError(f"{excerpt(ignored[0])} is in both columns and ignore_columns. Take it out of one.")

    def _match_forms(self, names: tuple[Any, ...]) -> list[Match]:
        """A match for each form that rows with these columns may have."""
        visible = [name for name in names if normalize_name(name) not in self.ignored]
        origins = self._named(self.columns, visible)
        named, presets = set(origins), dict[str, Any]()
        for preset in self.schema.presets:
            if self._fits(preset, visible, origins):
                origins |= (found := self._named(preset, visible))
                presets |= {field: o.columns if o.joined else o.columns[0] for field, o in found.items()}
        origins = self._by_alias(visible, origins) | origins
        guesses = [f"read as columns={json.dumps(presets, ensure_ascii=False, default=str)}"] if presets else []

        def match(fields: Collection[str], deciding: str = "") -> Match:
            read = {field: origin for field, origin in origins.items() if field in fields}
            given = {field: columns for field, columns in presets.items() if field in read}
            made = Match(read, given | dict(self.columns), list(guesses) if given else [], deciding)
            for field, origin in read.items():
                if field not in named and origin.name in self.schema.doubtful:
                    made.guesses.append(f'{excerpt(origin.columns[0])} is taken for the field "{field}"')
            made.keeps_numbers = deciding in self.schema.keeps_numbers
            return self._completed(made, names)

        forms = {field: {field, *others} for field, others in self.schema.forms.items()}
        fitting = [match(fields, field) for field, fields in forms.items() if field in origins and named <= fields]
        if not fitting and (deciding := next((field for field in forms if field in origins), None)):
            raise not_read_with(deciding, named - forms[deciding])
        return fitting or [match(origins)]

    def _named(self, columns: Columns, names: list[Any]) -> dict[str, Origin]:
        """Find the columns that the user or a preset names."""
        origins = {}
        for name, wanted in columns.items():
            field = self.field_of.get(name, name)
            found = [_find(column, names) for column in as_list(wanted)]
            if None not in found:
                origins[field] = Origin(name, found, joined=not isinstance(wanted, str | int))
            elif name in names:  # a transform has made the field itself
                origins[field] = Origin(name, [name])
            elif field not in self.optional or any(column is not None for column in found):
                absent = as_list(wanted)[found.index(None)]
                raise MissingColumn(f"columns names {excerpt(absent)}, but the columns found are {listed(names)}.")
        return origins

    def _fits(self, preset: Columns, names: list[Any], origins: dict[str, Origin]) -> bool:
        """Whether the row has all of a preset's columns, and nothing else already claims them or their fields."""
        found = [_find(column, names) for column in columns_in(preset)]
        if None in found or not _columns_of(origins.values()).isdisjoint(found):
            return False
        others = {self.field_of.get(normalize_name(name)) for name in names if name not in found}
        return preset.keys().isdisjoint({*origins, *self._named_fields, *others})

    def _by_alias(self, names: list[Any], settled: dict[str, Origin]) -> dict[str, Origin]:
        """Find the fields that are not `settled` yet, by their own names and their aliases."""
        taken = _columns_of(settled.values())
        named = {*settled, *self._named_fields}
        origins: dict[str, Origin] = {}
        for name in names:
            field = self.field_of.get(normalize_name(name)) or self.field_of.get(name)
            if field is not None and field not in named and name not in taken:
                origins.setdefault(field, Origin(normalize_name(name), [])).columns.append(name)
        kept = set(map(normalize_name, self.kept))
        for origin in origins.values():  # a kept column has a use already, so it gives way to a rival
            if rivals := [name for name in origin.columns if normalize_name(name) not in kept]:
                origin.name, origin.columns = normalize_name(rivals[0]), rivals
        return origins

    def _completed(self, match: Match, names: tuple[Any, ...]) -> Match:
        """Fill in what follows from the match's origins: what to copy, what to hide, and what stays unread."""
        read = _columns_of(match.origins.values())
        for field, origin in match.origins.items():
            column = origin.columns[0]
            if origin.joined or len(origin.columns) > 1 or isinstance(column, Path):
                match.computed.append((field, origin))
            else:
                match.copies += [(name, column) for name in {field, origin.name} if name != column]
        match.kept = {name: _find(name, list(names)) for name in self.kept}
        accounted_for = read | {column.column if isinstance(column, Path) else column for column in match.kept.values()}
        in_place = {name for field, origin in match.origins.items() for name in (field, origin.name)}
        for name in names:
            is_ignored = normalize_name(name) in self.ignored
            if is_ignored or (normalize_name(name) in self.field_of and not (name in in_place and name in read)):
                match.hidden.append(name)
            if self.schema.fields and not is_ignored and name not in accounted_for and not is_internal_key(name):
                match.unread.append(name)
        refusable = (*self.schema.meanings, *LIKELY_CONTEXTS) if self.schema.meanings else ()
        required = [name for name in match.unread if self.field_of.get(normalize_name(name)) not in self.optional]
        match.meaningful = [name for name in required if normalize_name(name) in refusable]
        match.may_nest = any(normalize_name(name) in NESTED_ROW_KEYS for name in match.unread)
        match.changes_rows = bool(match.hidden or match.copies or match.computed)
        return match

    def _joined(self, field: str, origin: Origin, row: Row) -> Any:
        values = [value_at(row, column) for column in origin.columns]
        if len(values) == 1:
            return values[0]
        if field == self.schema.label_field:
            return dict(zip(map(str, origin.columns), values, strict=True))
        texts = [as_text(value, column, lists=True) for value, column in zip(values, origin.columns, strict=True)]
        return "\n\n".join(text for text in texts if not is_missing(text))

    def _only_rival(self, field: str, match: Match, row: Row) -> Any:
        """Return which of several columns for one field to read. They must agree, or only one may have a value."""
        rivals = match.origins[field].columns
        filled = [column for column in rivals if not is_empty(row[column])]
        if all(repr(row[column]) == repr(row[filled[0]]) for column in filled[1:]):
            return (filled or rivals)[0]
        if field in self.schema.texts:  # the shorter is more likely a title, or the name of a source
            likeliest = max(filled, key=lambda column: len(str(row[column])))
        else:
            likeliest = min(
                filled, key=lambda column: list(map(normalize_name, self.field_of)).index(normalize_name(column))
            )
        others = [column for column in filled if column != likeliest]
        ignoring = ignore_advice(self.ignored, others)
        remedy = f"Leave one out, as with {ignoring}."
        if field in self.schema.texts and all(isinstance(row[column], str) for column in filled):
            is_pair = "text_pair" in self.schema.fields and "text_pair" not in match.origins and len(rivals) == 2
            changes = {"text": rivals[0], "text_pair": rivals[1]} if is_pair else {match.origins[field].name: rivals}
            remedy = f"Read both with {match.advice(changes)}, or leave one out, as with {ignoring}."
        raise DataError(f'both {excerpt(filled[0])} and {excerpt(filled[1])} could be the field "{field}". {remedy}')


def check_columns(columns: Columns) -> None:
    for name, wanted in columns.items():
        given = wanted if isinstance(wanted, list | tuple) else [wanted]
        if not given or not all(isinstance(column, str | int) for column in given):
            raise DataError(
                f"columns gives {excerpt(wanted)} for {excerpt(name)}; expected a column or a list of them."
            )


def _find(wanted: Column, names: list[Any]) -> Any:
    """The column or `Path` that a name stands for, or None."""
    if wanted in names:
        return wanted
    by_folded = {normalize_name(name): name for name in names}
    if normalize_name(wanted) in by_folded:
        return by_folded[normalize_name(wanted)]
    first, *steps = str(wanted).split(".")
    return (
        Path(by_folded[normalize_name(first)], tuple(steps)) if steps and normalize_name(first) in by_folded else None
    )


def _columns_of(origins: Iterable[Origin]) -> set[Any]:
    return {column.column if isinstance(column, Path) else column for origin in origins for column in origin.columns}

"""Finding a task's fields among a row's columns, and knowing which columns that leaves unread."""

import json
from collections.abc import Collection, Iterable
from typing import Any

from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import LIKELY_CONTEXTS, NESTED, Column, Columns, Schema, as_list, columns_in, is_own_key
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import as_text, folded
from litfeed.preparation.advice import MissingColumn, ignore_advice, listed, not_read_with
from litfeed.preparation.match import Match, Origin, Path, value_at
from litfeed.sources import Row


class ColumnMap:
    """Gives each field its own name in the row, whichever column, alias or letter case the data uses.

    Args:
        columns: What the user named. It outranks the schema's presets, which outrank its aliases.
        optional: The fields that a row may lack even if `columns` names them, as rows to predict on lack a label.
        ignored: The columns to leave unread, with their names folded.
    """

    def __init__(
        self, schema: Schema, columns: Columns, optional: Collection[str] = (), ignored: Collection[str] = ()
    ) -> None:
        self.schema, self.columns, self.optional, self.ignored = schema, columns, optional, ignored
        self.field_of = {name: own for own, others in schema.fields.items() for name in (own, *others)}
        self._named_fields = {self.field_of.get(name, name) for name in columns}
        self._matches: dict[tuple[Any, ...], list[Match]] = {}
        self._check_columns()

    def finds_any(self, rows: list[Row]) -> bool:
        return bool(self.columns) or any(self.match(row).origins for row in rows)

    def match(self, row: Row) -> Match:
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
        for own, origin in match.computed:
            if origin.joined or len(origin.columns) == 1:
                mapped[own] = mapped[origin.name] = self._joined(own, origin, row)
            else:
                column = self._only_rival(own, match, row)
                mapped[own] = mapped[folded(column)] = row[column]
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
            if ignored := [column for column in as_list(wanted) if folded(column) in self.ignored]:
                raise DataError(f"{excerpt(ignored[0])} is in both columns and ignore_columns. Take it out of one.")

    def _match_forms(self, names: tuple[Any, ...]) -> list[Match]:
        """A match for each form that rows with these columns may have."""
        visible = [name for name in names if folded(name) not in self.ignored]
        origins = self._named(self.columns, visible)
        named, presets = set(origins), dict[str, Any]()
        for preset in self.schema.presets:
            if self._fits(preset, visible, origins):
                origins |= (found := self._named(preset, visible))
                presets |= {own: o.columns if o.joined else o.columns[0] for own, o in found.items()}
        origins = self._by_alias(visible, origins) | origins
        guesses = [f"read as columns={json.dumps(presets, ensure_ascii=False, default=str)}"] if presets else []

        def match(fields: Collection[str], deciding: str = "") -> Match:
            read = {own: origin for own, origin in origins.items() if own in fields}
            given = {own: columns for own, columns in presets.items() if own in read}
            made = Match(read, given | dict(self.columns), list(guesses) if given else [], deciding)
            for own, origin in read.items():
                if own not in named and origin.name in self.schema.doubtful:
                    made.guesses.append(f'{excerpt(origin.columns[0])} is taken for the field "{own}"')
            made.keeps_numbers = deciding in self.schema.keeps_numbers
            return self._completed(made, names)

        forms = {own: {own, *others} for own, others in self.schema.forms.items()}
        fitting = [match(fields, own) for own, fields in forms.items() if own in origins and named <= fields]
        if not fitting and (deciding := next((own for own in forms if own in origins), None)):
            raise not_read_with(deciding, named - forms[deciding])
        return fitting or [match(origins)]

    def _named(self, columns: Columns, names: list[Any]) -> dict[str, Origin]:
        origins = {}
        for name, wanted in columns.items():
            own = self.field_of.get(name, name)
            found = [_find(column, names) for column in as_list(wanted)]
            if None not in found:
                origins[own] = Origin(name, found, joined=not isinstance(wanted, str | int))
            elif name in names:  # a transform has made the field itself
                origins[own] = Origin(name, [name])
            elif own not in self.optional or any(column is not None for column in found):
                absent = as_list(wanted)[found.index(None)]
                raise MissingColumn(f"columns names {excerpt(absent)}, but the columns found are {listed(names)}.")
        return origins

    def _fits(self, preset: Columns, names: list[Any], origins: dict[str, Origin]) -> bool:
        found = [_find(column, names) for column in columns_in(preset)]
        if None in found or not _columns_of(origins.values()).isdisjoint(found):
            return False
        others = {self.field_of.get(folded(name)) for name in names if name not in found}
        return preset.keys().isdisjoint({*origins, *self._named_fields, *others})

    def _by_alias(self, names: list[Any], settled: dict[str, Origin]) -> dict[str, Origin]:
        taken = _columns_of(settled.values())
        named = {*settled, *self._named_fields}
        origins: dict[str, Origin] = {}
        for name in names:
            own = self.field_of.get(folded(name)) or self.field_of.get(name)
            if own is not None and own not in named and name not in taken:
                origins.setdefault(own, Origin(folded(name), [])).columns.append(name)
        return origins

    def _completed(self, match: Match, names: tuple[Any, ...]) -> Match:
        read = _columns_of(match.origins.values())
        for own, origin in match.origins.items():
            column = origin.columns[0]
            if origin.joined or len(origin.columns) > 1 or isinstance(column, Path):
                match.computed.append((own, origin))
            else:
                match.copies += [(name, column) for name in {own, origin.name} if name != column]
        in_place = {name for own, origin in match.origins.items() for name in (own, origin.name)}
        for name in names:
            is_ignored = folded(name) in self.ignored
            if is_ignored or (folded(name) in self.field_of and not (name in in_place and name in read)):
                match.hidden.append(name)
            if self.schema.fields and not is_ignored and name not in read and not is_own_key(name):
                match.unread.append(name)
        refusable = (*self.schema.meanings, *LIKELY_CONTEXTS) if self.schema.meanings else ()
        required = [name for name in match.unread if self.field_of.get(folded(name)) not in self.optional]
        match.meaningful = [name for name in required if folded(name) in refusable]
        match.may_nest = any(folded(name) in NESTED for name in match.unread)
        match.changes_rows = bool(match.hidden or match.copies or match.computed)
        return match

    def _joined(self, own: str, origin: Origin, row: Row) -> Any:
        values = [value_at(row, column) for column in origin.columns]
        if len(values) == 1:
            return values[0]
        if own == self.schema.label_field:
            return dict(zip(map(str, origin.columns), values, strict=True))
        texts = [as_text(value, column, lists=True) for value, column in zip(values, origin.columns, strict=True)]
        return "\n\n".join(text for text in texts if not is_missing(text))

    def _only_rival(self, own: str, match: Match, row: Row) -> Any:
        """Two columns for one field are no doubt as long as they agree, or only one has a value."""
        rivals = match.origins[own].columns
        filled = [column for column in rivals if not is_empty(row[column])]
        if all(repr(row[column]) == repr(row[filled[0]]) for column in filled[1:]):
            return (filled or rivals)[0]
        if own in self.schema.texts:  # the shorter is more likely a title, or the name of a source
            likeliest = max(filled, key=lambda column: len(str(row[column])))
        else:
            likeliest = min(filled, key=lambda column: list(map(folded, self.field_of)).index(folded(column)))
        others = [column for column in filled if column != likeliest]
        ignoring = ignore_advice(self.ignored, others)
        remedy = f"Leave one out, as with {ignoring}."
        if own in self.schema.texts and all(isinstance(row[column], str) for column in filled):
            is_pair = "text_pair" in self.schema.fields and "text_pair" not in match.origins and len(rivals) == 2
            changes = {"text": rivals[0], "text_pair": rivals[1]} if is_pair else {match.origins[own].name: rivals}
            remedy = f"Read both with {match.advice(changes)}, or leave one out, as with {ignoring}."
        raise DataError(f'both {excerpt(filled[0])} and {excerpt(filled[1])} could be the field "{own}". {remedy}')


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
    by_folded = {folded(name): name for name in names}
    if folded(wanted) in by_folded:
        return by_folded[folded(wanted)]
    first, *steps = str(wanted).split(".")
    return Path(by_folded[folded(first)], tuple(steps)) if steps and folded(first) in by_folded else None


def _columns_of(origins: Iterable[Origin]) -> set[Any]:
    return {column.column if isinstance(column, Path) else column for origin in origins for column in origin.columns}

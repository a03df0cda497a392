"""Examples held column by column: what an Encoder makes, the store keeps and a collator receives."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from litfeed.columns import Column, as_python, column_values, fits_float32, flat_values, kind_of_value, make_column
from litfeed.errors import DataError
from litfeed.kinds import IGNORE, LABELS, FixedArray, Kind, Object, PerToken, Scalar, Tokens, VariableArray
from litfeed.ragged import Array, Location, Ragged, offsets_of

Example = Mapping[str, Any]

# Columns with a leading underscore are bookkeeping, and never reach a batch.
ROW = "_row"
"""The row that an example came from. An Encoder gives its record's position, which then becomes the row's number."""
SOURCE_ROW = "_source_row"
"""The row's number in its source, where only a sample of the source's rows was stored."""
TRAINED = "_trained"
"""Per token, whether it is trained. With the ids it gives `labels`, in an eighth of the space."""
TARGETS = "_targets"
"""How many tokens of the example the loss is computed on."""
CUTS = "_cuts"
"""The lengths, ascending, to which an example may be cut and still end on a whole turn."""
CONTINUES = "_continues"
"""Whether an example carries on the document of the one before it."""

STANDARD_KINDS: dict[str, Kind] = {
    "input_ids": Tokens(),
    "labels": LABELS,
    "attention_mask": PerToken(),
    "token_type_ids": PerToken(),
    TRAINED: PerToken(),
}
"""The kinds of the columns that `transformers` models take, unless an Encoder declares others."""

# One for each token would have two dimensions, so a flat one is the whole example's, however long it is.
_NAMES_A_VECTOR = re.compile(r"(^|_)(emb|embeds?|embeddings?|vec|vectors?|features)$", re.IGNORECASE)

_SCALAR, _FIXED_ARRAY, _VARIABLE_ARRAY = Scalar(), FixedArray(), VariableArray()


class Examples:
    """Several examples, as one flat array a column, so that no Python object is made per token.

    Args:
        columns: Each column by name.
        kinds: The kind of each column that is not plain numbers or one of `STANDARD_KINDS`.
    """

    __slots__ = ("columns", "kinds")

    def __init__(self, columns: dict[str, Column], kinds: Mapping[str, Kind] | None = None) -> None:
        self.columns = columns
        self.kinds = kinds or {}

    @classmethod
    def from_dicts(cls, examples: Sequence[Example], declared: Mapping[str, Kind] | None = None) -> Examples:
        """Return dicts of Python values as columns. Kinds that are not `declared` are inferred."""
        if not examples:
            return cls({})
        first, kinds = examples[0], dict(declared or {})
        if missing := [name for name in kinds if name not in first]:
            raise DataError(f'the example has no "{missing[0]}", which the Encoder lists in outputs.')
        for example in examples:
            if example.keys() != first.keys():
                raise DataError(
                    f"the example has the columns {public_names(example)}, and an earlier one {public_names(first)}. "
                    "Give every example the same columns."
                )
        columns = {}
        for name in first:
            values = [example[name] for example in examples]
            if name in kinds:
                columns[name] = make_column(name, values, kinds[name])
                continue
            kind = kind_of_value(values[0])
            columns[name] = make_column(name, list(map(as_python, values)), kind)
            if not isinstance(kind, Scalar | VariableArray):
                kinds[name] = kind
        made = cls(columns, kinds).with_inferred_kinds()
        made.check_lengths()
        return made

    @classmethod
    def concatenate(cls, pieces: Sequence[Examples]) -> Examples:
        """Return the pieces end to end, with the columns that all of them have."""
        if len(pieces) <= 1:
            return pieces[0] if pieces else cls({})
        columns, kinds = {}, {}
        for name in pieces[0].columns:
            if all(name in piece.columns for piece in pieces):
                kinds[name], parts = common_form(name, pieces)
                join: Any = Ragged.concatenate if isinstance(parts[0], Ragged) else np.concatenate
                columns[name] = join(parts)
        return cls(columns, kinds)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The examples as dicts of Python values."""
        for values in zip(*map(self.values, self.columns), strict=True):
            yield dict(zip(self.columns, values, strict=True))

    def kind(self, name: str) -> Kind:
        if (declared := self.kinds.get(name)) is not None:
            return declared
        column = self.columns[name]
        if isinstance(column, Ragged):
            return STANDARD_KINDS.get(name, _VARIABLE_ARRAY)
        return _SCALAR if column.ndim == 1 else _FIXED_ARRAY

    def values(self, name: str) -> list[Any]:
        """Return a column as one Python value an example."""
        return column_values(self.columns[name], self.kind(name))

    def ragged(self, name: str) -> Ragged:
        column = self.columns[name]
        assert isinstance(column, Ragged), f"{name} has the same shape in every example"
        return column

    def numbers(self, name: str) -> Array:
        column = self.columns[name]
        assert not isinstance(column, Ragged), f"{name} differs in length between examples"
        return column

    @property
    def ids(self) -> Ragged:
        return self.ragged("input_ids")

    def streams(self) -> dict[str, Tokens]:
        """Return the columns of token ids, with their kinds."""
        kinds = ((name, self.kind(name)) for name in self.columns)
        return {name: kind for name, kind in kinds if isinstance(kind, Tokens)}

    def stream_of(self, name: str) -> str | None:
        """Return the stream that a column is, or runs along; None if it has nothing to do with tokens."""
        kind = self.kind(name)
        if isinstance(kind, PerToken):
            return kind.of
        return name if isinstance(kind, Tokens) else None

    def per_token(self, stream: str = "input_ids") -> list[str]:
        """Return the names of the columns that run along a stream, the stream itself included."""
        return [name for name in self.columns if self.stream_of(name) == stream]

    def with_columns(self, columns: Mapping[str, Column], kinds: Mapping[str, Kind] | None = None) -> Examples:
        """Return a copy with these columns added or replaced."""
        return Examples({**self.columns, **columns}, {**self.kinds, **kinds} if kinds else self.kinds)

    def without(self, names: Collection[str]) -> Examples:
        return Examples({name: column for name, column in self.columns.items() if name not in names}, self.kinds)

    def take(self, indices: Array, lengths: Mapping[str, Array] | None = None) -> Examples:
        """Return these examples. `lengths` gives, by stream, how many tokens of each to keep."""
        columns: dict[str, Column] = {}
        found: dict[str, tuple[Location, Array]] = {}  # a stream is located once, for all the columns along it
        for name, column in self.columns.items():
            stream = self.stream_of(name)
            if stream is None or not isinstance(column, Ragged):
                columns[name] = column.take(indices) if isinstance(column, Ragged) else column[indices]
                continue
            if stream not in found:
                starts = column.offsets[indices]
                stops = starts + lengths[stream] if lengths else column.offsets[indices + 1]
                found[stream] = column.locate(starts, stops), offsets_of(stops - starts)
            location, offsets = found[stream]
            columns[name] = Ragged(column.gather(location), offsets)
        return Examples(columns, self.kinds)

    def without_rows(self, rows: Array) -> Examples:
        """Return the examples that came from other rows than these."""
        return self.take(np.flatnonzero(~np.isin(self.numbers(ROW), rows))) if len(rows) else self

    def cut(self, start: Array | int = 0, stop: Array | int | None = None, stream: str = "input_ids") -> Examples:
        """Return a copy with `[start:stop]` of a stream, and of every column that runs along it."""
        return self.with_columns({name: self.ragged(name).cut(start, stop) for name in self.per_token(stream)})

    def with_labels(self) -> Examples:
        """Turn `TRAINED` into `labels`, in place."""
        if TRAINED in self.columns:
            trained = self.ragged(TRAINED)
            del self.columns[TRAINED]
            self.columns["labels"] = trained.with_values(np.where(trained.values, self.ids.values, np.int64(IGNORE)))
        return self

    def has_token_labels(self) -> bool:
        """Whether `labels` holds a label for each token of `input_ids`."""
        return "labels" in self.columns and self.stream_of("labels") == "input_ids"

    def count_targets(self) -> Array:
        """Return each example's labels after the shift by one; without `input_ids`, the tokens of all its streams."""
        if "input_ids" not in self.columns:
            return np.sum([self.ragged(name).lengths for name in self.streams()], axis=0)
        if TRAINED in self.columns:
            trained = self.ragged(TRAINED)
        elif self.has_token_labels() and self.ragged("labels").values.ndim == 1:
            trained = self.ids.with_values(self.ragged("labels").values != IGNORE)
        else:
            return np.maximum(self.ids.lengths - 1, 0)
        return trained.reduce(np.add) - trained.opens_with(True)

    def with_inferred_kinds(self) -> Examples:
        """Return a copy with a kind for each list of numbers that has none declared.

        This is the only place that goes by a name's ending or by lengths that agree. It serves rows that come
        tokenized and Encoders without `outputs`, and setup names what it decided.
        """
        undeclared = {
            name: column
            for name, column in self.columns.items()
            if name not in self.kinds and not name.startswith("_") and isinstance(column, Ragged)
        }
        inferred: dict[str, Kind] = {name: Tokens() for name in undeclared if name.endswith("input_ids")}
        for name in inferred:
            if undeclared[name].values.ndim > 1:
                raise DataError(f'the column "{name}" has several dimensions; expected a flat list of token ids.')
        streams = [name for name in self.columns if isinstance(inferred.get(name) or self.kinds.get(name), Tokens)]
        for name in undeclared.keys() - inferred.keys():
            pad = IGNORE if name == "labels" else 0
            as_long = [each for each in streams if np.array_equal(undeclared[name].offsets, self.ragged(each).offsets)]
            is_vector = undeclared[name].values.ndim == 1 and _NAMES_A_VECTOR.search(name)
            per_token = as_long and not is_vector
            inferred[name] = PerToken(_likeliest_stream(name, as_long), pad) if per_token else VariableArray(pad)
        return self.with_columns({}, inferred)

    def check_lengths(self) -> None:
        """Raise a `DataError` unless every per-token column has as many values as its stream has tokens."""
        for name in self.columns:
            kind = self.kind(name)
            if not isinstance(kind, PerToken):
                continue
            if kind.of not in self.columns:
                raise DataError(f'the column "{name}" runs along "{kind.of}", which the example does not have.')
            lengths, expected = self.ragged(name).lengths, self.ragged(kind.of).lengths
            if len(wrong := np.flatnonzero(lengths != expected)):
                raise DataError(
                    f'the column "{name}" has {lengths[wrong[0]]} values, but "{kind.of}" has {expected[wrong[0]]} '
                    "tokens. Give it one value a token."
                )


def _likeliest_stream(column: str, streams: list[str]) -> str:
    """Prefer the stream whose name the column's begins with, as `decoder_attention_mask` does, and then `input_ids`."""
    named = [stream for stream in streams if column.startswith(stream.removesuffix("input_ids"))]
    return max(named, key=len) if named else streams[0]


def public_names(names: Collection[str]) -> list[str]:
    return [name for name in names if not name.startswith("_")]


def common_form(name: str, pieces: Sequence[Examples]) -> tuple[Kind, list[Column]]:
    """Return the one kind that a column has in all the pieces, and each piece's column in a form that can be joined."""
    kind, columns = pieces[0].kind(name), [piece.columns[name] for piece in pieces]
    others = [other for piece in pieces[1:] if (other := piece.kind(name)) != kind]
    if others and all(isinstance(each, PerToken | VariableArray) for each in (kind, *others)):
        # It was not declared, and in some piece its lengths agreed with those of a stream only by chance.
        kind, others = VariableArray(getattr(kind, "pad", 0), kept=kind.kept), []
    arrays = [values for values in map(flat_values, columns) if len(values)]
    shapes = {values.shape[1:] for values in arrays}
    becomes_float = kind.kept and len({values.dtype.kind == "f" for values in arrays}) > 1
    if not others and len(shapes) <= 1 and not (becomes_float and not all(map(fits_float32, arrays))):
        return kind, [_with_shape(column, *shapes) for column in columns] if any(shapes) else columns
    if kind.kept:
        return Object(kept=True), [make_column(name, piece.values(name), Object()) for piece in pieces]
    found = f"the kinds {kind} and {others[0]}" if others else f"the shapes {' and '.join(map(str, sorted(shapes)))}"
    raise DataError(f'the column "{name}" has {found}. Give every example the same columns and types.')


def _with_shape(column: Column, shape: tuple[int, ...]) -> Column:
    """A column of empty lists does not know the shape of the items that it lacks."""
    if isinstance(column, Ragged) and not len(column.values):
        return column.with_values(column.values.reshape(0, *shape))
    return column

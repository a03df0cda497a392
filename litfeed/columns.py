"""Turning the Python values of one column into flat arrays, and back."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.kinds import Bytes, FixedArray, Kind, Object, PerToken, Scalar, Text, Tokens, VariableArray
from litfeed.ragged import Array, Ragged, offsets_of

Column = Ragged | Array
"""`Ragged` where examples differ in length, which includes text and bytes. Otherwise an array with a row an example."""

_EXPECTED = {
    Tokens: "a flat list of token ids",
    PerToken: "a list of numbers, or of arrays of one shape",
    VariableArray: "a list of numbers, or of arrays of one shape",
    FixedArray: "an array of numbers, of the same shape in every example",
    Scalar: "a number",
    Text: "a string",
    Bytes: "bytes",
    Object: "plain data: text, numbers, bytes, None, and lists and dicts of them",
}
_UNFIT = (TypeError, ValueError, OverflowError, AttributeError, NotImplementedError)


def as_python(value: Any) -> Any:
    """Return an array or a tensor as a list or a number, and any other value as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def kind_of_value(value: Any) -> Kind:
    """Return the plainest kind that holds the value, for a column whose kind nobody declared."""
    value = as_python(value)
    if isinstance(value, str):
        return Text()
    if isinstance(value, bytes):
        return Bytes()
    return VariableArray() if isinstance(value, list | tuple) else Scalar()


def make_column(name: str, values: Sequence[Any], kind: Kind) -> Column:
    """Return one value an example as a column, or raise a `DataError` if they are not of this kind."""
    try:
        return _convert(values, kind)
    except _UNFIT:
        raise DataError(f'the column "{name}" is {excerpt(values[-1])}; expected {_EXPECTED[type(kind)]}.') from None


def make_kept_column(name: str, values: Sequence[Any]) -> tuple[Column, Kind]:
    """Return a column of `keep_columns`: numbers if all of its values are numbers or arrays, and otherwise objects."""
    kind = kind_of_value(values[0])
    if isinstance(kind, Scalar | VariableArray):
        try:
            return _convert(list(map(as_python, values)), kind), type(kind)(kept=True)
        except _UNFIT:
            pass
    return make_column(name, values, Object()), Object(kept=True)


def column_values(column: Column, kind: Kind) -> list[Any]:
    """Return the column as one Python value an example."""
    if not isinstance(column, Ragged):
        return column.tolist()
    if isinstance(kind, Text):
        return [item.tobytes().decode() for item in column]
    if isinstance(kind, Bytes):
        return [item.tobytes() for item in column]
    if isinstance(kind, Object):
        return [msgspec.msgpack.decode(item.data) for item in column]
    return [item.tolist() for item in column]


def flat_values(column: Column) -> Array:
    """Return the array that holds the column's numbers."""
    return column.values if isinstance(column, Ragged) else column


def _convert(values: Sequence[Any], kind: Kind) -> Column:
    if isinstance(kind, Text):
        return _byte_strings([value.encode() for value in values])
    if isinstance(kind, Bytes):
        return _byte_strings(values)
    if isinstance(kind, Object):
        return _byte_strings(list(map(msgspec.msgpack.Encoder(enc_hook=lambda value: value.tolist()).encode, values)))
    column = np.array(list(map(as_python, values))) if isinstance(kind, Scalar | FixedArray) else _sequences(values)
    numbers = flat_values(column)
    if numbers.dtype.kind not in ("iu" if isinstance(kind, Tokens) else "biuf"):
        raise TypeError
    if isinstance(kind, Scalar | Tokens) and numbers.ndim != 1:
        raise ValueError
    numbers = _cast(numbers, "int32" if isinstance(kind, Tokens) else kind.dtype)
    return column.with_values(numbers) if isinstance(column, Ragged) else numbers


def _cast(numbers: Array, dtype: str | None) -> Array:
    """Return the numbers in `dtype`. Floats may be rounded, but no whole number may change."""
    if dtype is None:
        return numbers
    cast = numbers.astype(dtype, copy=False)
    if cast.dtype.kind != "f" and not np.array_equal(cast, numbers):
        raise ValueError
    return cast


def _sequences(values: Sequence[Any]) -> Ragged:
    if all(isinstance(value, np.ndarray) for value in values) and any(map(len, values)):
        return Ragged(np.concatenate([value for value in values if len(value)]), offsets_of(list(map(len, values))))
    lists = list(map(as_python, values))
    if not all(isinstance(items, list | tuple) for items in lists):
        raise TypeError
    return Ragged.from_lists(lists)


def _byte_strings(items: Sequence[bytes]) -> Ragged:
    return Ragged(np.frombuffer(b"".join(items), np.uint8), offsets_of(list(map(len, items))))

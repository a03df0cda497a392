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
    Object: "plain data: text, numbers of up to 64 bits, bytes, None, and lists and dicts of them",
}
_UNFIT = (TypeError, ValueError, OverflowError, AttributeError, RuntimeError)
_EXACT_IN_FLOAT32 = 2**24


class _DoesNotFit(ValueError):
    """The values have the right form, but their dtype cannot hold them."""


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
    except _DoesNotFit as error:
        raise DataError(f'the column "{name}" is {excerpt(values[-1])}, which {error}.') from None
    except _UNFIT:
        expected = _EXPECTED[type(kind)]
        if len(values) > 1:
            expected += f", like the earlier {excerpt(as_python(values[0]))}"
        raise DataError(f'the column "{name}" is {excerpt(values[-1])}; expected {expected}.') from None


def make_kept_column(name: str, values: Sequence[Any]) -> tuple[Column, Kind]:
    """Return a column of `keep_columns`: numbers if all of its values are numbers or arrays, and otherwise objects."""
    kind = kind_of_value(values[0])
    if isinstance(kind, Scalar | VariableArray):
        try:
            column = _convert(list(map(as_python, values)), kind)
        except _UNFIT:
            pass
        else:
            if flat_values(column).dtype.kind != "f" or fits_float32(flat_values(column)):
                return column, type(kind)(kept=True)
    return make_column(name, values, Object()), Object(kept=True)


def fits_float32(numbers: Array) -> bool:
    """Whether a batch's float32 keeps the whole part of each number, which it would not of a timestamp or an id."""
    return not (np.isfinite(numbers) & (np.abs(numbers) > _EXACT_IN_FLOAT32)).any()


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
    if numbers.dtype == np.uint64:
        numbers = _cast(numbers, "int64")  # as a batch holds it
    numbers = _cast(numbers, "int32" if isinstance(kind, Tokens) else kind.dtype)
    pad = getattr(kind, "pad", None)
    if pad and not can_hold(numbers.dtype, pad):
        numbers = numbers.astype(np.int64 if float(pad).is_integer() else np.float64)
    return column.with_values(numbers) if isinstance(column, Ragged) else numbers


def can_hold(dtype: np.dtype[Any], pad: float) -> bool:
    """Whether a batch of a column of this dtype can be padded with this value."""
    if dtype.kind == "b":
        return pad in (0, 1)
    return dtype.kind == "f" or float(pad).is_integer()


def _cast(numbers: Array, dtype: str | None) -> Array:
    """Return the numbers in `dtype`. A float may round them, but none may overflow, or lose its fraction."""
    if dtype is None:
        return numbers
    with np.errstate(over="ignore", invalid="ignore"):
        cast = numbers.astype(dtype, copy=False)
    changed = np.isinf(cast) & np.isfinite(numbers) if cast.dtype.kind == "f" else cast != numbers
    if changed.any():
        raise _DoesNotFit(f"holds {numbers[changed][0]}, and its dtype {dtype} cannot")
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

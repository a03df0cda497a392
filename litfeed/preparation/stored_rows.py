"""Storing a source's row so that it comes back with the same types. There is no pickle: a cache may be shared."""

import datetime
import decimal
import uuid
import zoneinfo
from typing import Any

import msgspec
import numpy as np
import torch

from litfeed.sources import Row
from litfeed.sources.labelled import ClassNumber, ClassNumbers
from litfeed.sources.part import Fragment

_SEQUENCES: dict[str, type] = {kind.__name__: kind for kind in (list, tuple)}
_AS_TEXT: dict[str, type] = {
    kind.__name__: kind for kind in (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID)
}
_WITH_ATTRIBUTES: dict[str, type] = {kind.__name__: kind for kind in (ClassNumber, ClassNumbers, Fragment)}


def pack_row(row: Row) -> bytes | None:
    """Return None for a row with a value that would not come back as it is."""
    try:
        return msgspec.msgpack.encode(_tagged(row))
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def unpack_row(data: bytes) -> Row:
    return _untagged(msgspec.msgpack.decode(data))


def _tagged(value: Any) -> Any:
    """Return a plain value as it is, and any other as a list that starts with the name of its type."""
    kind, name = type(value), type(value).__name__
    if value is None or kind in (bool, int, float, str, bytes):
        return value
    if kind is dict:
        return [name, [[_tagged(key), _tagged(item)] for key, item in value.items()]]
    if kind in _SEQUENCES.values():
        return [name, list(map(_tagged, value))]
    if kind in _AS_TEXT.values():
        return [name, msgspec.to_builtins(value)]
    if kind in _WITH_ATTRIBUTES.values():
        return [name, _tagged(kind.__bases__[0](value)), vars(value)]
    if kind is datetime.datetime or (name == "Timestamp" and kind.__module__.startswith("pandas")):
        return [name, value.isoformat(), getattr(value.tzinfo, "key", None) or getattr(value.tzinfo, "zone", None)]
    if kind is torch.Tensor:
        return [name, _tagged(value.numpy())]
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufU":
        return ["array" if kind is np.ndarray else "number", value.tobytes(), value.dtype.str, value.shape]
    raise TypeError(name)


def _untagged(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    name, content, *details = stored
    if name == "dict":
        return {_untagged(key): _untagged(item) for key, item in content}
    if name in _SEQUENCES:
        return _SEQUENCES[name](map(_untagged, content))
    if name in _AS_TEXT:
        return msgspec.convert(content, _AS_TEXT[name])
    if name in _WITH_ATTRIBUTES:
        value = _WITH_ATTRIBUTES[name](_untagged(content))
        vars(value).update(details[0])
        return value
    if name in ("datetime", "Timestamp"):
        return _moment(name, content, *details)
    if name == "Tensor":
        return torch.from_numpy(_untagged(content))
    array = np.frombuffer(content, details[0]).reshape(details[1]).copy()
    return array if name == "array" else array[()]


def _moment(name: str, text: str, zone: str | None) -> datetime.datetime:
    if name == "Timestamp":  # what Arrow makes of nanoseconds, where pandas is installed
        import pandas

        moment = pandas.Timestamp(text)
    else:
        moment = datetime.datetime.fromisoformat(text)
    return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment

"""Lists and dicts that refuse changes, for the settings of a `Source`."""

from collections.abc import Mapping
from typing import Any, NoReturn

from litfeed.errors import DataError


def refuse_change(*_arguments: Any, **_options: Any) -> NoReturn:
    raise DataError(
        "A Source cannot be changed, since a DataModule may have read it already. Make a copy with "
        "`with_options`, and set the DataModule's option again: data.source = [source.with_options(weight=2), ...]."
    )


class ReadOnlyList(list[Any]):
    append = extend = insert = remove = pop = clear = sort = reverse = refuse_change
    __setitem__ = __delitem__ = __iadd__ = __imul__ = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyList, (list(self),)


class ReadOnlyDict(dict[Any, Any]):
    update = setdefault = pop = popitem = clear = refuse_change
    __setitem__ = __delitem__ = __ior__ = refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return ReadOnlyDict, (dict(self),)


def read_only(value: Any) -> Any:
    """Return a copy of nested lists and dicts that refuses changes."""
    if isinstance(value, Mapping):
        return ReadOnlyDict({key: read_only(inner) for key, inner in value.items()})
    return ReadOnlyList(map(read_only, value)) if isinstance(value, list) else value

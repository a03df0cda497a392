"""How labels are stored: a hash of each class name, for quick counting, and the names that the hashes stand for."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from xxhash import xxh3_64_intdigest

from litfeed.columns import Column, make_column
from litfeed.datamodules.supervised.labels.reading import Label, class_name
from litfeed.kinds import Kind, Text
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.store import Store

KEYS = "_label_keys"
"""The hash of each of an example's class names."""
IS_LIST = "_label_is_list"
"""Whether the label was written as a list, which makes the task multi-label."""
VALUE = "_label_value"
"""The label as a number, or NaN."""
LABEL_WEIGHTS = "_label_weights"
"""How far each of an example's classes applies. Empty unless its labels are soft."""
_NAMES = "_label_names"
_DECLARED = "_label_declared"
LABEL_KINDS: dict[str, Kind] = {_NAMES: Text(), _DECLARED: Text()}

_ALL = slice(None)
_NO_LABEL = Label(())


def label_columns(labels: Sequence[Label | None]) -> dict[str, Column]:
    """Return the columns that store one label an example."""
    found = [label or _NO_LABEL for label in labels]
    names = [label.names for label in found]
    keys = {name: _key(name) for name in set(chain.from_iterable(names))}
    values = {name: number_of(name) for name in keys}
    offsets = offsets_of(list(map(len, names)))
    # Rows share one list of declared classes, which is stored with only the last of them.
    declared = [""] * len(found)
    for index in {id(label.declared): index for index, label in enumerate(found)}.values():
        declared[index] = "\0".join(map(class_name, found[index].declared))
    joined_names = [own[0] if len(own) == 1 else "\0".join(dict.fromkeys(own)) for own in names]
    return {
        KEYS: Ragged(np.fromiter(map(keys.__getitem__, chain.from_iterable(names)), np.uint64, offsets[-1]), offsets),
        IS_LIST: np.array([label.is_list for label in found]),
        VALUE: np.array([values[own[0]] if len(own) == 1 else np.nan for own in names]),
        _NAMES: make_column(_NAMES, joined_names, Text()),
        _DECLARED: make_column(_DECLARED, declared, Text()),
        LABEL_WEIGHTS: Ragged.from_lists([label.weights for label in found], np.float32),
    }


def names_in(store: Store, examples: Array | slice = _ALL) -> dict[int, tuple[str, int]]:
    """Return each distinct key of these examples, ascending → its name and the first example that has it."""
    keys = store.examples.ragged(KEYS)
    chosen = np.zeros(len(keys), bool)
    chosen[examples] = True
    places = np.flatnonzero(chosen.repeat(keys.lengths))
    distinct, firsts = np.unique(keys.values[places], return_index=True)
    owners = (keys.offsets.searchsorted(places[firsts], "right") - 1).tolist()
    names = {_key(name): name for owner in set(owners) for name in _read(store, _NAMES, owner)}
    return {key: (names[key], owner) for key, owner in zip(distinct.tolist(), owners, strict=True)}


def counts_in(store: Store) -> dict[str, int]:
    """Return how often each name occurs."""
    _, counts = np.unique(store.examples.ragged(KEYS).values, return_counts=True)
    return {name: count for (name, _), count in zip(names_in(store).values(), counts.tolist(), strict=True)}


def declared_in(store: Store) -> list[str]:
    declaring = np.flatnonzero(store.examples.ragged(_DECLARED).lengths).tolist()
    return list(dict.fromkeys(name for example in declaring for name in _read(store, _DECLARED, example)))


def _key(name: str) -> int:
    return xxh3_64_intdigest(name.encode())


def number_of(name: str) -> float:
    try:
        return float(name) if "_" not in name else np.nan
    except ValueError:
        return np.nan


def _read(store: Store, column: str, example: int) -> list[str]:
    return store.examples.ragged(column)[example].tobytes().decode().split("\0")

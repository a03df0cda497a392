"""Encoding a chunk whose records are of several kinds, each kind in one call."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np

from litfeed.events import RowEvents
from litfeed.examples import ROW, Examples

Group = TypeVar("Group", bound=Hashable)


def encode_by_group(
    records: list[Any],
    groups: Sequence[Group],
    encode: Callable[[Group, list[Any], RowEvents], Examples],
    events: RowEvents,
) -> Examples:
    """Return the examples of all the groups, with `ROW` and the events pointing into `records` again.

    Args:
        records: The records of a chunk.
        groups: The group of each record.
        encode: Takes a group, its records and a list for their events.
        events: The chunk's events.
    """
    distinct = list(dict.fromkeys(groups))
    if len(distinct) == 1:
        return encode(distinct[0], records, events)
    pieces = []
    for group in distinct:
        positions = [index for index, own in enumerate(groups) if own == group]
        own_events = RowEvents()
        examples = encode(group, [records[index] for index in positions], own_events)
        events += [(positions[index], event) for index, event in own_events]
        if len(examples):
            pieces.append(examples.with_columns({ROW: np.array(positions)[examples.numbers(ROW)]}))
    return Examples.concatenate(pieces)

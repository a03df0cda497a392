"""What became of every row. Rows are numbered as in the store, unless a name says "source"."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from litfeed.events import ROW_STATUSES, RowEvent, Status
from litfeed.examples import CONTINUES
from litfeed.inspection.report import Cause, Place, RowCounts
from litfeed.ragged import Array
from litfeed.splits import Split, View, WindowView
from litfeed.store import Store

_MOST_PLACES = 1000


def source_row_numbers(store: Store) -> Array:
    """Return each stored row's number in its source. In a sample, a row that gave no example has -1."""
    if not store.is_sample:
        return np.arange(store.row_count)
    numbers = np.full(store.row_count, -1)
    numbers[store.rows] = store.source_rows
    return numbers


def places_of(store: Store, rows: Array) -> list[Place]:
    """Return the places of these rows, up to the most that a report holds."""
    rows = rows[:_MOST_PLACES]
    numbers = source_row_numbers(store)[rows] if store.is_sample else rows
    return [Place(number, store.place(row)) for number, row in zip(numbers.tolist(), rows.tolist(), strict=True)]


def views_by_store(splits: Iterable[Split]) -> dict[Store, dict[str, View]]:
    """Return each store's views, by the name of their split."""
    found: dict[Store, dict[str, View]] = {}
    for split in splits:
        for view in split.views:
            found.setdefault(view.store, {})[split.name] = view
    return found


def rows_by_event(store: Store, views: Iterable[View]) -> dict[RowEvent, Array]:
    """Return the events of encoding and those of the views together, each with its rows."""
    found = store.row_events()
    for view in views:
        for event, rows in view.events.items():
            found[event] = np.union1d(found.get(event, rows), rows)
    return found


def used_rows(view: View) -> Array:
    """Return the rows that the view serves, in whole or in part."""
    if isinstance(view, WindowView):  # a window names only the row that it starts in
        return view.selection.rows
    return np.unique(view.stored_rows())


def count_with_status(view: View, status: Status) -> int:
    """Return how many of the view's own rows had an event with this status."""
    groups = [rows for event, rows in rows_by_event(view.store, [view]).items() if event.status == status]
    return int(np.isin(view.selection.rows, np.concatenate(groups)).sum()) if groups else 0


def count_rows(store: Store, views: Collection[View]) -> RowCounts:
    """Return how many of a store's rows were used, bad, dropped and cut, and why."""

    def count_distinct(groups: Iterable[Array]) -> int:
        is_counted = np.zeros(store.row_count, bool)
        for rows in groups:
            is_counted[rows] = True
        return int(is_counted.sum())

    events = rows_by_event(store, views)
    causes = [
        Cause(event.status, event.code, event.cause, len(rows), places_of(store, rows))
        for event, rows in events.items()
        if len(rows)
    ]
    parts = store.manifest.parts
    return RowCounts(
        name=parts[0].name if len(parts) == 1 else store.source,
        read=store.row_count,
        used=count_distinct(map(used_rows, views)),
        bad=count_distinct(rows for event, rows in events.items() if event.status == "bad"),
        dropped=count_distinct(rows for event, rows in events.items() if event.status == "dropped"),
        cut=count_distinct(rows for event, rows in events.items() if event.status == "cut"),
        causes=sorted(causes, key=lambda cause: (ROW_STATUSES.index(cause.fate), -cause.rows)),
    )


class Duplicates:
    """Equal rows, within a split and between splits. Rows are equal when the hashes that decide their split are.

    Attributes:
        repeated: For each view, the rows that repeat an earlier row of their split.
        leaked: For each view and each later split, the rows that the later split also holds.
    """

    def __init__(self, splits: Sequence[Split]) -> None:
        self.repeated: dict[View, Array] = {}
        self.leaked: dict[View, dict[str, Array]] = {}
        later_hashes: dict[str, Array] = {}
        for split in reversed(splits):
            rows = {view: _rows_to_compare(view) for view in split.views}
            hashes = {view: view.store.hashes[rows[view]] for view in split.views}
            all_hashes = np.concatenate(list(hashes.values()))
            distinct, firsts = np.unique(all_hashes, return_index=True)
            is_repeat = np.ones(len(all_hashes), bool)
            is_repeat[firsts] = False
            start = 0
            for view, own in rows.items():
                self.repeated[view] = own[is_repeat[start : start + len(own)]]
                self.leaked[view] = {name: own[np.isin(hashes[view], later)] for name, later in later_hashes.items()}
                start += len(own)
            later_hashes = {split.name: distinct} | later_hashes


def _rows_to_compare(view: View) -> Array:
    """Return the used rows that start a document. The pieces of one document share a hash without being copies."""
    rows, store = used_rows(view), view.store
    if view.selection.share[0] > 0:  # the held-out tail of documents whose head is in another split
        return rows[:0]
    if CONTINUES in store.examples.columns:
        return rows[~np.isin(rows, store.rows[store.examples.numbers(CONTINUES)])]
    return rows

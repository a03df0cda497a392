"""Where every row went."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from litfeed.events import ROW_STATUSES, RowEvent
from litfeed.examples import CONTINUES, SOURCE_ROW
from litfeed.inspection.facts import Cause, Input, Place
from litfeed.ragged import Array
from litfeed.splits import Split, View, WindowView
from litfeed.store import Store

_MOST_PLACES = 1000


def row_ids(store: Store) -> Array:
    """Each stored row's number in its source. Of a store that holds a draw, -1 for a row that gave no example."""
    if SOURCE_ROW not in store.examples.columns:
        return np.arange(store.row_count)
    numbers = np.full(store.row_count, -1)
    numbers[store.rows] = store.examples.numbers(SOURCE_ROW)
    return numbers


def stored_rows(view: View) -> Array:
    """Each example's row in the store."""
    if SOURCE_ROW not in (stored := view.store.examples).columns:
        return view.rows
    return view.store.rows[stored.numbers(SOURCE_ROW).searchsorted(view.rows)]


def places(store: Store, rows: Array) -> list[Place]:
    rows = rows[:_MOST_PLACES]
    numbers = row_ids(store)[rows] if SOURCE_ROW in store.examples.columns else rows
    return [Place(number, store.place(row)) for number, row in zip(numbers.tolist(), rows.tolist(), strict=True)]


def views_by_store(splits: Iterable[Split]) -> dict[Store, dict[str, View]]:
    found: dict[Store, dict[str, View]] = {}
    for split in splits:
        for view in split.views:
            found.setdefault(view.store, {})[split.name] = view
    return found


def noted_rows(store: Store, views: Iterable[View]) -> dict[RowEvent, Array]:
    """What the encoder and the length limit did, together."""
    noted = store.row_events()
    for view in views:
        noted |= {note: np.union1d(noted.get(note, rows), rows) for note, rows in view.events.items()}
    return noted


def used_rows(view: View) -> Array:
    """A window names only the row that it starts in."""
    return view.selection.rows if isinstance(view, WindowView) else np.unique(stored_rows(view))


def count_fate(view: View, fate: str) -> int:
    """How many of the view's own rows met it."""
    noted = [rows for note, rows in noted_rows(view.store, [view]).items() if note.status == fate]
    return int(np.isin(view.selection.rows, np.concatenate(noted)).sum()) if noted else 0


def account(store: Store, views: Mapping[str, View]) -> Input:
    noted = noted_rows(store, views.values())
    fates = {fate: np.zeros(store.row_count, bool) for fate in (*ROW_STATUSES, "used")}
    for note, rows in noted.items():
        fates[note.status][rows] = True
    for view in views.values():
        fates["used"][used_rows(view)] = True
    causes = [
        Cause(note.status, note.cause, len(rows), places(store, rows)) for note, rows in noted.items() if len(rows)
    ]
    parts = store.manifest.parts
    return Input(
        name=parts[0].name if len(parts) == 1 else store.source,
        read=store.row_count,
        **{fate: int(fates[fate].sum()) for fate in ("used", "bad", "dropped", "cut")},
        causes=sorted(causes, key=lambda cause: (ROW_STATUSES.index(cause.fate), -cause.rows)),
    )


class Twins:
    """Equal rows, within a split and between splits. Rows are equal when the fields that the task reads are."""

    def __init__(self, splits: Sequence[Split]) -> None:
        self.repeated: dict[View, Array] = {}
        """The rows that repeat an earlier row of their split."""
        self.leaked: dict[View, dict[str, Array]] = {}
        """The rows that stand in a later split too."""
        later: dict[str, Array] = {}
        for split in reversed(splits):
            rows = [_whole_documents(view) for view in split.views]
            hashes = [view.store.hashes[own] for view, own in zip(split.views, rows, strict=True)]
            distinct, firsts = np.unique(np.concatenate(hashes), return_index=True)
            repeats = np.ones(sum(map(len, rows)), bool)
            repeats[firsts] = False
            for view, own, own_hashes in zip(split.views, rows, hashes, strict=True):
                self.repeated[view], repeats = own[repeats[: len(own)]], repeats[len(own) :]
                self.leaked[view] = {name: own[np.isin(own_hashes, theirs)] for name, theirs in later.items()}
            later = {split.name: distinct} | later


def _whole_documents(view: View) -> Array:
    """The pieces of one document share a hash, as do its head and its tail, without being copies of each other."""
    rows, store = used_rows(view), view.store
    if view.selection.share[0] > 0:
        return rows[:0]
    if CONTINUES in store.examples.columns:
        return rows[~np.isin(rows, store.rows[store.examples.numbers(CONTINUES)])]
    return rows

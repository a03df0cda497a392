"""What setup logs about the splits, so that nothing is lost in silence."""

from collections import Counter
from collections.abc import Iterable, Iterator

from litfeed.errors import printable
from litfeed.splits.split import Split
from litfeed.store import Store

_BAD_ROWS_LISTED = 20
_UNREAD_LISTED = 100


def describe_splits(splits: Iterable[Split]) -> Iterator[str]:
    """Yield the sizes, the rows that were dropped or cut, the bad rows, and what was left unread or guessed."""
    distinct: dict[int, Split] = {}
    for split in splits:
        if split.name != "minitrain":
            distinct.setdefault(id(split.views[0]), split)  # a calibration set serves under two names
    if not distinct:
        return
    yield "; ".join(f"{s.name}: {len(s):,} examples, {s.count_tokens():,} tokens" for s in distinct.values())
    views = [view for split in distinct.values() for view in split.views]
    stores = list(dict.fromkeys(view.store for view in views))
    counts: Counter[tuple[str, str]] = Counter()
    bad_rows = []
    for store in stores:
        for event, rows in store.row_events().items():
            if event.status == "bad":
                counts["dropped", "bad"] += len(rows)
                bad_rows += [(store, row, event.cause) for row in rows[:_BAD_ROWS_LISTED]]
            else:
                counts[event.status, event.cause] += len(rows)
    for view in views:
        for event, rows in view.events.items():
            counts[event.status, event.cause] += len(rows)
    if counts:
        listed = "; ".join(f"{status}: {count:,} ({cause})" for (status, cause), count in sorted(counts.items()))
        yield printable(f"rows {listed}")
    for store, row, cause in bad_rows[:_BAD_ROWS_LISTED]:
        yield printable(f"skipped {store.place(row)}: {cause}")
    for store in stores:
        guesses = [guess for view in views if view.store is store for guess in view.guesses]
        if line := describe_reading(store, guesses):
            yield printable(f"{store.source}: {line}")


def describe_reading(store: Store, more_guesses: Iterable[str] = ()) -> str:
    """Return all that was left unread of a source, and all that was guessed about it, as one line."""
    unread = store.causes("unread")
    shown = ", ".join(unread[:_UNREAD_LISTED])
    if len(unread) > _UNREAD_LISTED:
        shown += f" and {len(unread) - _UNREAD_LISTED} more"
    guesses = dict.fromkeys([*store.causes("guess"), *more_guesses])
    return "; ".join([f"not read: {shown}", *guesses] if unread else guesses)

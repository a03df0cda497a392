"""What setup says about the data. Nothing is lost in silence."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from litfeed.collators import Collator
from litfeed.errors import printable
from litfeed.events import RowEvent
from litfeed.loading import Schedule
from litfeed.ragged import Ragged
from litfeed.splits import Split
from litfeed.store import Store

_BAD_ROWS_LISTED = 20
_UNREAD_LISTED = 100


def describe_splits(splits: Iterable[Split]) -> Iterator[str]:
    distinct: dict[int, Split] = {}
    for split in splits:
        distinct.setdefault(id(split.views[0]), split)  # one set may serve under two names
    if not (splits := [split for split in distinct.values() if split.name != "minitrain"]):
        return
    yield "; ".join(f"{s.name}: {len(s):,} examples, {int(s.lengths.sum()):,} tokens" for s in splits)
    views = [view for split in splits for view in split.views]
    counts: Counter[RowEvent] = Counter()
    bad = []
    stores = {view.store.folder: view.store for view in views}.values()
    for store in stores:
        for event, rows in store.noted_rows().items():
            counts[RowEvent("dropped", "other", "bad") if event.status == "bad" else event] += len(rows)
            bad += [(store, row, event.cause) for row in rows[:_BAD_ROWS_LISTED] if event.status == "bad"]
    for view in views:
        counts.update({event: len(rows) for event, rows in view.events.items()})
    if counts:
        yield printable(
            "rows " + "; ".join(f"{event.status}: {n:,} ({event.cause})" for event, n in sorted(counts.items()))
        )
    for store, row, cause in bad[:_BAD_ROWS_LISTED]:
        yield printable(f"skipped {store.place(row)}: {cause}")
    for store in stores:
        guesses = [guess for view in views if view.store.folder == store.folder for guess in view.guesses]
        if line := describe_reading(store, guesses):
            yield printable(f"{store.manifest.source}: {line}")


def describe_reading(store: Store, more_guesses: Iterable[str] = ()) -> str:
    """All that was left unread of a source, and all that was guessed about it."""
    unread = store.reading_notes("unread")
    shown = ", ".join(unread[:_UNREAD_LISTED])
    if len(unread) > _UNREAD_LISTED:
        shown += f" and {len(unread) - _UNREAD_LISTED} more"
    guesses = dict.fromkeys([*store.reading_notes("guess"), *more_guesses])
    return "; ".join([f"not read: {shown}", *guesses] if unread else guesses)


def describe_growth(split: Split) -> Iterator[str]:
    """Where a template rewrites history, a chat's later examples repeat its earlier turns."""
    once = 0
    for view in split.views:
        is_last = np.append(view.rows[1:] != view.rows[:-1], True)[: len(view)]
        once += int(view.lengths[is_last].sum())
    if (factor := split.lengths.sum() / max(once, 1)) > 1.005:
        yield (
            f"the template rewrites history, so chats became several examples with {factor:.2f}x the tokens; "
            'history="single" keeps one example a chat'
        )


def describe_schedule(schedule: Schedule, accumulate: int) -> Iterator[str]:
    if schedule.split.name == "train":
        tokens = schedule.tokens_per_step * accumulate
        yield f"{schedule.steps:,} batches an epoch at world size {schedule.world_size}; {tokens:,.0f} tokens a step"
    if schedule.mixture is None and (fillers := schedule.steps * schedule.world_size - len(schedule.split)) > 0:
        yield f"{schedule.split.name}: {fillers} filler rows keep the ranks in step; data.real_rows(batch) masks them"


def describe_shapes(schedules: Sequence[Schedule], collator: Collator) -> Iterator[str]:
    """What giving batches their shape adds to the examples of the first epoch, or takes from them."""
    split, epochs = schedules[0].split, [schedule.epoch(0) for schedule in schedules]
    batches = Ragged.concatenate([epoch.plan.batches.with_values(split.lengths[epoch.examples]) for epoch in epochs])
    if collator.height and (fillers := int((collator.height - batches.lengths.clip(1)).sum())):
        yield f"{split.name}: {fillers:,} filler rows keep every batch {collator.height} high"
    tokens, widths = int(batches.values.sum()), collator.widths(batches)
    if widths is not None and (change := int(widths @ batches.lengths) - tokens):
        what = f"cuts {-change:,} tokens" if collator.cuts else f"adds {change:,} tokens of padding"
        yield f"{split.name}: {type(collator).__name__} {what} ({abs(change) / max(tokens, 1):.1%} of {tokens:,})"

"""How long the examples are before the limit, and what other limits would lose."""

import re

import numpy as np

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.examples import CONTINUES
from litfeed.fingerprint import fingerprint
from litfeed.inspection.facts import Bin, Lengths, Limit
from litfeed.inspection.opening import UNLIMITED, attempt, forgiving_overflow, reviewed, variant
from litfeed.inspection.scan import Scan, widths_of
from litfeed.inspection.vocabulary import Vocabulary, streams
from litfeed.ragged import Array
from litfeed.splits import Split, View

_MOST_BINS = 14
_MOST_LIMITS = 8
_LIMITED = ("dropped", "cut", "kept")


def measure(data: DataModule, split: Split, max_length: int | None, vocabulary: Vocabulary) -> Lengths:
    if data.make_splitter().window:
        lengths, limits = np.concatenate([_documents(view) for view in split.views if len(view)]), []
    elif _limits_while_encoding(data):
        whole = _encoded_whole(data, split, max_length)
        widths = _widths(whole, vocabulary)
        lengths = widths.max(axis=0)
        limits = [_reckon(data, whole, widths, limit) for limit in _candidates(data, split, lengths, max_length)]
    else:
        whole = _under(data, split, UNLIMITED)
        lengths = whole.lengths if _has_one_stream(whole) else _widths(whole, vocabulary).max(axis=0)
        limits = [_try(data, whole, limit) for limit in _candidates(data, split, lengths, max_length)]
    median, p99 = np.percentile(lengths, [50, 99], method="higher").tolist()
    unit = "documents" if data.make_splitter().window else "examples"
    return Lengths(unit, median, p99, int(lengths.max()), max_length, _histogram(lengths), limits)


def _documents(view: View) -> Array:
    stored, chosen = view.store.examples, view.selection.examples
    lengths = stored.ids.lengths[chosen]
    if CONTINUES not in stored.columns:
        return lengths
    return np.add.reduceat(lengths, np.union1d(0, np.flatnonzero(~stored.numbers(CONTINUES)[chosen])))


def _has_one_stream(split: Split) -> bool:
    return len(streams(split.take(np.zeros(1, np.int64)), None)) == 1


def _widths(split: Split, vocabulary: Vocabulary) -> Array:
    return widths_of([Scan(view, vocabulary) for view in split.views])


def _under(data: DataModule, split: Split, limit: int) -> Split:
    return reviewed(data, split, max_length=limit, overflow=forgiving_overflow(data)).splits[split.name]


def _candidates(data: DataModule, split: Split, lengths: Array, current: int | None) -> list[int]:
    """Powers of two, from about the median to one that holds everything."""
    if not data.overflows or split.name == "predict":  # nothing is lost to the limit, or nothing is trained
        return []
    low, high = int(np.median(lengths)).bit_length() - 1, int(lengths.max() - 1).bit_length()
    powers = np.linspace(max(low, 0), high, _MOST_LIMITS).round().astype(int).tolist()
    return sorted({2**power for power in powers} | ({current} if current else set()))


def _limits_while_encoding(data: DataModule) -> bool:
    if data.encoder:
        return False
    first, second = (fingerprint(variant(data, max_length=limit).make_encoder()) for limit in (512, 1024))
    return first != second


def _encoded_whole(data: DataModule, split: Split, max_length: int | None) -> Split:
    """What the limit cut off is not in the cache, so if it cut anything the source is encoded again without it."""
    causes = (note.cause for view in split.views for note in view.store.row_events() if note.status in _LIMITED)
    if not any(re.search(rf"\b{max_length}\b", cause) for cause in causes):
        return split
    whole = attempt(data, {"max_length": UNLIMITED, "rebuild": False})
    return split if isinstance(whole, DataError) else whole.splits[split.name]


def _reckon(data: DataModule, whole: Split, widths: Array, limit: int) -> Limit:
    """The limit applies to each column of tokens."""
    long = np.flatnonzero(widths.max(axis=0) > limit)
    rows = len(np.unique(whole.rows[long] * len(data.sources) + whole.source_ids(long)))
    if forgiving_overflow(data) == "drop":
        return Limit(limit, rows, 0, float(widths[:, long].sum() / widths.sum()))
    return Limit(limit, 0, rows, float(np.maximum(widths - limit, 0).sum() / widths.sum()))


def _try(data: DataModule, whole: Split, limit: int) -> Limit:
    limited = _under(data, whole, limit)
    dropped, cut = (
        sum(len(rows) for view in limited.views for note, rows in view.events.items() if note.status == fate)
        for fate in ("dropped", "cut")
    )
    return Limit(limit, dropped, cut, 1 - int(limited.targets.sum()) / max(int(whole.targets.sum()), 1))


def _histogram(lengths: Array) -> list[Bin]:
    """Bins end on powers of two, as limits do, and on the points halfway between where there is room for that."""
    shortest, longest = int(lengths.min()), int(lengths.max())
    powers = 2 ** np.arange(max(longest - 1, 0).bit_length() + 1)
    for parts in (4, 2, 1):
        highs = np.unique(np.outer(powers, parts + np.arange(parts)) // parts)
        highs = highs[highs.searchsorted(shortest) : highs.searchsorted(longest) + 1]
        if len(highs) <= _MOST_BINS:
            break
    counts = np.bincount(highs.searchsorted(lengths), minlength=len(highs))
    lows = [shortest, *(highs[:-1] + 1).tolist()]
    return [Bin(*fields) for fields in zip(lows, highs.tolist(), counts.tolist(), strict=True)]

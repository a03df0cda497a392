"""How long the examples are before `max_length` applies, and what other limits would lose."""

import numpy as np

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.events import Status
from litfeed.examples import CONTINUES
from litfeed.fingerprint import fingerprint
from litfeed.inspection.lenient_setup import UNLIMITED, copy_with_same_rows, lenient_overflow, set_up_copy
from litfeed.inspection.report import HistogramBin, LengthStats, LimitLoss
from litfeed.inspection.tokens import blocks_of, stack_lengths
from litfeed.ragged import Array
from litfeed.splits import ExampleView, Split, View
from litfeed.splits.overflow import TOO_LONG

_MOST_BINS = 14
_MOST_LIMITS = 8


def measure_lengths(data: DataModule, split: Split, max_length: int | None) -> LengthStats:
    """Return the lengths in a split. `max_length` is the user's own, which `data` may have had to relax."""
    if data.make_splitter().window:
        lengths = np.concatenate([_document_lengths(view) for view in split.views if len(view)])
        return _summarize("documents", lengths, max_length, [])
    limits_while_encoding = _limits_while_encoding(data)
    uncut = _encode_without_limit(data, split) if limits_while_encoding else _with_limit(data, split, UNLIMITED)
    stream_lengths = stack_lengths([_stream_lengths(view) for view in uncut.views if len(view)])
    lengths = stream_lengths.max(axis=0)
    losses = [
        _estimate_loss(data, uncut, stream_lengths, limit) if limits_while_encoding else _exact_loss(data, uncut, limit)
        for limit in _limits_to_compare(data, split, lengths, max_length)
    ]
    return _summarize("examples", lengths, max_length, losses)


def _summarize(unit: str, lengths: Array, max_length: int | None, losses: list[LimitLoss]) -> LengthStats:
    median, p99 = np.percentile(lengths, [50, 99], method="higher").tolist()
    return LengthStats(unit, median, p99, int(lengths.max()), max_length, _histogram(lengths), losses)


def _document_lengths(view: View) -> Array:
    """Return the length of each document. A long one is stored in several pieces."""
    stored, chosen = view.store.examples, view.selection.examples
    lengths = stored.ids.lengths[chosen]
    if CONTINUES not in stored.columns:
        return lengths
    first_pieces = np.union1d(0, np.flatnonzero(~stored.numbers(CONTINUES)[chosen]))
    return np.add.reduceat(lengths, first_pieces)


def _stream_lengths(view: View) -> dict[str, Array]:
    if isinstance(view, ExampleView):
        return view.stream_lengths()
    found: dict[str, list[Array]] = {}
    for examples in map(view.take, blocks_of(view)):  # other views, such as of pairs, make their streams in `take`
        for stream in examples.streams():
            found.setdefault(stream, []).append(examples.ragged(stream).lengths)
    return {stream: np.concatenate(blocks) for stream, blocks in found.items()}


def _with_limit(data: DataModule, split: Split, limit: int) -> Split:
    return copy_with_same_rows(data, split, max_length=limit, overflow=lenient_overflow(data)).splits[split.name]


def _limits_to_compare(data: DataModule, split: Split, lengths: Array, current: int | None) -> list[int]:
    """Return the current limit, and powers of two from about the median to one that holds everything."""
    if not data.overflows or split.name == "predict":  # nothing is lost to the limit, or nothing is trained
        return []
    lowest_power = max(int(np.median(lengths)).bit_length() - 1, 0)
    highest_power = int(lengths.max() - 1).bit_length()
    limits = {2**power for power in np.linspace(lowest_power, highest_power, _MOST_LIMITS).round().astype(int).tolist()}
    return sorted(limits | {current} if current else limits)


def _limits_while_encoding(data: DataModule) -> bool:
    """Whether the task's Encoder depends on `max_length`, so that the cache holds examples that are already cut."""
    if data.encoder:
        return False
    first, second = (fingerprint(data.with_options(max_length=limit).make_encoder()) for limit in (512, 1024))
    return first != second


def _encode_without_limit(data: DataModule, split: Split) -> Split:
    """Return the split encoded again with no `max_length`; or as it is, if no row met a limit or if that fails."""
    if not any(event.code == TOO_LONG for view in split.views for event in view.store.row_events()):
        return split
    try:
        return set_up_copy(data, max_length=UNLIMITED, rebuild=False).splits[split.name]
    except DataError:
        return split


def _estimate_loss(data: DataModule, uncut: Split, stream_lengths: Array, limit: int) -> LimitLoss:
    """Return the loss from applying the limit to each stream, since encoding again for each limit would be slow."""
    too_long = np.flatnonzero(stream_lengths.max(axis=0) > limit)
    rows = len(np.unique(uncut.rows[too_long] * len(data.sources) + uncut.source_ids(too_long)))
    total = stream_lengths.sum()
    if lenient_overflow(data) == "drop":
        return LimitLoss(limit, rows_dropped=rows, rows_cut=0, lost=float(stream_lengths[:, too_long].sum() / total))
    return LimitLoss(limit, rows_dropped=0, rows_cut=rows, lost=float((stream_lengths - limit).clip(0).sum() / total))


def _exact_loss(data: DataModule, uncut: Split, limit: int) -> LimitLoss:
    """Return the loss from applying the limit, beyond what is lost anyway, as to a stream's own `max_length`."""
    limited = _with_limit(data, uncut, limit)

    def count_new_rows(status: Status) -> int:
        return sum(
            len(np.setdiff1d(_rows_with(after, status), _rows_with(before, status), assume_unique=True))
            for before, after in zip(uncut.views, limited.views, strict=True)
        )

    lost = 1 - int(limited.targets.sum()) / max(int(uncut.targets.sum()), 1)
    return LimitLoss(limit, count_new_rows("dropped"), count_new_rows("cut"), lost)


def _rows_with(view: View, status: Status) -> Array:
    groups = [rows for event, rows in view.events.items() if event.status == status]
    return groups[0] if len(groups) == 1 else np.unique(np.concatenate([np.zeros(0, np.int64), *groups]))


def _histogram(lengths: Array) -> list[HistogramBin]:
    """Return bins that end on powers of two, as limits do. Each doubling has up to four bins, as room allows."""
    shortest, longest = int(lengths.min()), int(lengths.max())
    powers = 2 ** np.arange(max(longest - 1, 0).bit_length() + 1)
    for parts in (4, 2, 1):
        highs = np.unique(np.outer(powers, parts + np.arange(parts)) // parts)
        highs = highs[highs.searchsorted(shortest) : highs.searchsorted(longest) + 1]
        if len(highs) <= _MOST_BINS:
            break
    counts = np.bincount(highs.searchsorted(lengths), minlength=len(highs))
    lows = [shortest, *(highs[:-1] + 1).tolist()]
    return [HistogramBin(*fields) for fields in zip(lows, highs.tolist(), counts.tolist(), strict=True)]

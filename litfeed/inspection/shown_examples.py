"""Examples as text, with the trained tokens marked."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from os.path import commonprefix
from typing import Any

import numpy as np

from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.inspection.formatting import counted
from litfeed.inspection.report import ShownExample, TextPiece
from litfeed.inspection.rows import places_of, rows_by_event, source_row_numbers, views_by_store
from litfeed.inspection.tokens import TokenInfo, label_columns
from litfeed.kinds import IGNORE, LISTED_KINDS, Scalar
from litfeed.ragged import Array
from litfeed.splits import Split, View, WindowView
from litfeed.store import Store

_ROUTINE_COLUMNS = ("attention_mask", "token_type_ids")
_CONTEXT_TOKENS = 6
_LONGEST_PIECE = 400
_MOST_PIECES = 80
_FEWEST_REPEATS_COUNTED = 4


def typical_examples(split: Split, count: int, info: TokenInfo) -> Iterator[ShownExample]:
    """Yield `count` shortened examples, shared among the sources and evenly spaced from each one's first."""
    views = [view for view in split.views if len(view)]
    for number, view in enumerate(views[:count]):
        own_count = min(len(range(number, count, len(views))), len(view))
        for index in np.arange(own_count) * len(view) // own_count:
            row = int(view.stored_rows()[index])
            shown = _show(view.take(np.array([index])), view.store, row, split.name, [], info)
            yield replace(shown, columns={name: _shorten(pieces) for name, pieces in shown.columns.items()})


def examples_of_rows(splits: Sequence[Split], source_rows: Sequence[int], info: TokenInfo) -> Iterator[ShownExample]:
    """Yield all the examples of these rows of each source, in full."""
    stores = views_by_store(splits)
    for number in source_rows:
        found = [(store, int(row)) for store in stores for row in np.flatnonzero(source_row_numbers(store) == number)]
        if not found or number < 0:
            if any(store.is_sample for store in stores):
                raise DataError(f"Row {number} is not among the rows that were drawn. Choose one that `row_id` gives.")
            last = max(source_row_numbers(store).max() for store in stores)
            raise DataError(f"There is no row {number} among the rows read, which are numbered from 0 to {last}.")
        for store, row in found:
            events = rows_by_event(store, stores[store].values())
            notes = [f"{event.status}: {event.cause}" for event, rows in events.items() if row in rows]
            split, examples = _take_row(stores[store], row)
            for example in examples or [Examples({})]:
                yield _show(example, store, row, split, notes, info)


def _take_row(views: Mapping[str, View], row: int) -> tuple[str | None, list[Examples]]:
    """Return the split that serves a row, if any, and the row's examples one by one."""
    for split, view in views.items():
        if row not in view.selection.rows:
            continue
        if isinstance(view, WindowView):  # windows run across rows, so the document is shown
            documents = _take_stored(view, row)
            if len(view) and "labels" in view.take(np.array([0])).columns:
                documents = [Examples({"labels": each.ids} | each.columns, each.kinds) for each in documents]
            return split, documents
        if len(indices := np.flatnonzero(view.stored_rows() == row)):
            return split, [view.take(np.array([index])) for index in indices]
        break
    return None, _take_stored(next(iter(views.values())), row)


def _take_stored(view: View, row: int) -> list[Examples]:
    return [view.served.take(np.array([index])).with_labels() for index in np.flatnonzero(view.store.rows == row)]


def _show(
    example: Examples, store: Store, row: int, split: str | None, notes: list[str], info: TokenInfo
) -> ShownExample:
    streams, labels_of = example.streams(), label_columns(example)
    columns: dict[str, list[TextPiece]] = {}
    for stream in streams:
        ids = example.ragged(stream).values
        labels = example.ragged(labels_of[stream]).values if stream in labels_of else np.full(len(ids), IGNORE)
        columns[stream] = _decode_in_pieces(ids, labels, info)
    left_out = {*streams, *labels_of.values(), *info.internal_columns}
    for name in example.columns:
        is_routine = name in _ROUTINE_COLUMNS and not example.kind(name).kept
        if name not in left_out and not is_routine:
            columns[name] = [TextPiece(_describe_column(example, name, info), trained=name == "labels")]
    tokens = sum(len(example.ragged(stream).values) for stream in streams)
    return ShownExample(places_of(store, np.array([row]))[0], split, tokens, columns, notes)


def _describe_column(example: Examples, name: str, info: TokenInfo) -> str:
    """Return what is shown of one example's value in a column that is not a stream."""
    kind = example.kind(name)
    if name == "labels" and (classes := info.classes_in(example)) is not None:
        return ", ".join(info.class_name(int(number)) for number in classes)
    if name in info.span_masks:
        return info.decode(example.ids.values[example.ragged(name).values > 0])
    if isinstance(kind, LISTED_KINDS):
        value = _without_bytes(example.values(name)[0])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(kind, Scalar):
        number = example.values(name)[0]
        return f"{number:g}" if isinstance(number, float) else str(number)
    array = example.columns[name][0]
    return f"<{array.dtype} array of shape {list(array.shape)}>"


def _without_bytes(value: Any) -> Any:
    """Return the value with all `bytes` in it, at any depth, replaced by their size."""
    if isinstance(value, bytes):
        return f"<{counted(len(value), 'byte')}>"
    if isinstance(value, dict):
        return {str(_without_bytes(key)): _without_bytes(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_bytes(item) for item in value]
    return value


def _decode_in_pieces(ids: Array, labels: Array, info: TokenInfo) -> list[TextPiece]:
    """Decode a stream, starting a new piece where training starts or stops, at a control token and at a tag."""
    if not len(ids):
        return []
    is_trained, is_control = labels != IGNORE, info.is_control(ids)
    has_tag = is_trained if info.class_names else is_trained & (labels != ids)
    starts_piece = (is_trained[1:] != is_trained[:-1]) | has_tag[1:] | has_tag[:-1]
    starts_piece |= (ids[1:] != ids[:-1]) & (is_control[1:] | is_control[:-1])
    pieces = []
    for start, stop in pairwise([0, *(np.flatnonzero(starts_piece) + 1).tolist(), len(ids)]):
        if is_control[start] and stop - start >= _FEWEST_REPEATS_COUNTED:  # such as an image's placeholders
            text = f"{info.decode(ids[start : start + 1])}×{stop - start}"
        else:
            # Decoded without the tokens before it, a piece would lose the space before its first word.
            first = max(start - _CONTEXT_TOKENS, 0)
            context, text = info.decode(ids[first:start]), info.decode(ids[first:stop])
            text = text[len(commonprefix([context, text])) :]  # noqa: RUF071
        tag = info.class_name(int(labels[start])) if has_tag[start] else None
        pieces.append(TextPiece(text, bool(is_trained[start]), bool(is_control[start]), tag))
    return pieces


def _shorten(pieces: list[TextPiece]) -> list[TextPiece]:
    """Leave out the middle of a long piece, and of a long list of pieces."""
    if len(pieces) > _MOST_PIECES:
        half = _MOST_PIECES // 2
        pieces = [*pieces[:half], TextPiece(" … "), *pieces[-half:]]
    return [replace(piece, text=_shorten_text(piece.text)) for piece in pieces]


def _shorten_text(text: str) -> str:
    extra, half = len(text) - _LONGEST_PIECE, _LONGEST_PIECE // 2
    if extra <= _LONGEST_PIECE // 4:  # too little to be worth the notice
        return text
    return f"{text[:half]} … {extra:,} more characters … {text[-half:]}"

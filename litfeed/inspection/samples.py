"""Examples as text, with what is trained marked."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from os.path import commonprefix

import numpy as np

from litfeed.examples import Examples
from litfeed.inspection.facts import Sample, Span
from litfeed.inspection.rows import noted_rows, places, stored_rows
from litfeed.inspection.vocabulary import Vocabulary, labels_of, streams
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Ragged
from litfeed.splits import Split, View, WindowView
from litfeed.store import Store

_CONTEXT = 6
_LONGEST_SPAN = 400
_MOST_SPANS = 80
_SHORTEST_RUN = 4


def typical(split: Split, count: int, vocabulary: Vocabulary) -> Iterator[Sample]:
    """From each source in turn, starting with its first example, and shortened to be taken in at a glance."""
    views = [view for view in split.views if len(view)]
    for number, view in enumerate(views[:count]):
        share = min(len(range(number, count, len(views))), len(view))
        for index in np.arange(share) * len(view) // share:
            examples = view.take(np.array([index]))
            sample = _sample(view.store, int(stored_rows(view)[index]), split.name, examples, [], vocabulary)
            sample.columns = {name: _shortened(spans) for name, spans in sample.columns.items()}
            yield sample


def of_row(store: Store, views: Mapping[str, View], row: int, vocabulary: Vocabulary) -> list[Sample]:
    """The row's examples as they are served. One that is not served, or only within windows, is shown as stored."""
    noted = noted_rows(store, views.values())
    notes = [f"{note.status}: {note.cause}" for note, rows in noted.items() if row in rows]
    name, view = next(((name, view) for name, view in views.items() if row in view.selection.rows), (None, None))
    windows = isinstance(view, WindowView)
    if view is not None and not windows and len(served := np.flatnonzero(stored_rows(view) == row)):
        made = [view.take(index) for index in served[:, None]]
    else:
        made = [store.examples.take(index).with_labels() for index in np.flatnonzero(store.rows == row)[:, None]]
        if windows and view and "labels" in view.take(np.zeros(1, np.int64)).columns:
            made = [Examples({"labels": examples.ids} | examples.columns, examples.kinds) for examples in made]
        name = name if windows else None
    return [_sample(store, row, name, examples, notes, vocabulary) for examples in made or [Examples({})]]


def _sample(
    store: Store, row: int, split: str | None, example: Examples, notes: list[str], vocabulary: Vocabulary
) -> Sample:
    kind = vocabulary.label_kind(example)
    texts, columns = streams(example, kind), {}
    marks = set(map(labels_of, texts)) & example.columns.keys() if kind in ("inline", "tags") else set()
    for name, ids in texts.items():
        is_labelled = name == "labels" or labels_of(name) in marks
        labels = example.ragged(labels_of(name)).values if is_labelled else np.full(len(ids.values), IGNORE)
        columns[name] = _spans(ids.values, labels, kind == "tags", vocabulary)
    for name, column in example.columns.items():
        values = (column.values if isinstance(column, Ragged) else column).ravel()
        if name in texts or name in marks or name.startswith("_") or values.dtype == np.uint8:  # the last is bytes
            continue
        if name == "labels" and kind in ("class", "classes"):
            chosen = values if kind == "class" else np.flatnonzero(values)
            columns[name] = [Span(", ".join(vocabulary.label(int(label)) for label in chosen), trained=True)]
        elif name not in example.per_token():
            columns[name] = [Span(" ".join(f"{value:g}" for value in values.tolist()), trained=name == "labels")]
        elif name.endswith("_mask"):
            columns[name] = [Span(vocabulary.tokenizer.decode(example.ids.values[values > 0].tolist()))]
    return Sample(
        places(store, np.array([row]))[0], split, sum(len(ids.values) for ids in texts.values()), columns, notes
    )


def _spans(ids: Array, labels: Array, are_tags: bool, vocabulary: Vocabulary) -> list[Span]:
    def decode(start: int, stop: int) -> str:
        known = ids[start:stop][ids[start:stop] != IGNORE] if ids.dtype.kind == "i" else ids[start:stop]
        return vocabulary.tokenizer.decode(known.tolist(), clean_up_tokenization_spaces=False)

    trained, control = labels != IGNORE, vocabulary.is_control(ids)
    opens = (trained[1:] != trained[:-1]) | ((ids[1:] != ids[:-1]) & (control[1:] | control[:-1]))
    spans = []
    for start, stop in pairwise([0, *(np.flatnonzero(opens | (trained[1:] & are_tags)) + 1).tolist(), len(ids)]):
        if start == stop:
            continue
        # Decoded alone, a stretch would lose the space before its first word.
        first = max(start - _CONTEXT, 0)
        text = decode(first, stop)
        text = text[len(commonprefix([decode(first, start), text])) :]  # noqa: RUF071
        if control[start] and stop - start >= _SHORTEST_RUN:  # an image's placeholders
            text = f"{decode(start, start + 1)}×{stop - start}"
        tag = vocabulary.label(int(labels[start])) if are_tags and trained[start] else None
        spans.append(Span(text, bool(trained[start]), bool(control[start]), tag))
    return spans


def _shortened(spans: list[Span]) -> list[Span]:
    for span in spans:
        if (extra := len(span.text) - _LONGEST_SPAN) > _LONGEST_SPAN // 4:
            half = _LONGEST_SPAN // 2
            span.text = f"{span.text[:half]} … {extra:,} more characters … {span.text[-half:]}"
    half = _MOST_SPANS // 2
    return spans if len(spans) <= _MOST_SPANS else [*spans[:half], Span(" … "), *spans[-half:]]

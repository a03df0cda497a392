"""Telling a source's task from its columns, for `litfeed inspect` without a config."""

import contextlib
from itertools import islice
from typing import NamedTuple

import litfeed.datamodules
from litfeed.datamodules import DataModule, TextDataModule
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvents
from litfeed.layouts.columns import NESTED_ROW_KEYS
from litfeed.layouts.nested import key_of_rows, rows_under
from litfeed.preparation import FILE, ChunkEncoder, Entry
from litfeed.preparation.row_reader import Records
from litfeed.preparation.transform import apply_transform
from litfeed.sources import Row

READING_OPTIONS = ("source", "tokenizer", "columns", "ignore_columns", "transform", "cache_dir")
"""The options that recognising a task takes into account."""

# A task needs one field from each of its sets. Of tasks that fit equally well, the earlier is taken.
_NEEDED_FIELDS = {
    "ChatDataModule": [{"messages"}],
    "InstructionDataModule": [{"prompt", "input", "context"}, {"completion"}],
    "TextDataModule": [{"text", "input_ids"}],
    "PreferenceDataModule": [{"rejected", "label"}, {"chosen", "completion", "messages"}],
    "ClassificationDataModule": [{"text"}, {"label", "text_pair"}],
    "TokenClassificationDataModule": [{"words"}, {"tags"}],
    "Seq2SeqDataModule": [{"source"}, {"target"}],
    "VisionChatDataModule": [{"images"}, {"messages", "completion"}],
    "EditorDataModule": [{"editor"}, {"target"}],
    "CounterFactDataModule": [{"requested_rewrite"}, {"generation_continuations", "generation_prompts"}],
}
_ROWS_TRIED = 64


class _Fit(NamedTuple):
    """How well a task suits a source. The greater fit is the better one."""

    reads_most_rows: bool
    fields_found: int


def recognise_task(data: DataModule) -> type[DataModule]:
    """Return the task that can read most of the first rows and has a use for the most columns.

    Args:
        data: Any DataModule with the `READING_OPTIONS` in question.
    """
    fits: dict[type[DataModule], _Fit] = {}
    errors = []
    for name, needed in _NEEDED_FIELDS.items():
        task = getattr(litfeed.datamodules, name)
        try:
            entry, rows = _first_rows(task, data)
        except DataError as error:
            errors.append(error)
            continue
        found = _fields_found(entry.chunk_encoder, rows)
        if all(found & alternatives for alternatives in needed):
            fits[task] = _Fit(2 * _count_readable(entry, rows) > len(rows), len(found))
    # Token classification tries to read a file of any format, so one task that opens the source proves nothing.
    is_unreadable = len(errors) >= len(_NEEDED_FIELDS) - 1
    if is_unreadable and not any(fit.reads_most_rows for fit in fits.values()):
        raise errors[0]
    if fits:
        return max(fits, key=fits.__getitem__)
    entry, rows = _first_rows(TextDataModule, data)
    # With no sound row, the audit of any task will say what is wrong.
    if not rows or entry.chunk_encoder.encoder.guess_columns(rows):
        return TextDataModule
    raise DataError(
        f"The columns {', '.join(map(excerpt, rows[0]))} do not tell the task. Map a task's fields to them, as in "
        "--data.columns '{question: <column>, completion: <column>}', or name the task with --data."
    )


def _first_rows(task: type[DataModule], data: DataModule) -> tuple[Entry, list[Row]]:
    """Return the task's entry for the source, and its first rows as the task's Encoder would get them."""
    other = task(**{name: getattr(data, name) for name in READING_OPTIONS})
    other.engine = data.engine
    other._catalog.look_again(ask_servers=False)  # or each task would download a file with no ETag again
    entry = other.entries()[0].entry
    chunk_encoder = entry.chunk_encoder
    first_chunk = islice(entry.parts[0].chunks(chunk_encoder.read_options), 1)
    rows = [row for chunk in first_chunk for row in chunk.parse().rows if row][:_ROWS_TRIED]
    rows = [made for row in rows for made in _transformed(chunk_encoder, row)]
    return entry, [inner for row in rows for inner in _unnested(chunk_encoder, row)][:_ROWS_TRIED]


def _transformed(chunk_encoder: ChunkEncoder, row: Row) -> list[Row]:
    if chunk_encoder.transform is None:
        return [row]
    try:
        return apply_transform(chunk_encoder.transform, row)
    except Exception:  # the audit reports it, with the row's place
        return []


def _unnested(chunk_encoder: ChunkEncoder, row: Row) -> list[Row]:
    names, ignored = chunk_encoder.read_options.names, chunk_encoder.read_options.ignored
    key = key_of_rows(row, names, ignored, NESTED_ROW_KEYS)
    if key is None:
        return [row]
    return [inner for inner in rows_under(row, key, names, ignored) if isinstance(inner, dict)]


def _fields_found(chunk_encoder: ChunkEncoder, rows: list[Row]) -> set[str]:
    column_map = chunk_encoder.reader.column_map
    found = {column_map.field_of[name] for name in chunk_encoder.columns}
    for row in rows:
        with contextlib.suppress(DataError):  # a column that `columns` names is missing
            found.update(column_map.match(row).origins)
    return found


def _count_readable(entry: Entry, rows: list[Row]) -> int:
    numbered = [(number, row | {FILE: entry.parts[0].name}) for number, row in enumerate(rows)]
    events = RowEvents()
    entry.chunk_encoder.reader.read(numbered, Records(), events)
    return len(rows) - len({number for number, event in events if event.status == "bad"})

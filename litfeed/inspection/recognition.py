"""Telling a source's task from its columns."""

import contextlib
from collections.abc import Mapping
from itertools import islice

import litfeed.datamodules
from litfeed.datamodules import DataModule, TextDataModule
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvents
from litfeed.layouts.columns import NESTED_ROW_KEYS
from litfeed.layouts.nested import key_of_rows, rows_under
from litfeed.preparation import FILE, ChunkEncoder, Entry
from litfeed.preparation.row_reader import Records
from litfeed.sources import Row

# A task → the fields that a source must have for it: one of each group. Of tasks that fit equally well, the earlier is
# taken.
_TASKS = {
    "ChatDataModule": ["messages"],
    "InstructionDataModule": ["prompt input context", "completion"],
    "TextDataModule": ["text input_ids"],
    "PreferenceDataModule": ["rejected label", "chosen completion messages"],
    "ClassificationDataModule": ["text", "label text_pair"],
    "TokenClassificationDataModule": ["words", "tags"],
    "Seq2SeqDataModule": ["source", "target"],
    "VisionChatDataModule": ["images", "messages completion"],
    "EditorDataModule": ["editor", "target"],
    "CounterFactDataModule": ["requested_rewrite", "generation_continuations generation_prompts"],
}
_ROWS_TRIED = 64


def recognise(data: DataModule) -> type[DataModule]:
    """The task that can read most of the first rows and has a use for the most columns.

    Args:
        data: Any DataModule with the source, tokenizer, `columns` and `transform` in question.
    """
    fits: dict[type[DataModule], tuple[bool, int]] = {}
    refusals = []
    for name, groups in _TASKS.items():
        task = getattr(litfeed.datamodules, name)
        try:
            entry, rows = _first_rows(task, data)
        except DataError as error:
            refusals.append(error)
            continue
        recipe = entry.chunk_encoder
        found = _fields_found(recipe, rows)
        if all(found.intersection(group.split()) for group in groups):
            fits[task] = 2 * _count_readable(recipe, rows, entry.parts[0].name) > len(rows), len(found)
    if len(refusals) >= len(_TASKS) - 1 and not any(reads for reads, _ in fits.values()):
        raise refusals[0]  # tagging alone tries a file of no known format
    if fits:
        return max(fits, key=fits.__getitem__)
    entry, rows = _first_rows(TextDataModule, data)
    if not rows or entry.chunk_encoder.encoder.guess_columns(
        rows
    ):  # with no sound row, any task will say what is wrong
        return TextDataModule
    raise DataError(
        f"The columns {', '.join(map(excerpt, rows[0]))} do not tell the task. Map a task's fields to them, as in "
        "--data.columns '{question: <column>, completion: <column>}', or name the task with --data."
    )


def _first_rows(task: type[DataModule], data: DataModule) -> tuple[Entry, list[Row]]:
    options = {name: getattr(data, name) for name in ("columns", "ignore_columns", "transform", "cache_dir")}
    other = task(data.source, data.tokenizer, **options)
    other.engine = data.engine
    entry = other.entries()[0].entry
    recipe = entry.chunk_encoder
    rows = [row for chunk in islice(entry.parts[0].chunks(recipe.read_options), 1) for row in chunk.parse().rows if row]
    rows = [made for row in rows[:_ROWS_TRIED] for made in _transformed(recipe, row)]
    return entry, [inner for row in rows for inner in _unnested(recipe, row)][:_ROWS_TRIED]


def _unnested(recipe: ChunkEncoder, row: Row) -> list[Row]:
    names, ignored = recipe.read_options.names, recipe.read_options.ignored
    key = key_of_rows(row, names, ignored, NESTED_ROW_KEYS)
    return (
        [row] if key is None else [inner for inner in rows_under(row, key, names, ignored) if isinstance(inner, dict)]
    )


def _transformed(recipe: ChunkEncoder, row: Row) -> list[Row]:
    with contextlib.suppress(Exception):  # the audit reports it, with its place
        made = recipe.transform(row) if recipe.transform else row
        return [dict(each) for each in ([made] if isinstance(made, Mapping) else made)]
    return []


def _fields_found(recipe: ChunkEncoder, rows: list[Row]) -> set[str]:
    column_map = recipe.reader.column_map
    found = {column_map.field_of[name] for name in recipe.columns}
    for row in rows:
        with contextlib.suppress(DataError):  # a column that `columns` names is missing
            found.update(column_map.match(row).origins)
    return found


def _count_readable(recipe: ChunkEncoder, rows: list[Row], file: str) -> int:
    recipe.reader.read(
        [(number, row | {FILE: file}) for number, row in enumerate(rows)], Records(), notes := RowEvents()
    )
    return len(rows) - len({number for number, note in notes if note.status == "bad"})

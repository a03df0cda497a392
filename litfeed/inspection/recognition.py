"""Telling a source's task from its columns."""

import contextlib
from collections.abc import Mapping
from itertools import islice

import litfeed.datamodules
from litfeed.datamodules import DataModule, TextDataModule
from litfeed.errors import DataError, excerpt
from litfeed.preparation import FILE, Drop, Entry, Recipe
from litfeed.sources import Row

# A task → how many of its fields a source must have. Of tasks that fit equally well, the earlier is taken.
_TASKS = {
    "ChatDataModule": 1,
    "InstructionDataModule": 2,
    "TextDataModule": 1,
    "PreferenceDataModule": 2,
    "ClassificationDataModule": 2,
    "TokenClassificationDataModule": 2,
    "Seq2SeqDataModule": 2,
    "VisionChatDataModule": 2,
    "EditorDataModule": 2,
    "CounterFactDataModule": 2,
}
_ROWS_TRIED = 64


def recognise(data: DataModule) -> type[DataModule]:
    """The task that can read most of the first rows and has a use for the most columns.

    Args:
        data: Any DataModule with the source, tokenizer, `columns` and `transform` in question.
    """
    fits: dict[type[DataModule], tuple[bool, int]] = {}
    refusals = []
    for name, least in _TASKS.items():
        task = getattr(litfeed.datamodules, name)
        try:
            entry, rows = _first_rows(task, data)
        except DataError as error:
            refusals.append(error)
            continue
        recipe, field_of = entry.recipe, entry.recipe.column_map.field_of
        names = {str(name).strip().lower() for row in [*rows, recipe.columns] for name in row}
        if (count := len({field_of[name] for name in names & field_of.keys()})) >= least:
            fits[task] = 2 * sum(_can_read(recipe, row, entry.parts[0].name) for row in rows) > len(rows), count
    if fits:
        return max(fits, key=fits.__getitem__)
    if len(refusals) == len(_TASKS):
        raise refusals[0]
    entry, rows = _first_rows(TextDataModule, data)
    if not rows or entry.recipe.encoder.guess_columns(rows):  # with no sound row, any task will say what is wrong
        return TextDataModule
    raise DataError(
        f"The columns {', '.join(map(excerpt, rows[0]))} do not tell the task. Map a task's fields to them, as in "
        "--data.columns '{prompt: <column>, completion: <column>}', or name the task with --data."
    )


def _first_rows(task: type[DataModule], data: DataModule) -> tuple[Entry, list[Row]]:
    other = task(data.source, data.tokenizer, columns=data.columns, transform=data.transform, cache_dir=data.cache_dir)
    other.engine = data.engine
    entry = other.catalog.entries(predicting=False, refresh=False)[0][2]
    recipe = entry.recipe
    rows = [row for chunk in islice(entry.parts[0].chunks(recipe.reading), 1) for row in chunk.parse().rows if row]
    return entry, [made for row in rows[:_ROWS_TRIED] for made in _transformed(recipe, row)]


def _transformed(recipe: Recipe, row: Row) -> list[Row]:
    with contextlib.suppress(Exception):  # the audit reports it, with its place
        made = recipe.transform(row) if recipe.transform else row
        return [dict(each) for each in ([made] if isinstance(made, Mapping) else made)]
    return []


def _can_read(recipe: Recipe, row: Row, file: str) -> bool:
    try:
        with contextlib.suppress(Drop):
            recipe.encoder.read(recipe.column_map(row | {FILE: file}))
    except DataError:
        return False
    return True

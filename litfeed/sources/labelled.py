"""Class numbers that carry the names they stand for, so that the names pass through a transform with them."""

from typing import Any

from litfeed.sources.part import Rows


class ClassNumber(int):
    """A value of a column that declares its classes.

    It must be an `int`, since a user's transform computes with it. What a transform computes declares no classes.
    """

    names: list[str]


class ClassNumbers(list[Any]):
    names: list[str]


def attach_class_names(parsed: Rows) -> None:
    """Replace, in place, each number of a column that declares its classes with one that knows their names."""
    for column, declared in parsed.class_names.items():
        names = list(declared)  # one list a chunk, by which the Encoder stores it once a chunk
        for row in parsed.rows:
            value = row.get(column)
            if isinstance(value, int | list):
                row[column] = ClassNumber(value) if isinstance(value, int) else ClassNumbers(value)
                row[column].names = names

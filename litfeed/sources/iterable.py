"""Reading the rows of a `datasets.IterableDataset`."""

from collections.abc import Iterable, Iterator
from typing import Any

import datasets

from litfeed.sources.arrow import class_names, row_restorer
from litfeed.sources.inline import place_rows
from litfeed.sources.part import Rows
from litfeed.sources.rows import group_into_chunks

_FIRST_CHUNK_ROWS = 16


def stream_rows(dataset: datasets.IterableDataset) -> Iterator[Any]:
    if not dataset.features:
        return iter(dataset)
    return map(row_restorer(dataset.features.arrow_schema), dataset.decode(False))


def stream_chunks(name: str, dataset: datasets.IterableDataset, values: Iterable[Any]) -> Iterator[Rows]:
    """Group the values that were read from a dataset into chunks, with its class names."""
    names = class_names(dataset.features.arrow_schema) if dataset.features else {}
    # The first chunks are small, so that a slow stream is not read far past a small limit.
    for rows in group_into_chunks(name, place_rows(values), "row", _FIRST_CHUNK_ROWS):
        rows.class_names = names
        yield rows

"""The result of encoding some rows, before it is written to a shard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from litfeed.events import RowEvent
from litfeed.examples import ROW, Examples
from litfeed.ragged import Array, offsets_of


class FileSpan(NamedTuple):
    """The rows from `first_row` up to the next span come from this file, and their places count this unit."""

    first_row: int
    name: str
    """Empty for the part's own name, which is left out so that a shard still serves when its file has moved."""
    unit: str


@dataclass
class EncodedRows:
    """The examples of consecutive rows, and each row's line, hash and events. Rows are numbered from 0."""

    examples: Examples
    lines: Array
    hashes: Array
    files: list[FileSpan]
    events: list[tuple[int, RowEvent]]

    @classmethod
    def concatenate(cls, pieces: Sequence[EncodedRows]) -> EncodedRows:
        examples, files, events = [], [], []
        for piece, first in zip(pieces, offsets_of([len(piece.lines) for piece in pieces]).tolist(), strict=False):
            if len(piece.examples):
                examples.append(piece.examples.with_columns({ROW: piece.examples.numbers(ROW) + first}))
            files += [span._replace(first_row=span.first_row + first) for span in piece.files]
            events += [(row + first, event) for row, event in piece.events]
        lines = np.concatenate([piece.lines for piece in pieces])
        hashes = np.concatenate([piece.hashes for piece in pieces])
        return cls(Examples.concatenate(examples), lines, hashes, files, events)

    def bad_rows(self) -> list[int]:
        return sorted({row for row, event in self.events if event.status == "bad"})

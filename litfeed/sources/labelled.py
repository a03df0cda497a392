"""What a supervised task needs to know of its label column, carried in the rows and so through a transform."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from litfeed.sources.part import Chunk, Part, ReadOptions, Rows


class ClassNumber(int):
    """A value of a column that declares its classes. A number that a transform computes from it declares none."""

    names: list[str]


class ClassNumbers(list[Any]):
    names: list[str]


class LabelledPart(Part):
    def __init__(self, part: Part) -> None:
        self.part = part
        self.name, self.digest, self.size, self.endless = part.name, part.digest, part.size, part.endless

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        return (_LabelledChunk(chunk, chunk.size) for chunk in self.part.chunks(options))

    def check_unchanged(self) -> None:
        self.part.check_unchanged()


@dataclass
class _LabelledChunk:
    chunk: Chunk
    size: int

    def parse(self) -> Rows:
        parsed = self.chunk.parse()
        for name, declared in parsed.class_names.items():
            names = list(declared)  # one list a chunk, by which the encoder stores it once a chunk
            for row in parsed.rows:
                if isinstance(value := row.get(name), int | list):
                    row[name] = ClassNumber(value) if isinstance(value, int) else ClassNumbers(value)
                    row[name].names = names
        return parsed

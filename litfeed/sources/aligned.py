"""Parallel text, as in translation data: line n of one file is the target for line n of another."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

from litfeed.digests import digest
from litfeed.errors import DataError
from litfeed.sources.errors import reading_errors
from litfeed.sources.file import File
from litfeed.sources.local import LocalFile
from litfeed.sources.part import Part, Range, ReadOptions, Rows
from litfeed.sources.ranges import WholePart
from litfeed.sources.rows import PlacedRow, group_into_chunks


class AlignedFiles(Part):
    """Two text files that give one row `{"source": ..., "target": ...}` per line."""

    def __init__(self, source: File, target: File) -> None:
        self.source = source
        self.target = target
        self.name = source.name
        self.digest = digest("aligned", source.digest, target.digest)
        self.size = None if source.size is None or target.size is None else source.size + target.size

    def chunks(self, options: ReadOptions) -> Iterator[Rows]:
        return group_into_chunks(self.name, self._rows())

    def ranges(self, options: ReadOptions) -> Iterator[Range] | None:
        if isinstance(self.source, LocalFile) and isinstance(self.target, LocalFile):
            return iter([WholePart(self, self.source.estimated_size + self.target.estimated_size)])
        return None

    def local_files(self) -> list[Path]:
        if isinstance(self.source, LocalFile) and isinstance(self.target, LocalFile):
            return [self.source.path, self.target.path]
        return []

    def check_unchanged(self) -> None:
        self.source.check_unchanged()
        self.target.check_unchanged()

    def _rows(self) -> Iterator[PlacedRow]:
        for line, (source, target) in enumerate(zip_longest(_lines(self.source), _lines(self.target)), 1):
            if not (source or "").strip() and not (target or "").strip():
                continue
            if source is None or target is None:
                short, long = (self.source, self.target) if source is None else (self.target, self.source)
                raise DataError(
                    f"{long.name}, line {line}: {short.name} has ended before this line, so the files are not "
                    "aligned. Give both the same number of lines."
                )
            yield line, {"source": source, "target": target}, len(source) + len(target) + 2


def align_files(sources: dict[str, list[Part]], targets: dict[str, list[Part]]) -> dict[str, list[Part]]:
    """Pair each split's source files with its target files, in sorted order."""
    aligned: dict[str, list[Part]] = {}
    for split in sources | targets:
        for source, target in zip_longest(sources.get(split, ()), targets.get(split, ())):
            if not (isinstance(source, File) and isinstance(target, File)):
                raise DataError(
                    f"{(source or target).name} has no file to be aligned with. "
                    "Let `path` and `aligned_with` name the same number of text files."
                )
            aligned.setdefault(split, []).append(AlignedFiles(source, target))
    return aligned


def _lines(file: File) -> Iterator[str]:
    """Yield the lines. A stray carriage return does not end one, since that would misalign all later lines."""
    with reading_errors(file.name):
        lines = (text.rstrip("\r") for text in file.lines(universal_newlines=False))
        first_two = list(islice(lines, 2))
        if len(first_two) == 1:  # with no line feeds, carriage returns are the line ends
            yield from first_two[0].split("\r")
        else:
            yield from chain(first_two, lines)

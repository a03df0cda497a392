"""Files on this machine, known by the hash of their content."""

import contextlib
import difflib
import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from litfeed.digests import digest, file_digests, hash_file, stamp
from litfeed.errors import DataError, excerpt
from litfeed.sources.arrow import read_parquet
from litfeed.sources.file import File, reading_errors
from litfeed.sources.folders import DataFiles, find_files
from litfeed.sources.formats import how_to_read
from litfeed.sources.json_values import read_json
from litfeed.sources.part import Part, Range, ReadOptions
from litfeed.sources.ranges import WholePart, json_ranges, parquet_ranges

_TYPICAL_COMPRESSION_RATIO = 4


class LocalFile(File):
    def __init__(self, name: str, content: str, stamped: list[int], *how: Any) -> None:
        super().__init__(name, content, stamped[0], *how)
        self.path, self.content, self.stamped = Path(name).absolute(), content, stamped

    def open_stored(self) -> IO[bytes]:
        return self.path.open("rb")

    def ranges(self, options: ReadOptions) -> Iterator[Range]:
        return iter(self._cut(options) or [WholePart(self, self.estimated_size)])

    @property
    def estimated_size(self) -> int:
        """The size in bytes after decompression, which is a guess for a compressed file."""
        return self.stamped[0] * (_TYPICAL_COMPRESSION_RATIO if self.compression else 1)

    def local_files(self) -> list[Path]:
        return [self.path]

    def _cut(self, options: ReadOptions) -> list[Range]:
        if self.compression:
            return []
        # A damaged file stays whole, and reading it then reports the damage.
        with contextlib.suppress(DataError), reading_errors(self.name):
            if self.reader is read_json:
                return json_ranges(self, options)
            if self.reader is read_parquet:
                return parquet_ranges(self, options)
        return []

    def check_unchanged(self) -> None:
        try:
            unchanged = stamp(self.path) == self.stamped or hash_file(self.path).hexdigest() == self.content
        except OSError:
            unchanged = False
        if not unchanged:
            raise DataError(f"{self.name} changed while it was being read. Run again once nothing writes to it.")


class Disk:
    def is_file(self, path: str) -> bool:
        return Path(path).is_file()

    def walk(self, folder: str) -> list[str]:
        names: list[str] = []
        seen = set()
        for parent, folders, files in (
            os.walk(folder, onerror=_raise, followlinks=True) if Path(folder).is_dir() else ()
        ):
            seen.add(Path(parent).resolve())  # a link that leads back would repeat files without end
            folders[:] = sorted(name for name in folders if name[0] != "." and Path(parent, name).resolve() not in seen)
            inner = Path(parent).relative_to(folder)
            names.extend((inner / file).as_posix() for file in files)
        return names

    def glob(self, pattern: str) -> list[str]:
        return [path for path in glob.glob(pattern, recursive=True) if self.is_file(path)]  # noqa: PTH207

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def missing(self, path: str) -> DataError:
        if Path(path).is_dir():
            return DataError(f"{path} is a folder, and no file was found there. Name files or a pattern for them.")
        if Path(path).exists():
            return DataError(f"{path} is not a regular file, so it cannot be read twice. Save its content to one.")
        if " " in path and not Path(path).suffix[1:].isalnum():
            return DataError(
                f"{excerpt(path)} does not exist. If it is a text to read, give it as Source([text, ...])."
            )
        problem = "matches no file" if glob.has_magic(path) else "does not exist"
        return DataError(f"{path} {problem}. {close_matches(path) or f'Check the path; this run is in {Path.cwd()}.'}")


def local_parts(
    path: str, data_files: DataFiles | None, format: str | None, encoding: str | None, memo: Path
) -> dict[str, list[Part]]:
    by_split = find_files(Disk(), path, data_files, format)
    how = {name: how_to_read(name, format) for names in by_split.values() for name in names}
    paths = [Path(name).absolute() for name in how]
    stamps = [stamp(path) for path in paths]  # before hashing, so that a write during it is noticed
    contents = file_digests(paths, memo / f"files-{digest(str(Path(path).absolute()), repr(data_files))}.json")
    files = {
        name: LocalFile(name, content, stamped, *how[name], encoding)
        for name, content, stamped in zip(how, contents, stamps, strict=True)
    }
    return {split: [files[name] for name in names] for split, names in by_split.items()}


def close_matches(path: str) -> str:
    """A question that offers existing names like the first step of the path that is missing, if there are any."""
    missing = Path(path)
    while not missing.parent.exists():
        missing = missing.parent
    siblings = [entry.name for entry in missing.parent.glob("*")]
    matches = [str(missing.parent / name) for name in difflib.get_close_matches(missing.name, siblings)]
    return f"Did you mean {' or '.join(matches)}?" if matches else ""


def _raise(error: OSError) -> None:
    raise error

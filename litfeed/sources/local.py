"""Files on this machine. They are identified by a hash of their content."""

import contextlib
import difflib
import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from litfeed.digests import digest, file_digests, hash_file, stamp
from litfeed.errors import DataError, excerpt
from litfeed.sources.arrow import read_parquet
from litfeed.sources.errors import reading_errors
from litfeed.sources.file import File, Reader
from litfeed.sources.folders import DataFiles, find_files
from litfeed.sources.formats import reader_and_compression
from litfeed.sources.json_files import read_json
from litfeed.sources.part import CHUNK_BYTES, Part, Range, ReadOptions
from litfeed.sources.ranges import WholePart, json_ranges, parquet_ranges

_TYPICAL_COMPRESSION_RATIO = 4


class LocalFile(File):
    """A file on this machine. `file_stamp` is its `digests.stamp` from before it was hashed."""

    def __init__(
        self,
        name: str,
        content_id: str,
        file_stamp: list[int],
        reader: Reader,
        compression: str | None,
        encoding: str | None,
    ) -> None:
        stored_size = file_stamp[0]
        super().__init__(name, content_id, stored_size, reader, compression, encoding)
        self.path = Path(name).absolute()
        self.file_stamp = file_stamp
        self.estimated_size = _TYPICAL_COMPRESSION_RATIO * stored_size if compression else stored_size

    def open_stored(self, *, seekable: bool = False) -> IO[bytes]:
        return self.path.open("rb")

    def ranges(self, options: ReadOptions) -> Iterator[Range]:
        return iter(self._cut_into_ranges(options) or [WholePart(self, self.estimated_size)])

    def local_files(self) -> list[Path]:
        return [self.path]

    def check_unchanged(self) -> None:
        try:
            now = stamp(self.path)
            unchanged = now == self.file_stamp or hash_file(self.path).hexdigest() == self.content_id
        except OSError:
            unchanged = False
        if not unchanged:
            raise DataError(f"{self.name} changed while it was being read. Run again once nothing writes to it.")
        self.file_stamp = now  # a file that was only touched is not hashed again at every check

    def _cut_into_ranges(self, options: ReadOptions) -> list[Range]:
        if self.compression or self.estimated_size <= CHUNK_BYTES:
            return []
        # A damaged file stays whole, and reading it then reports the damage.
        with contextlib.suppress(DataError), reading_errors(self.name):
            if self.reader is read_json:
                return json_ranges(self, options)
            if self.reader is read_parquet:
                return parquet_ranges(self, options)
        return []


class LocalStorage:
    """The `Storage` of this machine.

    fsspec's local file system is not used: it skips the files in linked folders, and its `*` matches hidden files.
    """

    def is_file(self, path: str) -> bool:
        return Path(path).is_file()

    def walk(self, folder: str) -> list[str]:
        if not Path(folder).is_dir():
            return []
        names: list[str] = []
        visited = set()  # a link back to a visited folder would repeat its files without end
        for parent, subfolders, files in os.walk(folder, onerror=_raise, followlinks=True):
            visited.add(Path(parent).resolve())
            subfolders[:] = sorted(
                name for name in subfolders if not name.startswith(".") and Path(parent, name).resolve() not in visited
            )
            relative = Path(parent).relative_to(folder)
            names.extend((relative / file).as_posix() for file in files)
        return names

    def glob(self, pattern: str) -> list[str]:
        return [path for path in glob.glob(pattern, recursive=True) if self.is_file(path)]  # noqa: PTH207

    def read(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def not_found(self, path: str) -> DataError:
        if Path(path).is_dir():
            return DataError(f"{path} is a folder, and no file was found there. Name files or a pattern for them.")
        if Path(path).exists():
            return DataError(f"{path} is not a regular file, so it cannot be read twice. Save its content to one.")
        looks_like_a_sentence = " " in path and not Path(path).suffix[1:].isalnum()
        if looks_like_a_sentence:
            return DataError(
                f"{excerpt(path)} does not exist. If it is a text to read, give it as Source([text, ...])."
            )
        problem = "matches no file" if glob.has_magic(path) else "does not exist"
        advice = suggest_similar_paths(path) or f"Check the path; this run is in {Path.cwd()}."
        return DataError(f"{path} {problem}. {advice}")


def local_parts(
    path: str, data_files: DataFiles | None, format: str | None, encoding: str | None, memo: Path
) -> dict[str, list[Part]]:
    """Return the files of each split under a local file, folder or glob. Their hashes are kept in `memo`."""
    names_by_split = find_files(LocalStorage(), path, data_files, format)
    formats = {name: reader_and_compression(name, format) for names in names_by_split.values() for name in names}
    paths = [Path(name).absolute() for name in formats]
    stamps = [stamp(path) for path in paths]  # before hashing, so that a write during it is noticed
    hashes = file_digests(paths, memo / f"files-{digest(str(Path(path).absolute()), repr(data_files))}.json")
    files = {
        name: LocalFile(name, content_id, file_stamp, *formats[name], encoding)
        for name, content_id, file_stamp in zip(formats, hashes, stamps, strict=True)
    }
    return {split: [files[name] for name in names] for split, names in names_by_split.items()}


def suggest_similar_paths(path: str) -> str:
    """Return "Did you mean ...?" with existing names like the path's first missing component, or "" if none is."""
    missing = Path(path)
    while not missing.parent.exists():
        missing = missing.parent
    siblings = [entry.name for entry in missing.parent.glob("*")]
    matches = [str(missing.parent / name) for name in difflib.get_close_matches(missing.name, siblings)]
    return f"Did you mean {' or '.join(matches)}?" if matches else ""


def _raise(error: OSError) -> None:
    raise error

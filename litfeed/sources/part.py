"""The types that all sources share. A source has parts, a part is read as chunks, and a chunk parses into rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

Row = dict[Any, Any]
"""Column name, or position in a table with no header → value."""

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ReadOptions:
    """The task's settings for reading files. They are part of the cache key."""

    names: tuple[str, ...] = ()
    """The lower-case column names that the task knows. They tell a table's header from a title above it."""
    headerless: bool = False
    """Read a table's first line as data, and key its rows by position: 0, 1, 2."""
    same_width: bool = False
    """In a table with no header, treat a row with more or fewer cells than the others as a bad row."""
    documents: Literal["file", "line", "paragraph"] = "file"
    """How much of a plain-text file goes into one row."""
    fragments: bool = False
    """Allow a large text document to arrive as several rows, each holding a `Fragment`."""
    unwraps: bool = False
    """Read a JSON file such as `{"version": 1, "data": [...]}` as the rows in its list."""
    ignored: tuple[str, ...] = ()
    """The columns that `ignore_columns` lists."""
    class_names: bool = False
    """Let the numbers of a column that declares its classes carry the names that they stand for."""


class Fragment(str):
    """A piece of a document that is too large to hold in memory at once. It is cut between words."""

    document: str
    """An id that all fragments of one document share."""
    opening: str
    """The document's first characters."""
    before: str
    """The last words of the previous fragment, so that this one is tokenized in context. Empty for the first."""
    last: bool
    """Whether the document ends with this fragment."""


@dataclass
class Rows:
    """A parsed chunk. A row that could not be parsed keeps its place, as `{}`, and has an entry in `faults`."""

    file: str
    rows: list[Row]
    lines: Sequence[int]
    """The line on which each row starts, counted from 1."""
    unit: Literal["line", "row"] = "line"
    """What `lines` counts. Data that has no lines, such as Parquet, is counted in rows."""
    faults: dict[int, str] = field(default_factory=dict)
    """Index in `rows` → why that row is bad. The text names no file or line."""
    size: int = 0
    """About how many bytes of text the rows hold."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """Column → its class names, for columns that the data declares as `ClassLabel`."""
    guesses: list[str] = field(default_factory=list)
    """What the reader guessed about the file, such as which line is a title. Setup logs these."""
    line_count: int = 0
    """For a range of a JSON-lines file, the number of lines that it spans. `lines` then counts from the range's start,
    and the store adds the lines of the earlier ranges. It is 0 where `lines` counts from the start of the file."""

    def parse(self) -> "Rows":
        """Return self, so that rows that are parsed already can serve as a `Chunk`."""
        return self


class Chunk(Protocol):
    """About `CHUNK_BYTES` of a part. It holds its data and can be pickled, so a worker can do the parsing."""

    size: int

    def parse(self) -> Rows: ...


class Range(Protocol):
    """A stretch of a part that a worker process opens and reads by itself. It holds no data, so it is cheap to send."""

    @property
    def size(self) -> int:
        """About how many bytes of text it holds."""

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]: ...


class Part(ABC):
    """A unit of a source that is read from start to end: a file, a `datasets` object or a list of rows."""

    name: str
    digest: str
    """A hash of the content and of the settings that change its rows, but not of its location."""
    size: int | None
    """Roughly the sum of its chunks' sizes, or None if that is not known before reading."""
    endless: bool = False
    """Whether it is a stream, which may never end."""

    @abstractmethod
    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        """Yield the same chunks on every call. Raise a `DataError` for damage that spoils more than one row."""

    def ranges(self, options: ReadOptions) -> Iterator[Range] | None:
        """Cut the part into ranges, in order and the same on every call. None if only this process can read it."""
        return None

    def local_files(self) -> list[Path]:
        """Return the absolute paths of the files that the part's ranges open."""
        return []

    def origins(self) -> "list[Part]":
        """Return the parts that this one takes its rows from: itself, unless it selects from others."""
        return [self]

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise a `DataError` if the content has changed since `digest` was computed."""

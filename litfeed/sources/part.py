"""What every kind of source comes down to: parts, read as chunks, parsed into rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

Row = dict[Any, Any]

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class ReadOptions:
    """What a task tells the readers. It is part of the cache key."""

    names: tuple[str, ...] = ()
    """Lower-case column names that the task knows, by which a header is told from a title above it."""
    headerless: bool = False
    """A table's first line is data, and its rows are keyed by position: 0, 1, 2."""
    same_width: bool = False
    """Of such a table, a row with more or fewer cells than the others is a bad row."""
    documents: Literal["file", "line", "paragraph"] = "file"
    """What makes one row of a text file."""
    fragments: bool = False
    """A text file that is one document may arrive as several rows, each holding a `Fragment`."""
    unwraps: bool = False
    """A JSON file that is one object, with its rows under one key, is read as those rows."""
    ignored: tuple[str, ...] = ()
    """The columns that are left unread on purpose."""


class Fragment(str):
    """A stretch of a document that is too large to hold at once, cut where a new word starts."""

    document: str
    """The same for all fragments of one document."""
    opening: str
    """How the document starts."""
    before: str
    """The last words of the previous fragment, so that this one is tokenized in context. Empty for the first."""
    last: bool


@dataclass
class Rows:
    """Parsed rows of one file. A row that could not be parsed keeps its place, as `{}`, and has a fault."""

    file: str
    rows: list[Row]
    lines: Sequence[int]
    """Where each row starts, from 1."""
    unit: Literal["line", "row"] = "line"
    """What `lines` counts; data that has no lines is counted in rows."""
    faults: dict[int, str] = field(default_factory=dict)
    """Position in `rows` → why that row is bad, without its place."""
    size: int = 0
    """About how many bytes of text the rows hold."""
    class_names: dict[str, list[str]] = field(default_factory=dict)
    """Column → the names that its numbers stand for, where the data declares them."""
    guesses: list[str] = field(default_factory=list)
    """What the reader decided about the file's layout, to be named at setup."""

    line_count: int = 0
    """For a range read from the middle of a file: how many lines it spans. `lines` then counts from the range's start,
    and the store adds the lines of the earlier ranges. 0 where `lines` counts from the start of the file."""

    def parse(self) -> "Rows":
        return self


class Chunk(Protocol):
    """About `CHUNK_BYTES` of a part. It is cheap to cut and can be pickled, so that a worker does the parsing."""

    size: int

    def parse(self) -> Rows: ...


class Range(Protocol):
    """A stretch of a part that a worker process opens and reads by itself. It holds no data, so it is cheap to send."""

    @property
    def size(self) -> int:
        """About how many bytes of text it holds."""

    def chunks(self, options: ReadOptions) -> Iterator[Chunk]: ...


class Part(ABC):
    """A file, or whatever else is read from start to end. Equal digests mean equal rows."""

    name: str
    digest: str
    """A hash of the content and of every setting of the source that changes the rows. Never of the location."""
    size: int | None
    """The sum of its chunks' sizes, roughly, where that is known before reading."""
    endless: bool = False
    """It is a stream, which may never end."""

    @abstractmethod
    def chunks(self, options: ReadOptions) -> Iterator[Chunk]:
        """The same chunks on every call. A fault that spoils more than a row is a `DataError`."""

    def ranges(self, options: ReadOptions) -> Iterator[Range] | None:
        """Cut the part into ranges, in order and the same on every call. None if only this process can read it."""
        return None

    def local_files(self) -> list[Path]:
        """Return the absolute paths of the files that the part's ranges open."""
        return []

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise a `DataError` if the content is no longer the one that `digest` stands for."""

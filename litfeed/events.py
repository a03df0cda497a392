"""What happened to rows on their way to a batch. Setup and `litfeed inspect` report every event."""

from typing import Literal, NamedTuple

from litfeed.errors import DataError

Status = Literal["bad", "dropped", "cut", "kept", "unread", "unread prose", "guess"]
ROW_STATUSES = ("bad", "dropped", "cut", "kept")
"""The other statuses describe how a source was read. They are stored with some row, but are not about it."""


class RowEvent(NamedTuple):
    """Something that happened to a row. Code tests `status` and `code`; `cause` is only ever shown to people."""

    status: Status
    code: str
    cause: str


class Drop(Exception):
    """Raise it for a row that is valid but gives no example. The row is counted under `cause`.

    Args:
        cause: A few words for the log, such as "empty text".
        code: The kind of cause, for programs that read the report of `litfeed inspect`.
    """

    def __init__(self, cause: str = "dropped", code: str = "other") -> None:
        super().__init__(cause)
        self.code = code


class RowEvents(list[tuple[int, RowEvent]]):
    """The events of a chunk, each with the position of its record."""

    def reject(self, index: int, error: Drop | DataError) -> None:
        """The record gives no example."""
        self.append((index, RowEvent("dropped" if isinstance(error, Drop) else "bad", error.code, str(error))))

    def cut(self, index: int, cause: str, code: str = "other") -> None:
        """A part of the record is not trained on."""
        self.append((index, RowEvent("cut", code, cause)))

    def remark(self, index: int, cause: str, code: str = "other") -> None:
        """The record is kept whole, but the user should know something about it."""
        self.append((index, RowEvent("kept", code, cause)))

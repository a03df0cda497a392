"""What happens to an example that is longer than its limit. This is where `max_length` and `overflow` act.

Most tasks store whole examples, and `ExampleView` applies the limit at setup, so that changing it rebuilds nothing.
Tasks that must cut before special tokens are added, such as classification, apply it while they encode.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from litfeed.errors import DataError
from litfeed.events import Drop, RowEvent, RowEvents, Status
from litfeed.examples import ROW, Examples
from litfeed.ragged import Array, Ragged

TOO_LONG = "too_long"
"""The code of every event and error about a length limit."""


@dataclass(frozen=True)
class LengthLimit:
    """A limit on one stream of tokens.

    Args:
        max_length: The most tokens. None sets no limit.
        overflow: "truncate" cuts a longer example, "whole_turns" cuts it after its last turn that fits, "error" refuses
            it, and any other value drops it.
        option: The option that sets the limit, for messages.
        stream: What messages call the stream, if an example has several.
    """

    max_length: int | None
    overflow: str = "drop"
    option: str = "max_length"
    stream: str = ""

    @property
    def cause(self) -> str:
        return f"{self.stream} longer than {self.option}={self.max_length}".lstrip()

    def for_stream(self, stream: str, option: str = "", max_length: int | None = None) -> Self:
        """Return the limit of one of several streams: `max_length` if the stream's own `option` is set, or this one."""
        if max_length is None:
            return replace(self, stream=stream)
        return replace(self, stream=stream, option=option or self.option, max_length=max_length)

    def event(self, status: Status) -> RowEvent:
        return RowEvent(status, TOO_LONG, self.cause)

    def exceeded_by(self, lengths: Array) -> Array:
        """Return the positions of the lengths that are over the limit."""
        return np.zeros(0, np.int64) if self.max_length is None else np.flatnonzero(lengths > self.max_length)

    def kept_lengths(self, lengths: Array, first_place: str, turn_ends: Ragged | None) -> Array:
        """At setup: return how many tokens each of these too long examples keeps. 0 drops it.

        Args:
            lengths: Their lengths, all over the limit.
            first_place: The file and line of the first one, for the error.
            turn_ends: The lengths at which each may be cut. A prompt has none.
        """
        if self.overflow == "error":
            raise DataError(
                f"{first_place}: the {self.stream or 'example'} has {lengths[0]} tokens, more than "
                f"{self.option}={self.max_length}. Examples over that limit: {len(lengths):,}. {self._remedy}",
                TOO_LONG,
            )
        if self.overflow == "whole_turns" and turn_ends is not None:
            fitting = np.where(turn_ends.values <= self.max_length, turn_ends.values, 0)
            return turn_ends.with_values(fitting).reduce(np.maximum)
        return np.full(len(lengths), self.max_length if self.overflow == "truncate" else 0)

    def apply(self, examples: Examples, stream: str, events: RowEvents) -> Examples:
        """While encoding: return the examples with this stream within the limit."""
        too_long = self.exceeded_by(examples.ragged(stream).lengths)
        if not len(too_long):
            return examples
        return self.apply_to_cut(examples.cut(stop=self.max_length, stream=stream), too_long, events)

    def apply_to_cut(self, examples: Examples, was_cut: Array, events: RowEvents) -> Examples:
        """While encoding, after the tokenizer's own cut: count those rows, and unless truncating take them out."""
        rows = np.unique(examples.numbers(ROW)[was_cut])
        for row in rows.tolist():
            if self.overflow == "truncate":
                events.cut(row, self.cause, TOO_LONG)
            elif self.overflow == "error":
                events.reject(row, DataError(f"{self.cause}. {self._remedy}", TOO_LONG))
            else:
                events.reject(row, Drop(self.cause, TOO_LONG))
        return examples if self.overflow == "truncate" else examples.without_rows(rows)

    @property
    def _remedy(self) -> str:
        return f"Raise {self.option}, or choose another overflow."

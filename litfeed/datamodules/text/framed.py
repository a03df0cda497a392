"""Windows as an encoder model expects them."""

from typing import NamedTuple

import numpy as np

from litfeed.examples import Examples
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.splits.selection import Selection
from litfeed.splits.windows import WindowView


class Frame(NamedTuple):
    """The tokens around a text, such as [CLS] and [SEP]. A tokenizer may lack either."""

    opener: int | None
    closer: int | None


class FramedView(WindowView):
    """Windows that each lie in a frame, which counts towards their width.

    Args:
        selection: The documents.
        width: The tokens in a window, with the frame.
        stride: See `WindowView`.
        joined: Whether windows run across documents.
        frame: The tokens to put around each window.
        may_hold_opener: Whether documents may have been stored with the opening token.
    """

    def __init__(
        self, selection: Selection, width: int, stride: int | None, joined: bool, frame: Frame, may_hold_opener: bool
    ) -> None:
        self._opener, self._closer = frame
        self._joined, self._may_hold_opener = joined, may_hold_opener
        margin = sum(token is not None for token in frame)
        room = width - margin
        super().__init__(selection, room, stride and min(stride, room), joined, labelled=bool(stride))
        self.lengths = self.lengths + margin

    def take(self, indices: Array) -> Examples:
        examples = super().take(indices)
        ids = examples.ids
        # A separator that falls on a window's edge gives way to the frame, and is not doubled.
        before = (ids.values[ids.offsets[:-1]] != self._closer) & (self._opener is not None)
        after = (ids.values[ids.offsets[1:] - 1] != self._closer) & (self._closer is not None)
        offsets = offsets_of(ids.lengths + before + after)
        firsts, lasts = offsets[:-1], offsets[1:] - 1
        inside = np.ones(offsets[-1], bool)
        inside[firsts[before]] = inside[lasts[after]] = False
        for name in examples.per_token():
            values = examples.ragged(name).values
            framed = (
                np.full(len(inside), IGNORE)
                if name == "labels"
                else np.zeros((len(inside), *values.shape[1:]), values.dtype)
            )
            framed[inside] = values
            examples.columns[name] = Ragged(framed, offsets)
        for places, token in ((firsts, self._opener), (lasts, self._closer)):
            if token is not None:
                examples.ids.values[places] = token
        return examples

    def document_spans(self, documents: Array) -> tuple[Array, Array]:
        """Leave out the tokens that the frame puts back, so that a framed row of full width stays one window."""
        starts, stops = super().document_spans(documents)
        ids = self.served.ids
        filled = np.flatnonzero(stops > starts)
        if self._may_hold_opener:
            starts[filled] += ids.values_at(starts[filled]) == self._opener
        ending = filled[-1:] if self._joined else filled
        stops[ending] -= ids.values_at(stops[ending] - 1) == self._closer
        return starts, np.maximum(starts, stops)

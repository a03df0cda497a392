"""Windows as an encoder model expects them."""

import numpy as np

from litfeed.examples import IGNORE, Examples
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.splits.selection import Selection
from litfeed.splits.windows import WindowView


class FramedView(WindowView):
    """Each window lies between an opening and a closing token, such as [CLS] and [SEP], which count in its width.

    Args:
        opened: Whether documents may have been stored with the opening token.
    """

    def __init__(
        self,
        selection: Selection,
        width: int,
        stride: int | None,
        joined: bool,
        frame: tuple[int | None, int | None],
        opened: bool,
    ) -> None:
        (self._opener, self._closer), self._joined, self._opened = frame, joined, opened
        margin = sum(token is not None for token in frame)
        super().__init__(selection, width - margin, stride and min(stride, width - margin), joined, bool(stride))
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
            framed = np.full(len(inside), IGNORE) if name == "labels" else np.zeros(len(inside), values.dtype)
            framed[inside] = values
            examples.columns[name] = Ragged(framed, offsets)
        for places, token in ((firsts, self._opener), (lasts, self._closer)):
            if token is not None:
                examples.ids.values[places] = token
        return examples

    def _spans(self, documents: Array) -> tuple[Array, Array]:
        """Without the tokens that the frame puts back, so that a framed row of full width stays one window."""
        starts, stops = super()._spans(documents)
        values = self.store.examples.ids.values
        filled = np.flatnonzero(stops > starts)
        if self._opened:
            starts[filled] += values[starts[filled]] == self._opener
        ending = filled[-1:] if self._joined else filled
        stops[ending] -= values[stops[ending] - 1] == self._closer
        return starts, np.maximum(starts, stops)

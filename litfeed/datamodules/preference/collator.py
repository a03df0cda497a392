"""Preference pairs as the rows of one batch."""

from typing import Any

import numpy as np

from litfeed.collators.packing import STAYS_WITH_NEXT
from litfeed.collators.wrapping import WrappingCollator
from litfeed.examples import Column, Examples
from litfeed.ragged import Ragged


class PairCollator(WrappingCollator):
    """Hands `inner` the chosen sides and then the rejected ones. Unpaired examples pass through.

    A packed batch also gets `preference`, per segment: 1 for chosen, -1 for rejected and 0 for padding.
    """

    def collate(self, examples: Examples) -> Any:
        columns, count = examples.columns, len(examples)
        if "rejected_input_ids" not in columns:
            return self.inner.collate(examples)
        chosen, rejected = examples.ids, examples.ragged("rejected_input_ids")
        offsets = np.concatenate([chosen.offsets, rejected.offsets[1:] + chosen.offsets[-1]])
        sides: dict[str, Column] = {}
        for name, column in columns.items():
            if not isinstance(column, Ragged):
                sides[name] = np.concatenate([column, column])
            elif not name.startswith("rejected_"):
                values = np.concatenate([column.values, examples.ragged(f"rejected_{name}").values])
                sides[name] = Ragged(values, offsets)
        if self.packs:
            sides["preference"] = np.repeat([1, -1], count)
        if not getattr(self.inner, "row_length", None):
            return self.inner.collate(Examples(sides))
        # The sampler has filled each row with whole pairs, and only in that order are they sure to fit.
        sides[STAYS_WITH_NEXT] = np.arange(2 * count) < count
        return self.inner.collate(Examples(sides).take(np.arange(2 * count).reshape(2, -1).T.ravel()))

"""Preference pairs as the rows of one batch."""

from typing import Any

import numpy as np

from litfeed.collators.packing import STAYS_WITH_NEXT
from litfeed.collators.wrapping import WrappingCollator
from litfeed.columns import Column
from litfeed.datamodules.preference.view import REJECTED
from litfeed.examples import Examples
from litfeed.ragged import Ragged


class PairCollator(WrappingCollator):
    """Hands `inner` the chosen sides and then the rejected ones. Unpaired examples pass through.

    A packed batch also gets `preference`, per segment: 1 for chosen, -1 for rejected and 0 for padding.
    """

    def collate(self, examples: Examples) -> Any:
        if "rejected_input_ids" not in examples.columns:
            return self.inner.collate(examples)
        count, along_tokens = len(examples), examples.per_token()
        rejected_names = [REJECTED + name for name in along_tokens]
        chosen, rejected = examples.ids, examples.ragged("rejected_input_ids")
        offsets = np.concatenate([chosen.offsets, rejected.offsets[1:] + chosen.offsets[-1]])
        sides: dict[str, Column] = {}
        for name, rejected_name in zip(along_tokens, rejected_names, strict=True):
            values = np.concatenate([examples.ragged(name).values, examples.ragged(rejected_name).values])
            sides[name] = Ragged(values, offsets)
        if 2 * len(sides) < len(examples.columns):  # what belongs to the pair goes with both of its rows
            sides |= examples.without([*along_tokens, *rejected_names]).take(np.tile(np.arange(count), 2)).columns
        if self.packs:
            sides["preference"] = np.repeat([1, -1], count)
        if not getattr(self.inner, "row_length", None):
            return self.inner.collate(Examples(sides, examples.kinds))
        # The sampler has filled each row with whole pairs, and only in that order are they sure to fit.
        sides[STAYS_WITH_NEXT] = np.arange(2 * count) < count
        return self.inner.collate(Examples(sides, examples.kinds).take(np.arange(2 * count).reshape(2, -1).T.ravel()))

"""Two stored examples served as one, so that nothing can part them."""

import numpy as np

from litfeed.columns import Column
from litfeed.examples import Examples
from litfeed.kinds import IGNORE, Kind, PerToken, Tokens
from litfeed.ragged import Array, Ragged
from litfeed.splits import ExampleView, LengthLimit, Selection, View

REJECTED = "rejected_"
"""The prefix of the rejected side's columns."""

_REJECTED_KINDS: dict[str, Kind] = {
    "rejected_input_ids": Tokens(),
    "rejected_labels": PerToken("rejected_input_ids", pad=IGNORE),
}


class PairView(View):
    """Serves a store that holds chosen and rejected sides in turn.

    Args:
        selection: The rows.
        limit: Applies to each side. A pair that loses a side is dropped.
        packed: Whether a pair takes the sum of its sides from a budget, or two rows as wide as the longer one.
    """

    def __init__(self, selection: Selection, limit: LengthLimit, packed: bool) -> None:
        super().__init__(selection)
        sides = self._sides = ExampleView(selection, limit)
        chosen = np.flatnonzero((sides.indices[:-1] % 2 == 0) & (np.diff(sides.indices) == 1))
        if sides.events:
            chosen = self._still_differing(chosen, limit.max_length)
        self._chosen, rejected = chosen, chosen + 1
        """The position of each pair's chosen side among the sides."""
        widths = sides.lengths[chosen], sides.lengths[rejected]
        self.lengths = np.add(*widths) if packed else 2 * np.maximum(*widths)
        self.targets = sides.targets[chosen] + sides.targets[rejected]
        self.rows = sides.rows[chosen]
        self.lost_targets = sides.lost_targets + int(sides.targets.sum() - self.targets.sum())
        if sides.events:
            too_long = np.unique(np.concatenate(list(sides.events.values())))
            stored_pairs = np.bincount(self.store.rows[::2])
            keeps_all = np.bincount(self.rows, minlength=len(stored_pairs))[too_long] == stored_pairs[too_long]
            self.add_event(limit.event("cut"), too_long[keeps_all])
            self.add_event(limit.event("dropped"), too_long[~keeps_all])

    def take(self, indices: Array) -> Examples:
        chosen, count = self._chosen[indices], len(indices)
        both = self._sides.take(np.concatenate([chosen, chosen + 1]))
        offsets, along_tokens = both.ids.offsets, both.per_token()
        middle = offsets[count]
        chosen_offsets, rejected_offsets = offsets[: count + 1], offsets[count:] - middle
        columns: dict[str, Column] = {}
        kinds = {**both.kinds, **_REJECTED_KINDS}
        for name in along_tokens:
            values = both.ragged(name).values
            columns[name] = Ragged(values[:middle], chosen_offsets)
            columns[REJECTED + name] = Ragged(values[middle:], rejected_offsets)
        if len(along_tokens) < len(both.columns):  # kept columns are the same on both sides
            columns |= both.without(along_tokens).take(np.arange(count)).columns
        return Examples(columns, kinds)

    def _still_differing(self, chosen: Array, max_length: int | None) -> Array:
        """Return the pairs without those that were cut before their first difference."""
        sides, ids = self._sides, self.store.examples.ids
        full = np.flatnonzero((sides.lengths[chosen] == max_length) & (sides.lengths[chosen + 1] == max_length))
        same = [np.array_equal(ids[at][:max_length], ids[at + 1][:max_length]) for at in sides.indices[chosen[full]]]
        return np.delete(chosen, full[np.array(same, bool)])

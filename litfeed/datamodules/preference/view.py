"""Two stored examples as one, so that nothing can part them."""

import numpy as np

from litfeed.events import RowEvent
from litfeed.examples import Column, Examples
from litfeed.ragged import Array, Ragged
from litfeed.splits.selection import Selection
from litfeed.splits.view import ExampleView, View


class PairView(View):
    """For a store that holds chosen and rejected sides in turn. The length limit applies to each side.

    Args:
        packed: Whether a pair takes the sum of its sides from a budget, or two rows as wide as the longer one.
    """

    def __init__(self, selection: Selection, max_length: int | None, overflow: str, packed: bool) -> None:
        super().__init__(selection)
        sides = self._sides = ExampleView(selection, max_length, overflow)
        chosen = np.flatnonzero((sides.indices[:-1] % 2 == 0) & (np.diff(sides.indices) == 1))
        self._chosen = chosen = self._still_differing(chosen, max_length)
        widths = sides.lengths[chosen], sides.lengths[chosen + 1]
        self.lengths = np.add(*widths) if packed else 2 * np.maximum(*widths)
        self.targets, self.rows = sides.targets[chosen] + sides.targets[chosen + 1], sides.rows[chosen]
        self.lost_targets = sides.lost_targets + int(sides.targets.sum() - self.targets.sum())
        if sides.events:
            cause, long = next(iter(sides.events)).cause, np.unique(np.concatenate(list(sides.events.values())))
            pairs = np.bincount(self.store.rows[::2])
            whole = np.bincount(self.rows, minlength=len(pairs))[long] == pairs[long]
            events = {RowEvent("cut", "other", cause): long[whole], RowEvent("dropped", "other", cause): long[~whole]}
            self.events = {event: rows for event, rows in events.items() if len(rows)}

    def take(self, indices: Array) -> Examples:
        chosen, count = self._chosen[indices], len(indices)
        both = self._sides.take(np.concatenate([chosen, chosen + 1]))
        offsets = both.ids.offsets
        middle = offsets[count]
        first, second = offsets[: count + 1], offsets[count:] - middle
        columns: dict[str, Column] = {}
        for name in both.columns:
            values = both.ragged(name).values
            columns[name], columns[f"rejected_{name}"] = Ragged(values[:middle], first), Ragged(values[middle:], second)
        return Examples(columns)

    def _still_differing(self, chosen: Array, max_length: int | None) -> Array:
        """Without the pairs that were cut before their first difference."""
        sides = self._sides
        full = np.flatnonzero((sides.lengths[chosen] == max_length) & (sides.lengths[chosen + 1] == max_length))
        ids = self.store.examples.ids
        same = [np.array_equal(ids[at][:max_length], ids[at + 1][:max_length]) for at in sides.indices[chosen[full]]]
        return np.delete(chosen, full[np.array(same, bool)]) if sides.events else chosen

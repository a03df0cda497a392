import pytest

from litfeed.samplers import (
    PackingSampler,
)
from tests.samplers.lengths import BUDGET, long_tailed


@pytest.mark.parametrize("seed", range(20))
def test_packs_are_those_of_best_fit_decreasing(seed):
    lengths, rooms = long_tailed(300, seed, 200 + 15 * seed), []
    for length in sorted(lengths, reverse=True):
        room = min((room for room in rooms if room >= length), default=None)
        if room is not None:
            rooms.remove(room)
        rooms.append((room or BUDGET) - length)
    assert sorted(BUDGET - lengths[batch].sum() for batch in PackingSampler(BUDGET).plan(lengths).batches) == sorted(
        rooms
    )

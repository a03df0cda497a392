import numpy as np
import pytest

from litfeed.samplers import PackingSampler
from tests.samplers.lengths import BUDGET, long_tailed


@pytest.mark.parametrize("seed", range(20))
def test_there_are_no_more_packs_than_best_fit_decreasing_makes(seed):
    lengths, rooms = long_tailed(300, seed, 200 + 15 * seed), []
    if seed % 2:  # few examples to a pack are the hard case
        lengths = np.random.default_rng(seed).integers(BUDGET // 8, BUDGET * 3 // 4, 300)
    for length in sorted(lengths, reverse=True):
        room = min((room for room in rooms if room >= length), default=None)
        if room is not None:
            rooms.remove(room)
        rooms.append((room or BUDGET) - length)
    assert len(PackingSampler(BUDGET).plan(lengths)) <= len(rooms)


def test_packs_are_nearly_full_and_hold_long_and_short_examples():
    lengths = long_tailed(20_000, longest=2048)
    packs = PackingSampler(4096).plan(lengths).batches
    packs = packs.with_values(lengths[packs.values])
    assert lengths.sum() / (4096 * len(packs)) > 0.995
    assert (packs.reduce(np.minimum) < np.quantile(lengths, 0.25)).mean() > 0.95
    assert (packs.reduce(np.maximum) > np.quantile(lengths, 0.75)).mean() > 0.95

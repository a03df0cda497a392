from litfeed.samplers import (
    LongestFirstSampler,
)
from tests.samplers.lengths import long_tailed


def test_longest_first_is_in_order():
    lengths = long_tailed(50)
    assert lengths[LongestFirstSampler(4).plan(lengths).batches.values].tolist() == sorted(lengths, reverse=True)

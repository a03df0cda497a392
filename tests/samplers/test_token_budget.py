import numpy as np
import pytest

from litfeed import DataError
from litfeed.samplers import (
    TokenBudgetSampler,
)


def test_the_budget_follows_the_longest_example_unless_it_is_set():
    assert len(TokenBudgetSampler().plan(np.array([9000, 4500, 4500]))) == 2
    with pytest.raises(DataError, match="max_tokens is 100, but the longest example has 101"):
        TokenBudgetSampler(100).plan(np.array([101]))

"""Example lengths for the tests of the samplers."""

import numpy as np

BUDGET = 512


def long_tailed(count, seed=0, longest=BUDGET):
    return np.random.default_rng(seed).lognormal(np.log(longest / 12), 0.9, count).astype(np.int64).clip(1, longest)

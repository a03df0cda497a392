"""A seeded hash, for random choices that depend only on a value and not on earlier draws."""

import numpy as np

from litfeed.ragged import Array


def splitmix64(values: Array, *seeds: int) -> Array:
    """Hash each number to 64 bits with SplitMix64. The result is the same on every machine and numpy version."""
    mixed = values.astype(np.uint64)
    for seed in seeds:
        mixed += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
    return mixed

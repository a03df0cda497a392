"""Sorting by length, quickly and alike on every machine."""

import numpy as np

from litfeed.ragged import Array, Ragged


def longest_first(lengths: Array, rng: np.random.Generator | None = None, jitter: float = 0.0) -> Array:
    """Indices by falling length. Each length is first stretched by up to the share `jitter`, which varies batch mates.

    Ties fall at random given `rng`, and in source order otherwise.
    """
    if rng is None:
        keys = lengths.astype(np.uint64)
    else:
        noise = rng.random(len(lengths), np.float32)
        stretched = lengths.astype(np.float32) * (1 + np.float32(jitter) * noise) + np.float32(0.99) * noise
        keys = stretched.view(np.uint32).astype(np.uint64)  # positive floats sort as their bits do
    # With the index in its low half every key is unique, so numpy's vectorised, unstable sort has one answer.
    keys = (~keys << np.uint64(32)) | np.arange(len(lengths), dtype=np.uint64)
    keys.sort()
    return (keys & np.uint64(0xFFFFFFFF)).view(np.int64)


def in_runs(order: Array, size: int) -> Ragged:
    """`order` cut into batches of `size`, the last perhaps smaller."""
    return Ragged(order, np.append(np.arange(0, len(order), size), len(order)))

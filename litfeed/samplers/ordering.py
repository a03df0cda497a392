"""A fast sort by length that gives the same order on every machine."""

import numpy as np

from litfeed.ragged import Array, Ragged


def longest_first(lengths: Array, rng: np.random.Generator | None = None, jitter: float = 0.0) -> Array:
    """Return the indices that sort `lengths` in descending order.

    Args:
        lengths: The number of tokens in each example.
        rng: Breaks ties and draws the jitter. Without it, ties keep their source order.
        jitter: Stretch each length by a random share of up to this, so that epochs differ in their batches.
    """
    if rng is None:
        keys = lengths.astype(np.uint64)
    else:
        noise = rng.random(len(lengths), np.float32)
        stretched = lengths.astype(np.float32) * (1 + np.float32(jitter) * noise) + np.float32(0.99) * noise
        keys = stretched.view(np.uint32).astype(np.uint64)  # positive floats sort as their bits do
    # The index in the low 32 bits makes each key unique, so numpy's fast unstable sort has only one possible result.
    keys = (~keys << np.uint64(32)) | np.arange(len(lengths), dtype=np.uint64)
    keys.sort()
    return (keys & np.uint64(0xFFFFFFFF)).view(np.int64)


def split_into_batches(order: Array, size: int) -> Ragged:
    """Cut `order` into consecutive batches of `size`. The last one may be smaller."""
    return Ragged(order, np.append(np.arange(0, len(order), size), len(order)))

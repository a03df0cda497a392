"""Step efficiency beside the samplers of transformers and the packing of TRL, and the time to plan an epoch."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import datasets
import numpy as np
import torch
import trl
from transformers.trainer_pt_utils import BatchRebalanceSampler, LengthGroupedSampler

from benchmarks.harness import TOKENIZER, print_table
from litfeed import ChatDataModule
from litfeed.ragged import Array, Ragged
from litfeed.samplers import BucketSampler, PackingSampler, TokenBudgetSampler

MAX_LENGTH, BUDGET, BATCH_SIZE = 2048, 4096, 8


def long_tailed(count: int) -> Array:
    return np.random.default_rng(0).lognormal(5.0, 1.1, count).astype(np.int64).clip(8, MAX_LENGTH)


def efficiency(lengths: Array, batches: Ragged, ranks: int, packed: bool = False) -> float:
    """Real tokens over the sum, across steps, of ranks times the largest rank's slots. Batches come step by step."""
    batches = batches.with_values(lengths[batches.values])
    slots = batches.reduce(np.add) if packed else batches.reduce(np.maximum) * batches.lengths
    steps = np.pad(slots, (0, -len(slots) % ranks)).reshape(-1, ranks)
    return batches.values.sum() / (ranks * steps.max(axis=1).sum())


def in_batches(order: list[int]) -> Ragged:
    return Ragged.from_lists([order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)])


def trl_packs(lengths: Array) -> Array:
    dataset = datasets.Dataset.from_dict({"input_ids": [np.zeros(length, np.int8) for length in lengths]})
    return np.array([sum(pack) for pack in trl.pack_dataset(dataset, BUDGET)["seq_lengths"]])


def efficiencies(lengths: Array, ranks: int) -> list[str]:
    listed, torch_rng = lengths.tolist(), torch.Generator().manual_seed(0)
    shares = [BatchRebalanceSampler(listed, BATCH_SIZE * ranks, ranks, 1, rank=0, drop_last=False)]
    shares += [
        BatchRebalanceSampler(listed, BATCH_SIZE * ranks, ranks, 1, rank=r, drop_last=False) for r in range(1, ranks)
    ]
    padded = [
        in_batches(torch.randperm(len(listed), generator=torch_rng).tolist()),
        in_batches(list(LengthGroupedSampler(BATCH_SIZE, lengths=listed, generator=torch_rng))),
        Ragged.from_lists([batch for step in zip(*shares, strict=True) for batch in step]),
        BucketSampler(BATCH_SIZE).plan(lengths, world_size=ranks).batches,
        TokenBudgetSampler(BUDGET).plan(lengths, world_size=ranks).batches,
    ]
    theirs, packer = np.random.default_rng(0).permutation(trl_packs(lengths)), PackingSampler(BUDGET)
    packed = [
        (efficiency(theirs, Ragged.from_lists([[n] for n in range(len(theirs))]), ranks, True), len(theirs)),
        (efficiency(lengths, packer.plan(lengths, world_size=ranks).batches, ranks, True), packer.count(lengths)),
    ]
    return [f"{efficiency(lengths, batches, ranks):.3f}" for batches in padded] + [
        f"{value:.3f} ({lengths.sum() / (packs * BUDGET):.4f})" for value, packs in packed
    ]


def seconds(work: Any) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(2))


def planning(name: str, lengths: Array) -> Iterator[list[str]]:
    base = seconds(lambda: lengths.argsort(kind="stable"))
    samplers = TokenBudgetSampler(BUDGET), BucketSampler(BATCH_SIZE), PackingSampler(BUDGET)
    spent = [seconds(lambda sampler=sampler: sampler.plan(lengths, world_size=8)) for sampler in samplers]
    yield [name, f"{base:.2f} s", *(f"{each / base:.1f}x" for each in spent)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", help="a file of chats")
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        data = ChatDataModule(parser.parse_args().chat, TOKENIZER, max_length=MAX_LENGTH, cache_dir=cache)
        chat = data.split("train").lengths
    cases = {
        "chats, 8 ranks": (chat, 8),
        "long tail, 8 ranks": (long_tailed(len(chat)), 8),
        "chats x10, 64 ranks": (np.tile(chat, 10), 64),
        "long tail x10, 64 ranks": (long_tailed(10 * len(chat)), 64),
    }
    padded = ["random", "`group_by_length`", "`batch_rebalance`", "`BucketSampler`", "`TokenBudgetSampler`"]
    header = ["Step efficiency", *padded, "TRL packing (fill)", "`PackingSampler` (fill)"]
    print_table(header, ([name, *efficiencies(*case)] for name, case in cases.items()))
    large = {"chats": np.random.default_rng(0).choice(chat, 10**7), "long tail": long_tailed(10**7)}
    header = ["Planning 10 million", "Stable argsort", "`TokenBudgetSampler`", "`BucketSampler`", "`PackingSampler`"]
    print_table(header, (row for case in large.items() for row in planning(*case)))


if __name__ == "__main__":
    main()

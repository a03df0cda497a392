"""Step efficiency beside the samplers of transformers and the packing of TRL, and the time to plan an epoch."""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from functools import partial

import datasets
import numpy as np
import torch
import trl
from transformers.trainer_pt_utils import BatchRebalanceSampler, LengthGroupedSampler

from benchmarks.harness import TOKENIZER, best_seconds, print_table, train_lengths
from litfeed import ChatDataModule
from litfeed.samplers import BucketSampler, PackingSampler, TokenBudgetSampler

MAX_LENGTH, BUDGET, BATCH_SIZE = 2048, 4096, 8


def long_tailed(count: int) -> np.ndarray:
    """Return log-normal example lengths: many short ones and a few long ones."""
    return np.random.default_rng(0).lognormal(5.0, 1.1, count).astype(np.int64).clip(8, MAX_LENGTH)


def step_efficiency(lengths: np.ndarray, batches: Iterable[Sequence[int]], ranks: int, packed: bool = False) -> float:
    """Return the share of useful compute, when every rank waits for the largest batch of its step.

    Args:
        lengths: The tokens in each example.
        batches: Example indices, ordered by step and then by rank.
        ranks: The batches in a step.
        packed: Whether a batch is concatenated, and not padded to its longest example.
    """
    batch_lengths = [lengths[batch] for batch in batches]
    sizes = [each.sum() if packed else len(each) * each.max(initial=0) for each in batch_lengths]
    sizes_by_step = np.pad(sizes, (0, -len(sizes) % ranks)).reshape(-1, ranks)
    return sum(each.sum() for each in batch_lengths) / (ranks * sizes_by_step.max(axis=1).sum())


def in_batches(order: list[int]) -> list[list[int]]:
    return [order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)]


def trl_pack_lengths(lengths: np.ndarray) -> np.ndarray:
    dataset = datasets.Dataset.from_dict({"input_ids": [np.zeros(length, np.int8) for length in lengths]})
    return np.array([sum(pack) for pack in trl.pack_dataset(dataset, BUDGET)["seq_lengths"]])


def padded_cells(lengths: np.ndarray, ranks: int) -> list[str]:
    listed = lengths.tolist()
    torch_rng = torch.Generator().manual_seed(0)
    rebalanced = [
        BatchRebalanceSampler(listed, BATCH_SIZE * ranks, ranks, 1, rank=rank, drop_last=False) for rank in range(ranks)
    ]
    epochs = [
        in_batches(torch.randperm(len(listed), generator=torch_rng).tolist()),
        in_batches(list(LengthGroupedSampler(BATCH_SIZE, lengths=listed, generator=torch_rng))),
        [batch for step in zip(*rebalanced, strict=True) for batch in step],
        BucketSampler(BATCH_SIZE).plan(lengths, world_size=ranks).batches,
        TokenBudgetSampler(BUDGET).plan(lengths, world_size=ranks).batches,
    ]
    return [f"{step_efficiency(lengths, batches, ranks):.3f}" for batches in epochs]


def packed_cells(lengths: np.ndarray, ranks: int) -> list[str]:
    """Return the step efficiency of TRL's packs and of ours, each with how full the packs are."""

    def cell(efficiency: float, pack_count: int) -> str:
        return f"{efficiency:.3f} ({lengths.sum() / (pack_count * BUDGET):.4f})"

    trl_packs = np.random.default_rng(0).permutation(trl_pack_lengths(lengths))
    one_pack_a_batch = [[index] for index in range(len(trl_packs))]
    sampler = PackingSampler(BUDGET)
    our_batches = sampler.plan(lengths, world_size=ranks).batches
    return [
        cell(step_efficiency(trl_packs, one_pack_a_batch, ranks, packed=True), len(trl_packs)),
        cell(step_efficiency(lengths, our_batches, ranks, packed=True), sampler.count(lengths)),
    ]


def planning_row(name: str, lengths: np.ndarray) -> list[str]:
    sorting = best_seconds(partial(lengths.argsort, kind="stable"), repeats=2)
    samplers = TokenBudgetSampler(BUDGET), BucketSampler(BATCH_SIZE), PackingSampler(BUDGET)
    planning = [best_seconds(partial(sampler.plan, lengths, world_size=8), repeats=2) for sampler in samplers]
    return [name, f"{sorting:.2f} s", *(f"{seconds / sorting:.1f}x" for seconds in planning)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", help="a file of chats")
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as cache:
        data = ChatDataModule(parser.parse_args().chat, TOKENIZER, max_length=MAX_LENGTH, cache_dir=cache)
        chat = train_lengths(data)
    cases = {
        "chats, 8 ranks": (chat, 8),
        "long tail, 8 ranks": (long_tailed(len(chat)), 8),
        "chats x10, 64 ranks": (np.tile(chat, 10), 64),
        "long tail x10, 64 ranks": (long_tailed(10 * len(chat)), 64),
    }
    padded = ["random", "`group_by_length`", "`batch_rebalance`", "`BucketSampler`", "`TokenBudgetSampler`"]
    header = ["Step efficiency", *padded, "TRL packing (fill)", "`PackingSampler` (fill)"]
    print_table(header, ([name, *padded_cells(*case), *packed_cells(*case)] for name, case in cases.items()))
    large = {"chats": np.random.default_rng(0).choice(chat, 10**7), "long tail": long_tailed(10**7)}
    header = ["Planning 10 million", "Stable argsort", "`TokenBudgetSampler`", "`BucketSampler`", "`PackingSampler`"]
    print_table(header, (planning_row(*case) for case in large.items()))


if __name__ == "__main__":
    main()

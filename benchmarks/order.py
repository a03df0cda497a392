"""Validation loss after one epoch from a pretrained start, with litfeed's batches and with random ones.

Both sides take the same number of optimizer steps, and the same loss: the mean over all trained tokens of a step. The
ranks of a step are run one after another in this process, which gives the gradient that DDP would.
"""

import argparse
import copy
import statistics
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy

from benchmarks.harness import print_table
from benchmarks.training import VOCABULARY, small_tokenizer
from litfeed import ChatDataModule, Source, TextDataModule
from litfeed.collators import PaddingCollator
from litfeed.samplers import PackingSampler, Sampler, TokenBudgetSampler

BATCH_SIZE, MAX_LENGTH = 8, 1024
Steps = Sequence[np.ndarray]
"""The examples of each optimizer step."""


def summed_loss(model: Any, split: Any, examples: np.ndarray) -> Any:
    """Yield the summed loss of the examples, a few at a time. How they are grouped changes no gradient."""
    ordered = examples[split.lengths[examples].argsort()]
    for group in np.array_split(ordered, -(-len(ordered) // 4)):
        batch = PaddingCollator(pad_token_id=0)(split.take(group))
        labels = batch["labels"][:, 1:]
        hidden = model.model(batch["input_ids"], use_cache=False).last_hidden_state[:, :-1][labels != -100]
        yield cross_entropy(model.lm_head(hidden), labels[labels != -100], reduction="sum")


def train(model: Any, split: Any, steps: Steps, learning_rate: float) -> Any:
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, len(steps) // 20, len(steps))
    for examples in steps:
        for loss in summed_loss(model, split, examples):
            (loss / int(split.targets[examples].sum())).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model


@torch.no_grad()
def validation_loss(model: Any, split: Any) -> float:
    return float(sum(summed_loss(model, split, np.arange(len(split))))) / int(split.targets.sum())


def pretrained(text: str, tokenizer: Any, cache: str, documents: int) -> Any:
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=VOCABULARY, **sizes))
    split = TextDataModule(Source(text, limit=documents), tokenizer, max_length=256, cache_dir=cache).split("train")
    windows = np.random.default_rng(0).permutation(len(split))[:8000]
    return train(model, split, np.array_split(windows, len(windows) // BATCH_SIZE), 3e-3)


def budget_for_steps(lengths: np.ndarray, steps: int) -> int:
    """Return the smallest token budget with which an epoch takes at most this many steps."""
    budgets = range(int(lengths.max()), 2**16, 8)
    return next(budget for budget in budgets if TokenBudgetSampler(budget).count(lengths) <= steps)


def planned_steps(sampler: Sampler, lengths: np.ndarray, seed: int, ranks: int, accumulate: int) -> Steps:
    batches, size = list(sampler.plan(lengths, seed=seed, world_size=ranks).batches), ranks * accumulate
    return [np.concatenate(batches[start : start + size]) for start in range(0, len(batches), size)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", help="a file of chats")
    parser.add_argument("text", help="a file of documents to pretrain on")
    parser.add_argument("--rows", type=int, default=6000)
    parser.add_argument("--documents", type=int, default=5000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4, 5])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        tokenizer = small_tokenizer(options.chat, cache)
        start = pretrained(options.text, tokenizer, cache, options.documents)
        sizes: Any = {"train_size": options.rows, "val_size": 500, "max_length": MAX_LENGTH}
        data = ChatDataModule(options.chat, tokenizer, cache_dir=cache, **sizes)
        split = data.split("train")
        budget = budget_for_steps(split.lengths, len(split) // BATCH_SIZE)

        def loss_after(steps: Steps) -> float:
            return validation_loss(train(copy.deepcopy(start), split, steps, 1e-3), data.split("validation"))

        def row(sampler: Sampler, ranks: int, accumulate: int) -> list[Any]:
            ours, random = [], []
            for seed in options.seeds:
                steps = planned_steps(sampler, split.lengths, seed, ranks, accumulate)
                ours.append(loss_after(steps))
                shuffled = np.random.default_rng(seed).permutation(len(split))
                random.append(loss_after(np.array_split(shuffled, len(steps))))
            cells = [f"{statistics.mean(each):.4f} ± {statistics.stdev(each):.4f}" for each in (random, ours)]
            gap = statistics.mean(ours) - statistics.mean(random)
            return [f"`{type(sampler).__name__}({budget})`", ranks, accumulate, len(steps), *cells, f"{gap:+.4f}"]

        padded, packed = TokenBudgetSampler(budget), PackingSampler(budget)
        cases = [(padded, 4, 1), (padded, 1, 4), (padded, 1, 1), (packed, 1, 1)]
        header = ["Sampler", "Ranks", "Accumulation", "Steps", "Random", "litfeed", "Gap"]
        print_table(header, (row(*case) for case in cases))


if __name__ == "__main__":
    main()

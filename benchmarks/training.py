"""Real tokens a second in `Trainer.fit`, and validation loss at equal tokens and steps, by sampler."""

import argparse
import statistics
import tempfile
from typing import Any

import numpy as np
import torch
import transformers
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.callbacks import LambdaCallback
from transformers.trainer_pt_utils import LengthGroupedSampler

from benchmarks.batching import BATCH_SIZE, in_batches, long_tailed
from benchmarks.harness import TOKENIZER, Stopwatch, print_table, train_lengths
from litfeed import ChatDataModule, Source, TextDataModule
from litfeed.models import CausalLM
from litfeed.samplers import PackingSampler, RandomSampler, Sampler, TokenBudgetSampler

VOCABULARY = 2048


class TransformersOrder(Sampler):
    """Batches in the order of the `transformers` Trainer: random, or with `grouped` that of `group_by_length`."""

    def __init__(self, grouped: bool) -> None:
        super().__init__(shuffle=False)
        self.grouped = grouped

    def batches(self, lengths: np.ndarray, rng: np.random.Generator) -> list[Any]:
        generator = torch.Generator().manual_seed(int(rng.integers(2**31)))
        grouped = LengthGroupedSampler(BATCH_SIZE, lengths=lengths.tolist(), generator=generator)
        order = list(grouped) if self.grouped else torch.randperm(len(lengths), generator=generator).tolist()
        return in_batches(order)


def small_tokenizer(chat: str, cache: str) -> Any:
    """Retrain SmolLM2's tokenizer with a small vocabulary, so that a small model is not all output layer."""
    data = ChatDataModule(Source(chat, limit=3000), TOKENIZER, cache_dir=cache)
    texts = data.engine.tokenizer.batch_decode(list(data.dataset("train")["input_ids"]))
    return data.engine.tokenizer.train_new_from_iterator(texts, VOCABULARY, show_progress=False)


def fit(data: Any, seed: int = 0) -> tuple[float, Trainer]:
    """Train a small Llama for an epoch. Return the tokens per second, and the Trainer."""
    seed_everything(seed, verbose=False)
    sizes = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 2}
    llama = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=VOCABULARY, **sizes))
    model = CausalLM(llama, learning_rate=3e-3, warmup_steps=20)
    watch = Stopwatch()
    timing = LambdaCallback(on_train_start=lambda *_: watch.start(), on_train_end=lambda *_: watch.stop())
    quiet: Any = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = Trainer(max_epochs=1, callbacks=[timing], num_sanity_val_steps=0, gradient_clip_val=1.0, **quiet)
    trainer.fit(model, data)
    return int(train_lengths(data).sum()) / watch.seconds, trainer


def budget_for_steps(lengths: np.ndarray, steps: int) -> int:
    """Return the smallest token budget with which an epoch takes at most this many steps."""
    return next(
        budget for budget in range(int(lengths.max()), 2**16, 8) if TokenBudgetSampler(budget).count(lengths) <= steps
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", help="a file of chats")
    parser.add_argument("--rows", type=int, default=1200, help="to time")
    parser.add_argument("--loss-rows", type=int, default=4000, help="to compare losses on")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", choices=["speed", "loss"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        common = {"tokenizer": small_tokenizer(options.chat, cache), "cache_dir": cache, "max_length": 2048}
        rng = np.random.default_rng(0)
        tail = [{"input_ids": rng.integers(VOCABULARY, size=length).tolist()} for length in long_tailed(options.rows)]
        tasks = {
            "chats": lambda **more: ChatDataModule(Source(options.chat, limit=options.rows), **common, **more),
            "long tail": lambda **more: TextDataModule(tail, **common, **more),
        }
        samplers = (
            TransformersOrder(grouped=False),
            TransformersOrder(grouped=True),
            TokenBudgetSampler(),
            PackingSampler(2048),
        )

        def speeds(name: str) -> list[str]:
            random, grouped, *ours = (fit(tasks[name](sampler=sampler))[0] for sampler in samplers)
            ratios = [f"{speed:,.0f} ({speed / random:.2f}x, {speed / grouped:.2f}x)" for speed in ours]
            return [name, f"{random:,.0f}", f"{grouped:,.0f}", *ratios]

        header = ["Real tokens/s", "random", "`group_by_length`", "`TokenBudgetSampler`", "`PackingSampler`"]
        if options.only != "loss":
            print_table(header, map(speeds, tasks))

        def chats(**more: Any) -> ChatDataModule:
            return ChatDataModule(Source(options.chat, limit=options.loss_rows), val_size=300, **common, **more)

        def losses(name: str, sampler: Sampler, **more: Any) -> list[Any]:
            runs = [
                fit(chats(sampler=sampler, eval_sampler=TokenBudgetSampler(), seed=s, **more), s)[1]
                for s in options.seeds
            ]
            found = [float(run.callback_metrics["val_loss"]) for run in runs]
            return [
                name,
                runs[0].global_step,
                ", ".join(f"{loss:.3f}" for loss in found),
                f"{statistics.mean(found):.3f}",
            ]

        lengths = train_lengths(chats())
        budget = budget_for_steps(lengths, RandomSampler(BATCH_SIZE).count(lengths))
        rivals = {
            "random": TransformersOrder(grouped=False),
            f"`TokenBudgetSampler({budget})`": TokenBudgetSampler(budget),
        }
        rows = (losses(name, sampler, num_items_in_batch=name != "random") for name, sampler in rivals.items())
        if options.only != "speed":
            print_table(["Validation loss", "Steps", "By seed", "Mean"], rows)


if __name__ == "__main__":
    main()

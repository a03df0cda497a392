"""Real tokens a second in `Trainer.fit`, by sampler."""

import argparse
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
from litfeed.samplers import PackingSampler, Sampler, TokenBudgetSampler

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


def fit(data: Any) -> float:
    """Train a small Llama for an epoch. Return the tokens per second."""
    seed_everything(0, verbose=False)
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
    return int(train_lengths(data).sum()) / watch.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", help="a file of chats")
    parser.add_argument("--rows", type=int, default=1200)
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
            random, grouped, *ours = (fit(tasks[name](sampler=sampler)) for sampler in samplers)
            ratios = [f"{speed:,.0f} ({speed / random:.2f}x, {speed / grouped:.2f}x)" for speed in ours]
            return [name, f"{random:,.0f}", f"{grouped:,.0f}", *ratios]

        header = ["Real tokens/s", "random", "`group_by_length`", "`TokenBudgetSampler`", "`PackingSampler`"]
        print_table(header, map(speeds, tasks))


if __name__ == "__main__":
    main()

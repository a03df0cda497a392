"""Does any causal architecture of the installed `transformers` train wrongly in silence?

    python -m benchmarks.architectures [model_type ...]

Each tiny model takes one optimizer step through a real Trainer, padded and packed, in `CausalLM` and in a plain module.
The step's gradient is compared with one from separate, unpadded forward passes, which uses none of litfeed's checks.
"""

import argparse
import copy
import logging
import multiprocessing
import random
import resource
import tempfile
import warnings
from collections import Counter
from multiprocessing.connection import Connection
from typing import Any

import tokenizers
import torch
import transformers
from lightning.pytorch import Callback, LightningModule, Trainer
from torch.nn.functional import cross_entropy

from benchmarks.tiny_models import architectures, tiny_model
from litfeed import DataError, InstructionDataModule
from litfeed.models import CausalLM
from litfeed.samplers import PackingSampler, RandomSampler

PAIRINGS = [(layout, module) for layout in ("padded", "packed") for module in ("CausalLM", "plain")]
RIGHT, REFUSED, RAISES, UNBUILT, WRONG = OUTCOMES = (
    "right",
    "refused",
    "raises by itself",
    "could not be built",
    "wrong in silence",
)
TOLERANCE = 1e-3
"""For the distance between two gradients, relative to their size."""
SECONDS, BYTES = 300, 12 * 2**30
"""What one architecture may take."""


class Plain(LightningModule):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def training_step(self, batch: Any, batch_idx: int) -> torch.Tensor:
        return self.model(**batch).loss

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0.0)


class Recorder(Callback):
    """Keeps the gradient of the optimizer step, and whether every batch's loss was finite."""

    gradient: torch.Tensor | None = None
    is_finite = True

    def on_before_backward(self, trainer: Trainer, module: Any, loss: torch.Tensor) -> None:
        self.is_finite &= bool(loss.isfinite())

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: Any) -> None:
        self.gradient = gradient_of(module.model)


def make_data(layout: str, cache: str) -> InstructionDataModule:
    """Nine examples of 6 to 40 tokens, in uneven batches."""
    words = {f"w{number}": number for number in range(300)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, eos_token="w299")
    rng = random.Random(0)

    def text(count: int) -> str:
        return " ".join(f"w{rng.randrange(110, 290)}" for _ in range(count))

    rows = [{"prompt": text(3), "completion": " " + text(count)} for count in (2, 36, 9, 5, 28, 14, 3, 20, 11)]
    sampler = PackingSampler(72) if layout == "packed" else RandomSampler(4)
    return InstructionDataModule(rows, tokenizer, sampler=sampler, cache_dir=cache)


def gradient_of(model: Any) -> torch.Tensor:
    parts = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in model.parameters()]
    return torch.cat([part.flatten() for part in parts])


def true_gradient(model: Any, examples: list[dict[str, list[int]]]) -> torch.Tensor | None:
    """Return the gradient of the mean next-token loss, or None if the model is not causal and so has no such loss."""
    total, count = 0, 0
    for example in examples:
        ids, labels = torch.tensor([example["input_ids"]]), torch.tensor(example["labels"][1:])
        logits = model(input_ids=ids, use_cache=False).logits[0]
        half = ids.shape[1] // 2
        with torch.no_grad():
            other = model(input_ids=torch.cat([ids[:, :half], ids[:, half:] - 1], dim=1), use_cache=False).logits[0]
        if not torch.allclose(logits[:half], other[:half], rtol=0, atol=1e-5 * float(logits.detach().abs().max())):
            return None
        total += cross_entropy(logits[:-1], labels, reduction="sum")
        count += int((labels != -100).sum())
    (total / count).backward()
    return gradient_of(model)


def train(model: Any, layout: str, module: str, cache: str, expected: torch.Tensor | None) -> tuple[str, str]:
    """Return the outcome of one pairing, and a remark."""
    recorder = Recorder()
    trainer = new_trainer(recorder, max_epochs=1, accumulate_grad_batches=8)
    wrapped = CausalLM(model) if module == "CausalLM" else Plain(model)
    try:
        trainer.fit(wrapped, make_data(layout, cache))
    except DataError as error:
        return REFUSED, str(error)
    except Exception as error:
        return RAISES, repr(error)
    if expected is None:
        return WRONG, "it is not causal"
    distance = float((recorder.gradient - expected).norm() / expected.norm())
    if not distance <= TOLERANCE:
        return WRONG, f"the gradient is off by {distance:.2g}"
    return (RIGHT, "") if stays_finite_without_labels(wrapped, layout, cache) else (WRONG, "NaN without labels")


def stays_finite_without_labels(module: LightningModule, layout: str, cache: str) -> bool:
    """Train on a batch with no labels, as a rank does that only keeps in step with the others."""

    class NoLabels(Recorder):
        def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
            batch["labels"].fill_(-100)

    recorder = NoLabels()
    new_trainer(recorder, max_steps=1).fit(module, make_data(layout, cache))
    return recorder.is_finite and bool(recorder.gradient.isfinite().all())


def new_trainer(recorder: Recorder, **options: Any) -> Trainer:
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(accelerator="cpu", callbacks=[recorder], enable_checkpointing=False, **quiet, **options)


def try_architecture(name: str, noise: float, cache: str) -> list[tuple[str, str]]:
    data = make_data("padded", cache)
    data.setup("fit")
    split = data.split("train")
    kind, _, variant = name.partition("+")
    try:
        model = tiny_model(kind, **({variant: True} if variant else {}))
        for weight in model.parameters():
            weight.data += noise * torch.randn_like(weight)
        expected = true_gradient(copy.deepcopy(model), list(split.take(torch.arange(len(split)).numpy())))
    except Exception as error:
        return [(UNBUILT, repr(error))] * len(PAIRINGS)
    return [train(copy.deepcopy(model), layout, module, cache, expected) for layout, module in PAIRINGS]


def in_child(name: str, noise: float, cache: str) -> list[tuple[str, str]]:
    """Try an architecture in a process of its own, which bounds its time and memory."""

    def run(results: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
        results.send(try_architecture(name, noise, cache))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=run, args=(sender,))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(SECONDS) else [(UNBUILT, "out of time")] * len(PAIRINGS)
    except EOFError:
        return [(UNBUILT, "the process died")] * len(PAIRINGS)
    finally:
        child.kill()
        child.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="model types; bert+is_decoder also turns that setting on")
    parser.add_argument("--noise", type=float, default=0.0, help="added to all weights, so that none starts at zero")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    counts: dict[tuple[str, str], Counter[str]] = {pairing: Counter() for pairing in PAIRINGS}
    with tempfile.TemporaryDirectory() as cache:
        try_architecture("gpt2", 0.0, cache)  # so that no child pays for imports or the cache
        for name in options.names or architectures():
            results = in_child(name, options.noise, cache)
            print(f"{name}: {', '.join(outcome for outcome, _ in results)}", flush=True)
            for remark in dict.fromkeys(remark for _, remark in results if remark):
                print("   ", " ".join(remark.split())[:200], flush=True)
            for pairing, (outcome, _) in zip(PAIRINGS, results, strict=True):
                counts[pairing][outcome] += 1
    print(f"\n| Batches | Module | {' | '.join(OUTCOMES)} |\n{'|---' * (2 + len(OUTCOMES))}|")
    for pairing, counted in counts.items():
        print(f"| {' | '.join([*pairing, *(str(counted[outcome]) for outcome in OUTCOMES)])} |")
    raise SystemExit(any(counted[WRONG] for counted in counts.values()))


if __name__ == "__main__":
    main()

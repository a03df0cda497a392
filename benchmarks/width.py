"""Breadth: unusual inputs against TRL, and every text task through Python, the Trainer and the CLI."""

import argparse
import json
import multiprocessing
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import TOKENIZER, Stopwatch, measure, print_table
from benchmarks.preparation import ours, read_rows, write_rows

Row = dict[str, Any]


def as_chat(*texts: str) -> Row:
    return {"messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]}


def unusual_inputs(pairs: list[Row], chinese: Path, folder: Path) -> Iterator[tuple[str, str, Path]]:
    alpaca = islice(cycle(json.loads(chinese.read_text())), 10_000)
    yield (
        "Chinese chats",
        "Chat",
        write_rows(folder / "zh.jsonl", (as_chat(r["instruction"], r["output"]) for r in alpaca)),
    )
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-r]*/*.py"))
    sources = [path.read_text(errors="replace") for path in modules]
    code = ({"text": text[start : start + 5000]} for text in sources for start in range(0, len(text), 5000))
    yield "Python code", "Text", write_rows(folder / "code.jsonl", code)
    texts = cycle(text[:60] for row in pairs for text in row.values())
    yield (
        "50-turn chats",
        "Chat",
        write_rows(folder / "long.jsonl", (as_chat(*islice(texts, 100)) for _ in range(1000))),
    )
    sums = ({"prompt": f"{n}+{n % 97}=", "completion": str(n + n % 97)} for n in range(50_000))
    yield "Very short rows", "Instruction", write_rows(folder / "short.jsonl", sums)
    (folder / "many").mkdir()
    for number in range(3000):
        write_rows(folder / "many" / f"{number}.jsonl", pairs[4 * number % len(pairs) :][:4])
    yield "3,000 small files", "Instruction", folder / "many" / "*.jsonl"


def beside_trl(name: str, task: str, path: Path, python: str) -> list[str]:
    us = measure(ours, task, path, repeats=1)["seconds"]
    them = min(measure(peers.trl, path, processes, python=python, repeats=1)["seconds"] for processes in (None, 2))
    return [name, f"{us:.2f} / {them:.1f}", f"**{them / us:.1f}x**"]


def counterfact(prompt: str, answer: str) -> Row:
    rewrite = {"prompt": "{} is", "subject": prompt[:30], "target_new": {"str": answer[:10]}}
    return {"requested_rewrite": rewrite, "generation_continuations": [prompt[:200], answer[:200]]}


def tag(word: str) -> str:
    return "B-name" if word.istitle() else "O"


TASKS: dict[str, Callable[[str, str], Row]] = {
    "Text": lambda prompt, answer: {"text": prompt + answer},
    "Instruction": lambda prompt, answer: {"prompt": prompt, "completion": answer},
    "Chat": as_chat,
    "Preference": lambda prompt, answer: {"prompt": prompt, "chosen": answer, "rejected": answer[::2]},
    "Calibration": lambda prompt, answer: {"text": prompt + answer},
    "Classification": lambda prompt, answer: {"text": prompt, "label": len(answer) % 5},
    "TokenClassification": lambda prompt, _: {"tokens": prompt.split(), "tags": [tag(word) for word in prompt.split()]},
    "Seq2Seq": lambda prompt, answer: {"source": prompt, "target": answer},
    "Editor": lambda prompt, answer: {"editor": prompt, "target": answer},
    "WikipediaEditor": lambda prompt, answer: {"text": prompt + answer},
    "CounterFact": counterfact,
}


def cold_start_seconds(interface: str, task: str, path: Path, cache: str) -> float:
    """Return the seconds from a cold cache to the first batch; for the CLI, to the end of `litfeed prepare`."""
    from lightning.pytorch import Trainer
    from lightning.pytorch.demos.boring_classes import BoringModel

    import litfeed
    from litfeed.cli import main

    class Idle(BoringModel):
        def training_step(self, *_: Any) -> Any:
            return None

    module = getattr(litfeed, f"{task}DataModule")
    settings = {"source": str(path), "tokenizer": TOKENIZER, "cache_dir": cache}
    with Stopwatch() as watch:
        if interface == "Python":
            next(iter(module(**settings).loader("train")))
        elif interface == "Trainer":
            quiet: Any = dict.fromkeys(
                ["logger", "enable_checkpointing", "enable_model_summary", "enable_progress_bar"], False
            )
            Trainer(max_epochs=1, limit_train_batches=1, limit_val_batches=0, **quiet).fit(Idle(), module(**settings))
        else:
            main(
                ["prepare", f"--data={task}DataModule", *(f"--data.{name}={value}" for name, value in settings.items())]
            )
    return watch.seconds


def interfaces(task: str, pairs: list[Row], folder: Path) -> list[str]:
    """Return a task's table row. Each figure is from a fork of this process, with imports done and nothing encoded."""
    from concurrent.futures import ProcessPoolExecutor

    cells = [task]
    for count in (100, len(pairs), 10 * len(pairs)):
        path = write_rows(folder / "rows.jsonl", (TASKS[task](*row.values()) for row in islice(cycle(pairs), count)))
        seconds = []
        for interface in ("Python", "Trainer", "CLI"):
            with (
                ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
                tempfile.TemporaryDirectory() as cache,
            ):
                seconds.append(pool.submit(cold_start_seconds, interface, task, path, cache).result())
        cells.append(" / ".join(f"{each:.1f}" for each in seconds))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="a JSONL file of prompts and completions")
    parser.add_argument(
        "--chinese", type=Path, help="a JSON file of Alpaca rows; with it, the comparison with TRL runs"
    )
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    pairs = read_rows(options.pairs)
    with tempfile.TemporaryDirectory() as name:
        if options.chinese:
            rows = (
                beside_trl(*shape, options.peer_python) for shape in unusual_inputs(pairs, options.chinese, Path(name))
            )
            print_table(["Input", "Seconds, ours / TRL", "Preparation"], rows)
            return
        import litfeed.cli.prepare  # noqa: F401

        peers.load_tokenizer()
        header = ["Seconds: Python / Trainer / CLI", "100 rows", f"{len(pairs):,} rows", f"{10 * len(pairs):,} rows"]
        print_table(header, (interfaces(task, pairs, Path(name)) for task in TASKS))


if __name__ == "__main__":
    main()

"""What the benchmarks share: the timer, running a measurement in a new process, and printing tables.

Only the standard library is imported here, since a peer may run under an interpreter that has no litfeed.
"""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"

Figures = dict[str, Any]
"""The results of one measurement by name. They always include `seconds`."""


class Stopwatch:
    """Adds up, in `seconds`, the wall time between `start` and `stop` or inside `with` blocks."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def start(self) -> None:
        self._started = time.perf_counter()

    def stop(self) -> None:
        self.seconds += time.perf_counter() - self._started

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def best_seconds(work: Callable[[], object], repeats: int) -> float:
    """Return the time of the quickest of several calls in this process."""
    watches = [Stopwatch() for _ in range(repeats)]
    for watch in watches:
        with watch:
            work()
    return min(watch.seconds for watch in watches)


def unpadded_tokens(batch: Any) -> int:
    return int(batch["attention_mask"].count_nonzero())


def tokens_per_second(
    loader: Iterable[Any],
    *,
    skip_first: bool = False,
    limit: int | None = None,
    count_tokens: Callable[[Any], int] = unpadded_tokens,
    count_afterwards: bool = False,
) -> float:
    """Return the rate at which a loader yields tokens.

    Args:
        loader: Gives the batches.
        skip_first: Leave out the loader's start-up and its first batch.
        limit: The most batches to time. By default a whole epoch.
        count_tokens: Counts a batch's tokens. It is not timed, since it costs more than some loaders do.
        count_afterwards: Keep the attention masks and count them at the end, in place of `count_tokens`. The loader
            then runs without a pause, which gives somewhat different figures.
    """
    if skip_first:
        loader = iter(loader)
        next(loader)
    if count_afterwards:
        with Stopwatch() as watch:
            masks = [batch["attention_mask"] for batch in islice(loader, limit)]
        return sum(int(mask.count_nonzero()) for mask in masks) / watch.seconds
    tokens = 0
    with Stopwatch() as watch:
        for batch in islice(loader, limit):
            watch.stop()
            tokens += count_tokens(batch)
            watch.start()
    return tokens / watch.seconds


def measure(
    function: Callable[..., Figures], *arguments: Any, python: str = sys.executable, repeats: int = 3
) -> Figures:
    """Call `function(folder, *arguments)` several times, and return the figures of the quickest call.

    Each call has a new process and an empty folder, so no cache is warm but the operating system's. The function
    does its own imports before it starts timing, since a peer's packages may exist only under `python`.
    """
    module = sys.modules[function.__module__].__spec__
    assert module is not None, "run benchmarks with python -m"
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            call = json.dumps([f"{module.name}:{function.__name__}", folder, *arguments], default=str)
            caches = {"HF_DATASETS_CACHE": f"{folder}/cache", "LITFEED_CACHE": f"{folder}/cache"}
            done = subprocess.run(
                [python, "-m", __name__, call], env=os.environ | caches, capture_output=True, text=True
            )
            if done.returncode:
                raise RuntimeError(f"{function.__name__} failed:\n{done.stderr[-3000:]}")
            runs.append(json.loads(Path(folder, "figures.json").read_text()))
    return min(runs, key=lambda figures: figures["seconds"])


def train_lengths(data: Any) -> Any:
    """Return the number of tokens in each training example of a DataModule, as a numpy array."""
    return input_lengths(data.dataset("train"))


def input_lengths(dataset: Any) -> Any:
    """Return the length of each row's `input_ids` in a `datasets.Dataset`, as a numpy array."""
    import pyarrow.compute

    column = dataset.with_format("arrow")[:]["input_ids"]
    return pyarrow.compute.list_value_length(column).to_numpy().astype("int64")


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def comparison_rows(name: str, ours: Figures, peers: list[Figures]) -> Iterator[list[str]]:
    """Yield a table row for preparation and one for batches, each against the peer's best setting."""
    peer_seconds = min(peer["seconds"] for peer in peers)
    times = [f"{seconds:.2f} s" for seconds in (ours["seconds"], peer_seconds)]
    yield [f"{name}: preparation", *times, f"{peer_seconds / ours['seconds']:.1f}x"]
    peer_rate = max(peer["tokens_per_second"] for peer in peers)
    rates = [f"{rate / 1e3:,.1f} k tokens/s" for rate in (ours["tokens_per_second"], peer_rate)]
    yield [f"{name}: batches", *rates, f"{ours['tokens_per_second'] / peer_rate:.1f}x"]


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    name, folder, *arguments = json.loads(sys.argv[1])
    Path(folder, "figures.json").write_text(json.dumps(pkgutil.resolve_name(name)(Path(folder), *arguments)))

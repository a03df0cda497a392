"""Every measurement runs in a new process with a new folder, so that nothing is warm but the files."""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"

Figures = dict[str, Any]


def measure(
    function: Callable[..., Figures], *arguments: Any, python: str = sys.executable, repeats: int = 3
) -> Figures:
    """The quickest of several calls of `function(folder, *arguments)`, which returns its `seconds` and more.

    The function does its own imports before it starts the clock, since a peer's may exist only under `python`.
    """
    module = sys.modules[function.__module__].__spec__
    assert module is not None, "run benchmarks with python -m"
    runs = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            call = json.dumps([f"{module.name}:{function.__name__}", folder, *arguments], default=str)
            own = {"HF_DATASETS_CACHE": f"{folder}/cache", "LITFEED_CACHE": f"{folder}/cache"}
            done = subprocess.run([python, "-m", __name__, call], env=os.environ | own, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"{function.__name__} failed:\n{done.stderr[-3000:]}")
            runs.append(json.loads(Path(folder, "figures.json").read_text()))
    return min(runs, key=lambda figures: figures["seconds"])


@contextmanager
def clock(figures: Figures, name: str = "seconds") -> Iterator[None]:
    started = time.perf_counter()
    yield
    figures[name] = time.perf_counter() - started


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As Markdown, a row at a time."""
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    name, folder, *given = json.loads(sys.argv[1])
    Path(folder, "figures.json").write_text(json.dumps(pkgutil.resolve_name(name)(Path(folder), *given)))

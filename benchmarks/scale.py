"""How time, memory and disk grow with ten times the data, and what one more example or window costs."""

import argparse
import resource
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import Figures, Stopwatch, best_seconds, measure, print_table, size_of, train_lengths
from benchmarks.preparation import ours, repeated, write_rows


def warm_start(folder: Path, task: str, path: str, cache: str) -> Figures:
    """Time the first batch on a warm cache, also when resuming early and late, and trace the memory of setup."""
    import litfeed

    module = getattr(litfeed, f"{task}DataModule")
    make_data = partial(
        module, path, peers.load_tokenizer(), max_length=peers.MAX_LENGTH, cache_dir=cache, val_size=0.01
    )

    def start(state: Any = None) -> Any:
        loader = make_data().loader("train")
        if state is not None:
            loader.load_state_dict(state)
        next(iter(loader))
        return loader

    with Stopwatch() as watch:
        loader = start()
    figures: Figures = {"seconds": watch.seconds}
    for name, step in (("early", 1), ("late", len(loader) - 1)):
        state = make_data().loader("train", start_batch=step).state_dict()
        figures[name] = best_seconds(partial(start, state), repeats=3)
    tracemalloc.start()
    loader = start()  # kept, so that its memory counts as held
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    lengths = train_lengths(make_data())
    return figures | {"held": held, "peak": peak, "examples": len(lengths), "tokens": int(lengths.sum())}


def worker_memory(folder: Path, path: str, cache: str) -> Figures:
    """Measure a loader worker's private memory, without the mapped cache, early in an epoch and at its end."""
    from litfeed import TextDataModule

    def anonymous_kib(_: Any) -> int:
        pages = Path("/proc/self/statm").read_text().split()
        return (int(pages[1]) - int(pages[2])) * resource.getpagesize() // 1024

    data = TextDataModule(path, peers.load_tokenizer(), cache_dir=cache, num_workers=1, collator=anonymous_kib)
    with Stopwatch() as watch:
        sizes = list(data.loader("train"))
    return {"seconds": watch.seconds, "early": sizes[len(sizes) // 20], "late": sizes[-1]}


def measure_warm_start(task: str, path: Path, cache: Path) -> Figures:
    measure(warm_start, task, path, cache, repeats=1)  # builds the entry
    return measure(warm_start, task, path, cache, repeats=2) | {"disk": size_of(cache)}


def growth(files: dict[str, Path], folder: Path) -> Iterator[list[str]]:
    for task, path in files.items():
        small, large = (measure(ours, task, repeated(path, times, folder), repeats=2) for times in (1, 10))
        short, long = small["seconds"], large["seconds"]
        low, high = small["peak_kib"], large["peak_kib"]
        memory = f"{low / 1024:.0f} → {high / 1024:.0f} ({high / low:.2f}x)"
        yield [task, f"{short:.2f} → {long:.2f} ({long / short:.1f}x)", memory]


def slope(name: str, small: Figures, large: Figures) -> list[str]:
    """Return a table row with the cost of one more example, from the difference between two sizes."""
    more = {key: large[key] - small[key] for key in large}
    return [
        name,
        f"{small['seconds']:.3f} → {large['seconds']:.3f} ({large['seconds'] / small['seconds']:.1f}x)",
        f"{large['early']:.3f} / {large['late']:.3f}",
        f"{1e9 * more['seconds'] / more['examples']:.0f}",
        f"{more['held'] / more['examples']:.0f} / {more['peak'] / more['examples']:.0f}",
        f"{more['disk'] / more['examples']:.0f} ({more['tokens'] / more['examples']:.0f} tokens)",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("chat", "pairs", "text"):
        parser.add_argument(name, type=Path, help="a JSONL file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {"Chat": options.chat, "Instruction": options.pairs, "Text": options.text}
        print_table(["Ten times the file", "Seconds to prepare", "Peak MiB"], growth(files, folder))
        texts = [repeated(options.text, times, folder) for times in (1, 10)]
        sums = [
            ({"prompt": f"{n}+1=", "completion": f"{n + 1}"} for n in range(count)) for count in (200_000, 2_000_000)
        ]
        rows = [write_rows(folder / f"sums{number}.jsonl", each) for number, each in enumerate(sums)]
        cases = {"Text, a window": ("Text", texts), "Short rows, an example": ("Instruction", rows)}
        header = [
            "Warm start",
            "Seconds, 1x → 10x",
            "Resume early / late",
            "ns each",
            "Bytes held / peak",
            "Bytes on disk",
        ]
        found = {
            label: [measure_warm_start(task, path, folder / path.stem) for path in paths]
            for label, (task, paths) in cases.items()
        }
        print_table(header, (slope(label, *figures) for label, figures in found.items()))
        sizes = measure(worker_memory, texts[1], folder / texts[1].stem, repeats=1)
        print(
            f"\nA worker's private memory over an epoch: {sizes['early'] / 1024:.1f} → {sizes['late'] / 1024:.1f} MiB"
        )


if __name__ == "__main__":
    main()

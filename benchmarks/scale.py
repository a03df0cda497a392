"""How time, memory and disk grow: the files against ten times them, and the cost of an example and of a window."""

import argparse
import resource
import tempfile
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import Figures, clock, measure, print_table, size_of
from benchmarks.preparation import ours, repeated, write_rows


def warm(folder: Path, task: str, path: str, cache: str) -> Figures:
    """From a warm cache to the first batch, early and late in an epoch, and the memory that setup and planning take."""
    import litfeed

    module, tokenizer = getattr(litfeed, f"{task}DataModule"), peers.load_tokenizer()

    def start(state: Any = None) -> Any:
        loader = module(path, tokenizer, max_length=peers.MAX_LENGTH, cache_dir=cache, val_size=0.01).loader("train")
        if state is not None:
            loader.load_state_dict(state)
        next(iter(loader))
        return loader

    figures: Figures = {}
    with clock(figures):
        loader = start()
    for name, step in (("early", 1), ("late", len(loader) - 1)):
        state, runs = loader.saved(0, step), [Figures() for _ in range(3)]
        for run in runs:
            with clock(run):
                start(state)
        figures[name] = min(run["seconds"] for run in runs)
    tracemalloc.start()
    loader = start()
    held, peak = tracemalloc.get_traced_memory()
    lengths = loader.schedule.split.lengths
    return figures | {"held": held, "peak": peak, "examples": len(lengths), "tokens": int(lengths.sum())}


def worker(folder: Path, path: str, cache: str) -> Figures:
    """A loader worker's anonymous memory, which leaves out the mapped cache, early in an epoch and at its end."""
    from litfeed import TextDataModule

    def anonymous_kib(_: Any) -> int:
        pages = Path("/proc/self/statm").read_text().split()
        return (int(pages[1]) - int(pages[2])) * resource.getpagesize() // 1024

    data = TextDataModule(path, peers.load_tokenizer(), cache_dir=cache, num_workers=1, collator=anonymous_kib)
    figures: Figures = {}
    with clock(figures):
        sizes = list(data.loader("train"))
    return figures | {"early": sizes[len(sizes) // 20], "late": sizes[-1]}


def warmed(task: str, path: Path, cache: Path) -> Figures:
    measure(warm, task, path, cache, repeats=1)  # builds the entry
    return measure(warm, task, path, cache, repeats=2) | {"disk": size_of(cache)}


def growth(files: dict[str, Path], folder: Path) -> Iterator[list[str]]:
    for task, path in files.items():
        small, large = (measure(ours, task, repeated(path, times, folder), repeats=2) for times in (1, 10))
        (short, long), (low, high) = ([run[key] for run in (small, large)] for key in ("seconds", "peak_kib"))
        memory = f"{low / 1024:.0f} → {high / 1024:.0f} ({high / low:.2f}x)"
        yield [task, f"{short:.2f} → {long:.2f} ({long / short:.1f}x)", memory]


def slope(name: str, small: Figures, large: Figures) -> list[str]:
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
        folder, files = Path(name), {"Chat": options.chat, "Instruction": options.pairs, "Text": options.text}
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
            label: [warmed(task, path, folder / path.stem) for path in paths] for label, (task, paths) in cases.items()
        }
        print_table(header, (slope(label, *figures) for label, figures in found.items()))
        sizes = measure(worker, texts[1], folder / texts[1].stem, repeats=1)
        print(
            f"\nA worker's private memory over an epoch: {sizes['early'] / 1024:.1f} → {sizes['late'] / 1024:.1f} MiB"
        )


if __name__ == "__main__":
    main()

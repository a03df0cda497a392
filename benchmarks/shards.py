"""What sharding costs: batches from an entry of 1,000 shards, and the calling process's share of a large build."""

import argparse
import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import Figures, Stopwatch, measure, print_table, tokens_per_second
from benchmarks.preparation import repeated

SHARDS = 1000


def make_data(task: str, source: str, cache: str | Path) -> Any:
    import litfeed

    options = {"max_length": peers.MAX_LENGTH, "batch_size": peers.BATCH_SIZE, "cache_dir": cache}
    return getattr(litfeed, f"{task}DataModule")(source, peers.load_tokenizer(), **options)


def write_one_shard_a_file(folder: Path, task: str, path: str, files: str, cache: str) -> Figures:
    """Prepare each of 1,000 files alone. The entry of their folder then lists the 1,000 shards that this left."""
    lines, data = Path(path).read_bytes().splitlines(keepends=True), make_data(task, files, cache)
    Path(files).mkdir()
    for number in range(SHARDS):
        file = Path(files, f"{number:04}.jsonl")
        file.write_bytes(b"".join(lines[number * len(lines) // SHARDS : (number + 1) * len(lines) // SHARDS]))
        data.with_options(source=str(file)).prepare_data()
    return {"seconds": 0}


def batches(folder: Path, task: str, source: str, cache: str) -> Figures:
    """From a warm cache: the time to the first batch, and the best rate of five epochs."""
    data = make_data(task, source, cache)
    data.prepare_data()
    with Stopwatch() as watch:
        loader = data.with_options().loader("train")
        next(iter(loader))
    rate = max(tokens_per_second(loader, skip_first=True, limit=peers.TIMED_BATCHES) for _ in range(5))
    return {"seconds": watch.seconds, "rate": rate, "shards": len(data.stores("train")[0].manifest.shards)}


def parent_share(folder: Path, task: str, path: str) -> Figures:
    """The CPU seconds of `prepare_data` in the calling process, and in its workers."""

    def cpu_seconds() -> list[float]:
        return [sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]

    data = make_data(task, path, folder)
    before = cpu_seconds()
    with Stopwatch() as watch:
        data.prepare_data()
    parent, workers = (after - start for after, start in zip(cpu_seconds(), before, strict=True))
    return {"seconds": watch.seconds, "parent": parent, "workers": workers}


def batch_rows(files: dict[str, Path], folder: Path) -> Iterator[list[str]]:
    for task, path in files.items():
        many_files, cache = folder / f"{task}-files", folder / f"{task}-cache"
        measure(write_one_shard_a_file, task, path, many_files, cache, repeats=1)
        few, many = (measure(batches, task, source, cache) for source in (path, many_files))
        rival = measure(peers.trl, path, None, repeats=1)["tokens_per_second"]
        cells = [f"{each['shards']:,}: {each['rate'] / 1e6:.0f} ({each['rate'] / rival:.0f}x)" for each in (few, many)]
        yield [task, *cells, f"{many['rate'] / few['rate']:.2f}", f"{few['seconds']:.2f} / {many['seconds']:.2f}"]


def share_rows(files: dict[str, Path], megabytes: int, folder: Path) -> Iterator[list[str]]:
    for task, path in files.items():
        large = repeated(path, -(-megabytes * 10**6 // path.stat().st_size), folder)
        found = measure(parent_share, task, large, repeats=1)
        share = found["parent"] / (found["parent"] + found["workers"])
        cpu = f"{found['parent']:.2f} / {found['workers']:.1f}"
        yield [task, f"{large.stat().st_size / 1e6:,.0f}", f"{found['seconds']:.1f}", cpu, f"{share:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("chat", "pairs", "text"):
        parser.add_argument(name, type=Path, help="a JSONL file")
    parser.add_argument("--megabytes", type=int, default=2000, help="repeat each file to this size for the large build")
    options = parser.parse_args()
    files = {"Chat": options.chat, "Instruction": options.pairs, "Text": options.text}
    with tempfile.TemporaryDirectory() as folder:
        header = [
            "Batches",
            "Shards: M tokens/s (to TRL)",
            "Shards: M tokens/s (to TRL)",
            "Many ÷ few",
            "Warm start, s",
        ]
        print_table(header, batch_rows(files, Path(folder)))
        header = ["Large build", "MB", "Seconds", "CPU seconds, parent / workers", "Parent's share"]
        print_table(header, share_rows(files, options.megabytes, Path(folder)))


if __name__ == "__main__":
    main()

"""From raw file to first batch, cold, and then batches a second: litfeed beside TRL and LitData."""

import argparse
import csv
import gzip
import json
import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.harness import Figures, Stopwatch, measure, print_table, size_of, tokens_per_second, train_lengths


def ours(folder: Path, task: str, path: str, template: str | None = None) -> Figures:
    import litfeed

    module = getattr(litfeed, f"{task}DataModule")
    tokenizer = peers.load_tokenizer(template)
    with Stopwatch() as watch:
        data = module(path, tokenizer, max_length=peers.MAX_LENGTH, batch_size=peers.BATCH_SIZE)
        data.prepare_data()
        data.setup("fit")
        loader = data.loader("train")
        next(iter(loader))
    peaks = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return {
        "seconds": watch.seconds,
        "tokens_per_second": tokens_per_second(loader, skip_first=True, limit=peers.TIMED_BATCHES),
        "tokens": int(train_lengths(data).sum()),
        "disk": size_of(folder / "cache"),
        "peak_kib": max(peaks),
    }


def read_rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_rows(path: Path, rows: Any) -> Path:
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return path


def repeated(path: Path, times: int, folder: Path) -> Path:
    if times == 1:
        return path
    larger = folder / f"{times}x-{path.name}"
    larger.write_bytes(path.read_bytes() * times)
    return larger


def with_tool_call(number: int, messages: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the chat with its first answer looked up through one of three tools."""
    query = {"type": "object", "properties": {"query": {"type": "string", "description": "What to look for"}}}
    functions = [
        {
            "name": f"search_{place}",
            "description": f"Searches the {place} and returns the best match",
            "parameters": query,
        }
        for place in ("web", "library", "archive")
    ]
    function = {"name": functions[number % 3]["name"], "arguments": {"query": messages[0]["content"][:80]}}
    call = {"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": function}]}
    result = {"role": "tool", "content": messages[1]["content"][:300]}
    tools = [{"type": "function", "function": function} for function in functions]
    return {"messages": [messages[0], call, result, *messages[1:]], "tools": json.dumps(tools)}


def other_forms(chat: Path, pairs: Path, folder: Path) -> Iterator[tuple[str, str, Path, str | None]]:
    import pyarrow as pa
    import pyarrow.parquet

    with (folder / "pairs.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, ["prompt", "completion"])
        writer.writeheader()
        writer.writerows(read_rows(pairs))
    yield "prompt/completion, CSV", "Instruction", folder / "pairs.csv", None
    chats = read_rows(chat)
    pyarrow.parquet.write_table(pa.Table.from_pylist(chats), folder / "chat.parquet")
    yield "chat, Parquet", "Chat", folder / "chat.parquet", None
    (folder / "chat.jsonl.gz").write_bytes(gzip.compress(chat.read_bytes()))
    yield "chat, gzip", "Chat", folder / "chat.jsonl.gz", None
    calls = (with_tool_call(number, row["messages"]) for number, row in enumerate(chats))
    yield "chat with tool calls, Qwen2.5 template", "Chat", write_rows(folder / "tools.jsonl", calls), "qwen2_5"
    yield "chat, Qwen3 template", "Chat", chat, "qwen3"


def compare(name: str, task: str, path: Path, template: str | None, options: argparse.Namespace) -> Iterator[list[str]]:
    us = measure(ours, task, path, template, repeats=options.repeats)
    run = {"python": options.peer_python, "repeats": options.peer_repeats}
    rivals = {"TRL": [measure(peers.trl, path, processes, template, **run) for processes in (None, options.cores)]}
    if task == "Text":
        rivals["LitData"] = [measure(peers.litdata, path, workers, **run) for workers in (1, options.cores)]
    for rival, runs in rivals.items():
        best = min(runs, key=lambda figures: figures["seconds"])
        speeds = [figures["tokens_per_second"] for figures in (us, *runs)]
        yield [
            f"{name}, beside {rival}",
            f"{us['seconds']:.2f} / {best['seconds']:.1f}",
            f"**{best['seconds'] / us['seconds']:.1f}x**",
            f"{best['seconds'] / best['tokens'] / (us['seconds'] / us['tokens']):.1f}x",
            f"{speeds[0] / 1e6:.0f} / {max(speeds[1:]) / 1e6:.1f}",
            f"**{speeds[0] / max(speeds[1:]):.1f}x**",
            f"{us['disk'] / best['disk']:.3f}",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("chat", "pairs", "text"):
        parser.add_argument(name, type=Path, help="a JSONL file")
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has trl and litdata")
    parser.add_argument("--times", type=int, default=1, help="repeat each file this many times")
    parser.add_argument("--forms", action="store_true", help="also other file formats and templates")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        chat, pairs, text = (
            repeated(p, options.times, Path(name)) for p in (options.chat, options.pairs, options.text)
        )
        cases: list[Any] = [
            ("chat", "Chat", chat, None),
            ("prompt/completion", "Instruction", pairs, None),
            ("text", "Text", text, None),
        ]
        if options.forms:
            cases += other_forms(chat, pairs, Path(name))
        header = ["", "Seconds, ours / peer", "Preparation", "Per token", "M tokens/s in batches", "Batches", "Disk"]
        print_table(header, (row for case in cases for row in compare(*case, options)))


if __name__ == "__main__":
    main()

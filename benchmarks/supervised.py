"""Classification, tagging and seq2seq beside `datasets.map` and the usual `transformers` collator.

python -m benchmarks.supervised --classes banking77/train.csv --conll wnut17train.conll --aligned news.en news.de
"""

import argparse
import csv
import json
import os
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness import TOKENIZER, Figures, Stopwatch, measure, print_table, tokens_per_second

BERT, T5 = "distilbert/distilbert-base-uncased", "google-t5/t5-small"
# Each task runs with one tokenizer that the fast engine, fastokens, supports and one that it does not.
CASES = {"classification": (TOKENIZER, BERT), "tagging": (TOKENIZER, BERT), "seq2seq": (TOKENIZER, T5)}
MAX_LENGTH, BATCH_SIZE, TIMED_BATCHES = 256, 32, 200


def ours(folder: Path, task: str, path: str, name: str) -> Figures:
    import litfeed.samplers

    tokenizer = _tokenizer(name)
    kind = {"classification": "Classification", "tagging": "TokenClassification", "seq2seq": "Seq2Seq"}[task]
    make = getattr(litfeed, f"{kind}DataModule")
    with Stopwatch() as watch:
        data = make(path, tokenizer, max_length=MAX_LENGTH, sampler=litfeed.samplers.RandomSampler(BATCH_SIZE))
        data.prepare_data()
        data.setup("fit")
        loader = data.loader("train")
        len(loader)
    rate = tokens_per_second(loader, skip_first=True, limit=TIMED_BATCHES, count_afterwards=True)
    return {"seconds": watch.seconds, "tokens_per_second": rate}


def peer(folder: Path, task: str, path: str, name: str, processes: int | None) -> Figures:
    """Prepare the data as the `transformers` example scripts do."""
    import datasets
    import torch
    import transformers

    tokenizer = _tokenizer(name)
    truncation = {"truncation": True, "max_length": MAX_LENGTH}
    collator = {
        "classification": transformers.DataCollatorWithPadding,
        "tagging": transformers.DataCollatorForTokenClassification,
        "seq2seq": transformers.DataCollatorForSeq2Seq,
    }[task](tokenizer)

    def encode(rows: dict[str, list[Any]]) -> Any:
        if task == "seq2seq":
            return tokenizer(rows["source"], text_target=rows["target"], **truncation)
        if task == "classification":
            return {**tokenizer(rows["text"], **truncation), "labels": [numbers[label] for label in rows["label"]]}
        encoded, labels = tokenizer(rows["words"], is_split_into_words=True, **truncation), []
        for index, tags in enumerate(rows["tags"]):
            words = encoded.word_ids(index)
            pairs = zip(words, [None, *words], strict=False)
            labels.append([-100 if word in (None, before) else numbers[tags[word]] for word, before in pairs])
        return {**encoded, "labels": labels}

    with Stopwatch() as watch:
        dataset = datasets.Dataset.from_json(path)
        column = {"classification": "label", "tagging": "tags"}.get(task)
        names = []
        if column:
            labels = dataset.data[column].combine_chunks()
            names = (labels.flatten() if task == "tagging" else labels).unique().to_pylist()
        numbers = {label: number for number, label in enumerate(sorted(names))}
        dataset = dataset.map(encode, batched=True, remove_columns=dataset.column_names, num_proc=processes)
        loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, collate_fn=collator)
        len(loader)
    rate = tokens_per_second(loader, skip_first=True, limit=TIMED_BATCHES, count_afterwards=True)
    return {"seconds": watch.seconds, "tokens_per_second": rate}


def _tokenizer(name: str) -> Any:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer


def _rows(task: str, options: argparse.Namespace) -> list[dict[str, Any]]:
    if task == "classification":
        with options.classes.open(newline="") as file:
            return [{"text": text, "label": label} for text, label in islice(csv.reader(file), 1, None)]
    if task == "seq2seq":
        sources, targets = (path.read_text().strip().split("\n") for path in options.aligned)
        return [{"source": source, "target": target} for source, target in zip(sources, targets, strict=True)]
    blocks = "\n".join(line.strip() for line in options.conll.read_text().split("\n")).strip().split("\n\n")
    sentences = [[line.split("\t") for line in block.strip().split("\n")] for block in blocks]
    return [{"words": [cells[0] for cells in lines], "tags": [cells[-1] for cells in lines]} for lines in sentences]


def _write(path: Path, rows: list[dict[str, Any]], size: float) -> None:
    """Repeat the rows up to `size` characters. Each is numbered, so that no cache of whole texts helps either side."""
    with path.open("w") as file:
        for number, row in enumerate(cycle(rows)):
            own = {name: f"{row[name]} {number}" for name in ("text", "source", "target") if name in row}
            own = own or {"words": [*row["words"], str(number)], "tags": [*row["tags"], "O"]}
            size -= file.write(json.dumps(row | own, ensure_ascii=False) + "\n")
            if size <= 0:
                return


def compare(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    for task in options.tasks:
        path = folder / f"{task}.jsonl"
        _write(path, _rows(task, options), options.megabytes * 1e6)
        for name in CASES[task]:
            own = measure(ours, task, path, name, repeats=options.repeats)
            counts = [None, os.cpu_count()] if options.peer_processes else [None]
            runs = [measure(peer, task, path, name, count, repeats=options.repeats) for count in counts]
            seconds, rate = min(run["seconds"] for run in runs), max(run["tokens_per_second"] for run in runs)
            prepared = [f"{own['seconds']:.2f}", f"{seconds:.2f}", f"{seconds / own['seconds']:.1f}x"]
            batched = [f"{own['tokens_per_second'] / 1e6:.1f}", f"{rate / 1e6:.2f}"]
            yield [task, name.partition("/")[2], *prepared, *batched, f"{own['tokens_per_second'] / rate:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=Path, required=True, help="A CSV file of texts and classes, with a header.")
    parser.add_argument("--conll", type=Path, required=True, help="A CoNLL file with tabs.")
    parser.add_argument("--aligned", type=Path, nargs=2, required=True, help="Two line-aligned files.")
    parser.add_argument("--tasks", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--megabytes", type=float, default=12, help="The size that each input is grown to.")
    parser.add_argument("--peer-processes", action="store_true", help="Also try `num_proc`, and take the quicker.")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    header = ["Task", "Tokenizer", "Prepare, s", "Peer", "Ratio", "Batches, M tokens/s", "Peer", "Ratio"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, compare(options, Path(folder)))


if __name__ == "__main__":
    main()

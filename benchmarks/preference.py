"""Preference pairs beside TRL's DPO preparation and collator.

    python -m benchmarks.preference prompt_completion.jsonl

The file's rows hold a `prompt` and a `completion`. Each is paired with the next row's completion as the rejected one.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

from benchmarks.harness import TOKENIZER, Figures, Stopwatch, comparison_rows, measure, print_table, tokens_per_second

MAX_LENGTH, BATCH_SIZE = 2048, 8


def ours(folder: Path, path: str) -> Figures:
    import transformers

    from litfeed import PreferenceDataModule

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    with Stopwatch() as watch:
        data = PreferenceDataModule(path, tokenizer, max_length=MAX_LENGTH, batch_size=BATCH_SIZE)
        data.prepare_data()
        data.setup("fit")
        loader = data.loader()
        len(loader)
    return {"seconds": watch.seconds, "tokens_per_second": tokens_per_second(loader, count_afterwards=True)}


def trl(folder: Path, path: str, processes: int | None) -> Figures:
    import datasets
    import transformers
    from torch.utils.data import DataLoader
    from trl.trainer.dpo_trainer import DataCollatorForPreference, DPOTrainer

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    settings = SimpleNamespace(dataset_num_proc=processes, max_length=MAX_LENGTH, truncation_mode="keep_start")
    with Stopwatch() as watch:
        rows = datasets.load_dataset("json", data_files=path, split="train")
        # The trainer's own method, without the two models that building a trainer would load.
        prepared = DPOTrainer._prepare_dataset(
            SimpleNamespace(_tokenizer=tokenizer), rows, tokenizer, settings, "train"
        )
        prepared = prepared.select_columns(["prompt_ids", "chosen_ids", "rejected_ids"])
        collator = DataCollatorForPreference(tokenizer.pad_token_id, MAX_LENGTH)
        loader = DataLoader(prepared, BATCH_SIZE, shuffle=True, collate_fn=collator)
    return {"seconds": watch.seconds, "tokens_per_second": tokens_per_second(loader, count_afterwards=True)}


def write_pairs(source: Path, target: Path, as_chat: bool) -> None:
    rows = [json.loads(line) for line in source.read_text(encoding="utf-8").split("\n") if line]
    with target.open("w", encoding="utf-8") as file:
        for row, other in zip(rows, rows[1:] + rows[:1], strict=True):
            pair = {"prompt": row["prompt"], "chosen": row["completion"], "rejected": other["completion"]}
            if as_chat:
                roles = {"prompt": "user", "chosen": "assistant", "rejected": "assistant"}
                pair = {name: [{"role": roles[name], "content": text}] for name, text in pair.items()}
            file.write(json.dumps(pair) + "\n")


def table(source: Path, repeats: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("Text pairs", "Chat pairs"):
            path = Path(folder, "pairs.jsonl")
            write_pairs(source, path, as_chat=name == "Chat pairs")
            peers = [measure(trl, path, processes, repeats=repeats) for processes in (None, os.cpu_count())]
            yield from comparison_rows(name, measure(ours, path, repeats=repeats), peers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    print_table(["", "litfeed", "TRL", "Ratio"], table(arguments.source, arguments.repeats))

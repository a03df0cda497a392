"""Preparing calibration sets and pipeline data, against a batched `datasets.map` that does the same work.

    python -m benchmarks.calibration text.jsonl chat.jsonl prompt_completion.jsonl

Both sides start cold, with the tokenizer loaded, and stop at a first batch. The peer also chooses its rows before it
tokenizes them. The token counts show that the work is alike.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from benchmarks.harness import TOKENIZER, Figures, Stopwatch, input_lengths, measure, print_table, train_lengths

LENGTH, PIPELINE_LENGTH = 2048, 512
BEFORE, AFTER = "### Instruction:\nAnswer the request.\n\n### Input:\n", "\n\n### Response:\n"


def ours(folder: Path, task: str, path: str, count: int | None) -> Figures:
    import transformers

    from litfeed import CalibrationDataModule, InstructionDataModule
    from litfeed.collators import PipelineCollator

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    with Stopwatch() as watch:
        if task == "pipeline":
            options = {"overflow": "trim_input", "collator": PipelineCollator()}
            data = InstructionDataModule(path, tokenizer, max_length=PIPELINE_LENGTH, **options)
        else:
            data = CalibrationDataModule(path, tokenizer, num_samples=count, max_length=LENGTH, chunks=task == "chunks")
        next(iter(data.loader()))
    return {"seconds": watch.seconds, "tokens": int(train_lengths(data).sum())}


def peer(folder: Path, task: str, path: str, count: int | None) -> Figures:
    import datasets
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)

    def encode(texts: list[str], **options: Any) -> list[list[int]]:
        return tokenizer(texts, return_attention_mask=False, **options)["input_ids"] if texts else []

    def text(rows: Any) -> Any:
        return {"input_ids": encode(rows["text"], truncation=True, max_length=LENGTH)}

    def chat(rows: Any) -> Any:
        texts = tokenizer.apply_chat_template(rows["messages"], tokenize=False)
        return {"input_ids": encode(texts, truncation=True, max_length=LENGTH, add_special_tokens=False)}

    def chunks(rows: Any) -> Any:
        ids = list(chain.from_iterable(encode(rows["text"], add_special_tokens=False)))
        return {"input_ids": [ids[start : start + LENGTH] for start in range(0, len(ids) - LENGTH + 1, LENGTH)]}

    def pipeline(rows: Any) -> Any:
        prompts, answers = encode(rows["prompt"]), [[*ids, tokenizer.eos_token_id] for ids in encode(rows["output"])]
        columns: dict[str, list[list[int]]] = {"input_ids": [], "labels": []}
        for prompt, answer in zip(prompts, answers, strict=True):
            room = PIPELINE_LENGTH - len(answer)
            if room >= template_length:  # the ids are trimmed, which saves encoding again
                prompt = prompt if len(prompt) <= room else prompt[: room - len(closing)] + closing
                columns["input_ids"].append(prompt + answer)
                columns["labels"].append([-100] * len(prompt) + answer)
        return columns

    closing = encode([AFTER])[0]
    template_length = len(encode([BEFORE + AFTER])[0])
    work = {"text": text, "chat": chat, "chunks": chunks, "pipeline": pipeline}[task]
    with Stopwatch() as watch:
        rows = datasets.Dataset.from_json(path)
        rows = rows.shuffle(seed=0).select(range(count)) if count else rows
        rows = rows.map(work, batched=True, remove_columns=rows.column_names)
        next(iter(torch.utils.data.DataLoader(rows.with_format("torch"), shuffle=True)))
    return {"seconds": watch.seconds, "tokens": int(input_lengths(rows).sum())}


def ready_prompts(path: Path, copies: int) -> Iterator[str]:
    for copy in range(copies):
        for row in map(json.loads, path.read_bytes().splitlines()):
            yield json.dumps({"prompt": f"{BEFORE}{copy}. {row['prompt']}{AFTER}", "output": row["completion"]}) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("text", "chat", "prompt_completion"):
        parser.add_argument(name, type=Path, help=f"A JSONL file of {name.replace('_', '/')} rows.")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()

    def row(name: str, *arguments: Any) -> list[str]:
        own, other = (measure(side, *arguments, repeats=options.repeats) for side in (ours, peer))
        cells = [f"{side['seconds']:.2f} s, {side['tokens']:,} tokens" for side in (own, other)]
        return [name, *cells, f"{other['seconds'] / own['seconds']:.1f}x"]

    with tempfile.TemporaryDirectory() as folder:
        prompts = Path(folder, "prompts.jsonl")
        prompts.write_text("".join(ready_prompts(options.prompt_completion, 4)))
        chats = Path(folder, "chats.jsonl")
        chats.write_bytes((options.chat.read_bytes().rstrip() + b"\n") * 3)
        cases = [
            ("Calibration: 512 texts", "text", options.text, 512),
            ("Calibration: 8,192 texts", "text", options.text, 8192),
            ("Calibration: all text, in chunks", "chunks", options.text, None),
            ("Calibration: all chats, 3 copies", "chat", chats, None),
            ("Pipeline: prompt/output with trim_input, 4 copies", "pipeline", prompts, None),
        ]
        print_table(["Work", "litfeed", "datasets.map", "Speed-up"], (row(*case) for case in cases))


if __name__ == "__main__":
    main()

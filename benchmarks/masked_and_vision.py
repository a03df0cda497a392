"""Masked-LM text and vision chats beside `datasets.map` and the usual collator.

    python -m benchmarks.masked_and_vision text.jsonl photo.jpg [photo.jpg ...]

The text file's rows hold `text`. The chats are made from the photos, each resized so that no two images are alike.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from itertools import chain, cycle
from pathlib import Path
from typing import Any

from benchmarks.harness import Figures, Stopwatch, comparison_rows, measure, print_table, tokens_per_second

BERT, SMOL_VLM = "distilbert/distilbert-base-uncased", "HuggingFaceTB/SmolVLM-256M-Instruct"
WINDOW, TEXT_BATCH, TEXT_BYTES = 512, 16, 20_000_000
CHATS, VISION_BATCH = 32, 4


def ours(folder: Path, path: str, task: str) -> Figures:
    import transformers

    from litfeed import TextDataModule, VisionChatDataModule
    from litfeed.collators import MaskedLMCollator

    tokenizer = transformers.AutoProcessor.from_pretrained(BERT if task == "text" else SMOL_VLM)
    with Stopwatch() as watch:
        if task == "text":
            data = TextDataModule(
                path, tokenizer, max_length=WINDOW, batch_size=TEXT_BATCH, collator=MaskedLMCollator()
            )
        else:
            data = VisionChatDataModule(path, tokenizer, batch_size=VISION_BATCH)
        data.prepare_data()
        data.setup("fit")
        loader = data.loader()
        len(loader)
    return {"seconds": watch.seconds, "tokens_per_second": tokens_per_second(loader, count_afterwards=True)}


def peer_masked(folder: Path, path: str, processes: int | None) -> Figures:
    """Tokenize, join and cut, as the masked-LM example of `transformers` does, here in one pass."""
    import datasets
    import transformers
    from torch.utils.data import DataLoader

    tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)

    def windows(rows: dict[str, Any]) -> dict[str, Any]:
        encoded = tokenizer(rows["text"], return_special_tokens_mask=True, return_token_type_ids=False)
        joined = {name: list(chain.from_iterable(lists)) for name, lists in encoded.items()}
        starts = range(0, len(joined["input_ids"]) - WINDOW + 1, WINDOW)
        return {name: [values[start : start + WINDOW] for start in starts] for name, values in joined.items()}

    with Stopwatch() as watch:
        rows = datasets.load_dataset("json", data_files=path, split="train")
        prepared = rows.map(windows, batched=True, remove_columns=rows.column_names, num_proc=processes)
        collator = transformers.DataCollatorForLanguageModeling(tokenizer)
        loader = DataLoader(prepared, TEXT_BATCH, shuffle=True, collate_fn=collator)
    return {"seconds": watch.seconds, "tokens_per_second": tokens_per_second(loader, count_afterwards=True)}


def peer_vision(folder: Path, path: str) -> Figures:
    """`map` runs the processor for each chat's length and keeps no pixels; the collator runs it for each batch."""
    import datasets
    import transformers
    from torch.utils.data import DataLoader

    processor = transformers.AutoProcessor.from_pretrained(SMOL_VLM)

    def collate(rows: list[dict[str, Any]]) -> Any:
        texts = processor.apply_chat_template([row["messages"] for row in rows])
        batch = processor(text=texts, images=[row["images"] for row in rows], padding=True, return_tensors="pt")
        batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
        return batch

    with Stopwatch() as watch:
        rows = datasets.load_dataset("json", data_files=path, split="train")
        prepared = rows.map(lambda row: {"length": collate([row])["input_ids"].shape[1]}, num_proc=os.cpu_count())
        loader = DataLoader(prepared, VISION_BATCH, shuffle=True, collate_fn=collate)
    return {"seconds": watch.seconds, "tokens_per_second": tokens_per_second(loader, count_afterwards=True)}


def write_chats(photos: list[Path], folder: Path) -> Path:
    from PIL import Image

    path = folder / "chats.jsonl"
    with path.open("w") as file:
        for number, photo in zip(range(CHATS), cycle(photos)):
            image = folder / f"{number}.jpg"
            Image.open(photo).convert("RGB").resize((640, 320 + 5 * number)).save(image)
            question = [{"type": "image"}, {"type": "text", "text": "Which photo is this?"}]
            answer = [{"type": "text", "text": f"Photo {number}."}]
            messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
            file.write(json.dumps({"messages": messages, "images": [str(image)]}) + "\n")
    return path


def table(text: Path, photos: list[Path], repeats: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder, text.open("rb") as lines:
        path = Path(folder, "text.jsonl")
        path.write_bytes(b"".join(lines.readlines(TEXT_BYTES)))
        peers = [measure(peer_masked, path, processes, repeats=repeats) for processes in (None, os.cpu_count())]
        yield from comparison_rows("Masked LM", measure(ours, path, "text", repeats=repeats), peers)
        path = write_chats(photos, Path(folder))
        peers = [measure(peer_vision, path, repeats=repeats)]
        yield from comparison_rows("Vision chat", measure(ours, path, "vision", repeats=repeats), peers)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path)
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    print_table(["", "litfeed", "datasets.map", "Ratio"], table(arguments.text, arguments.photos, arguments.repeats))

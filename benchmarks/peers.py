"""The peers' preparation and batches, each as its own documentation sets it up."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import TOKENIZER, Figures, Stopwatch, input_lengths, size_of, tokens_per_second

MAX_LENGTH = 2048
BATCH_SIZE = 16
TIMED_BATCHES = 1500
TOKENIZED_AT_ONCE = 256


def load_tokenizer(template: str | None = None) -> Any:
    """Load SmolLM2's tokenizer. `template` names one of trl's chat templates to use in place of its own."""
    import importlib.util

    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    if template:
        trl = importlib.util.find_spec("trl")
        assert trl is not None and trl.origin is not None
        tokenizer.chat_template = (Path(trl.origin).parent / "chat_templates" / f"{template}.jinja").read_text()
        tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    return tokenizer


def trl(folder: Path, path: str, processes: int | None, template: str | None = None) -> Figures:
    import datasets
    import transformers
    from trl import SFTConfig, SFTTrainer

    tokenizer = load_tokenizer(template)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    settings = SFTConfig(
        str(folder / "out"),
        max_length=MAX_LENGTH,
        dataset_num_proc=processes,
        per_device_train_batch_size=BATCH_SIZE,
        use_cpu=True,
        bf16=False,
        report_to="none",
    )
    kind = next((kind for kind in ("csv", "parquet") if path.endswith(kind)), "json")
    # The loader is made directly, since load_dataset would first report the use to a server.
    load = getattr(datasets.Dataset, f"from_{kind}")
    with Stopwatch() as watch:
        trainer = SFTTrainer(model, settings, train_dataset=load(path), processing_class=tokenizer)
        loader = trainer.get_train_dataloader()
        next(iter(loader))
    return {
        "seconds": watch.seconds,
        "tokens_per_second": tokens_per_second(loader, skip_first=True, limit=TIMED_BATCHES),
        "tokens": int(input_lengths(trainer.train_dataset).sum()),
        "disk": size_of(folder / "cache"),
    }


def _documents(path: str, shares: int, share: int) -> Iterator[Any]:
    import numpy as np

    (tokenizer,) = _loaded
    with Path(path).open() as file:
        texts = [json.loads(line)["text"] for number, line in enumerate(file) if number % shares == share]
    for start in range(0, len(texts), TOKENIZED_AT_ONCE):
        for ids in tokenizer(texts[start : start + TOKENIZED_AT_ONCE], return_attention_mask=False)["input_ids"]:
            yield np.array([*ids, tokenizer.eos_token_id], np.uint16)


# The tokenizer, in a global so that forked workers inherit it and nothing is pickled.
_loaded: list[Any] = []


def litdata(folder: Path, path: str, workers: int) -> Figures:
    """Time LitData at its quickest: batched tokenizing, and forked workers that inherit the imports and tokenizer."""
    import litdata

    _loaded.append(load_tokenizer())
    with Stopwatch() as watch:
        litdata.optimize(
            partial(_documents, path, workers),
            list(range(workers)),
            str(folder / "tokens"),
            chunk_bytes="64MB",
            item_loader=litdata.TokensLoader(),
            num_workers=workers,
            start_method="fork",
        )
        dataset = litdata.StreamingDataset(
            str(folder / "tokens"), item_loader=litdata.TokensLoader(MAX_LENGTH), shuffle=True
        )
        loader = litdata.StreamingDataLoader(dataset, batch_size=BATCH_SIZE)
        next(iter(loader))
    rate = tokens_per_second(loader, skip_first=True, limit=TIMED_BATCHES, count_tokens=lambda batch: batch.numel())
    return {
        "seconds": watch.seconds,
        "tokens_per_second": rate,
        "tokens": len(dataset) * MAX_LENGTH,
        "disk": size_of(folder / "tokens"),
    }

"""The peers' preparation and batches, each as its own documentation sets it up."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import TOKENIZER, Figures, clock, size_of

MAX_LENGTH = 2048
BATCH_SIZE = 16
MOST_BATCHES = 1500
TOKENIZED_AT_ONCE = 256


def load_tokenizer(template: str | None = None) -> Any:
    """SmolLM2's tokenizer; given the name of a stock template in trl, with that template and its control tokens."""
    import importlib.util

    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    if template:
        trl = importlib.util.find_spec("trl")
        assert trl is not None and trl.origin is not None
        tokenizer.chat_template = (Path(trl.origin).parent / "chat_templates" / f"{template}.jinja").read_text()
        tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    return tokenizer


def time_batches(figures: Figures, batches: Iterable[Any], count_tokens: Any) -> None:
    """Counting is left out of the time; it would cost more than some loaders do."""
    import itertools
    import time

    figures["batch_seconds"] = figures["batch_tokens"] = 0
    batches = iter(batches)
    next(batches)
    started = time.perf_counter()
    for batch in itertools.islice(batches, MOST_BATCHES):
        figures["batch_seconds"] += time.perf_counter() - started
        figures["batch_tokens"] += count_tokens(batch)
        started = time.perf_counter()


def trl(folder: Path, path: str, processes: int | None, template: str | None = None) -> Figures:
    import datasets
    import numpy as np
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
    figures: Figures = {}
    with clock(figures):
        trainer = SFTTrainer(model, settings, train_dataset=load(path), processing_class=tokenizer)
        loader = trainer.get_train_dataloader()
        next(iter(loader))
    time_batches(figures, loader, lambda batch: int(batch["attention_mask"].sum()))
    lengths = trainer.train_dataset.with_format("arrow")[:]["input_ids"].combine_chunks().value_lengths()
    return figures | {"tokens": int(np.sum(lengths.to_numpy())), "disk": size_of(folder / "cache")}


def _documents(path: str, shares: int, share: int) -> Iterator[Any]:
    import numpy as np

    (tokenizer,) = _loaded
    with Path(path).open() as file:
        texts = [json.loads(line)["text"] for number, line in enumerate(file) if number % shares == share]
    for start in range(0, len(texts), TOKENIZED_AT_ONCE):
        for ids in tokenizer(texts[start : start + TOKENIZED_AT_ONCE], return_attention_mask=False)["input_ids"]:
            yield np.array([*ids, tokenizer.eos_token_id], np.uint16)


_loaded: list[Any] = []


def litdata(folder: Path, path: str, workers: int) -> Figures:
    """With forked workers, which inherit the imports and the tokenizer, and with batched tokenizing: its quickest."""
    import litdata

    _loaded.append(load_tokenizer())
    figures: Figures = {}
    with clock(figures):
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
    time_batches(figures, loader, lambda batch: batch.numel())
    return figures | {"tokens": len(dataset) * MAX_LENGTH, "disk": size_of(folder / "tokens")}

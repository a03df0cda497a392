"""The time of an audit on a warm cache, against that of the preparation that filled the cache.

python -m benchmarks.audit chat.jsonl
"""

import argparse
from pathlib import Path

from benchmarks.harness import TOKENIZER, Figures, Stopwatch, measure, print_table


def prepare_and_audit(folder: Path, source: str, name: str, devices: int, timed: str) -> Figures:
    import transformers

    from litfeed import ChatDataModule
    from litfeed.inspection import inspect

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    options = {"max_length": 2048, "val_size": 0.02, "max_bad_rows": 1000, "cache_dir": folder}
    with Stopwatch() as watch:
        ChatDataModule(source, tokenizer, **options).prepare_data()
    if timed == "audit":
        with Stopwatch() as watch:  # a new DataModule, so that only the files are warm
            str(inspect(ChatDataModule(source, tokenizer, **options), devices=devices))
    return {"seconds": watch.seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a file of chats")
    parser.add_argument("--tokenizer", default=TOKENIZER)
    parser.add_argument("--devices", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    arguments = (options.source, options.tokenizer, options.devices)
    cold, warm = (
        measure(prepare_and_audit, *arguments, timed, repeats=options.repeats)["seconds"]
        for timed in ("prepare", "audit")
    )
    source = f"{options.source.name}, {options.source.stat().st_size / 1e6:.0f} MB"
    print_table(
        ["Data", "Cold preparation", "Warm audit, printed", "Audit ÷ preparation"],
        [[source, f"{cold:.2f} s", f"{warm:.2f} s", f"{warm / cold:.2f}"]],
    )


if __name__ == "__main__":
    main()

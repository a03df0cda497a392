"""The audit from start to end."""

import contextlib
import gc
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import numpy as np

from litfeed.datamodules import DataModule
from litfeed.errors import DataError, check_count
from litfeed.inspection import findings
from litfeed.inspection.lengths import measure_lengths
from litfeed.inspection.lenient_setup import set_up_leniently
from litfeed.inspection.report import Finding, Level, Report, SourceInSplit
from litfeed.inspection.rows import Duplicates, count_rows, count_with_status, used_rows, views_by_store
from litfeed.inspection.shown_examples import examples_of_rows, typical_examples
from litfeed.inspection.tokens import TokenCounts, TokenInfo, stack_lengths
from litfeed.inspection.training import TrainerSettings, plan_training
from litfeed.splits import Split, View


def inspect(
    data: DataModule,
    *,
    devices: int = 1,
    accumulate_grad_batches: int = 1,
    limit_train_batches: int | float | None = None,
    max_epochs: int | None = None,
    max_steps: int | None = None,
    examples: int = 2,
    rows: Sequence[int] = (),
) -> Report:
    """Audit all of a DataModule's data. The cache is filled if need be.

    Args:
        data: The DataModule. It is not changed.
        devices: The data-parallel devices of all nodes.
        accumulate_grad_batches: As the Trainer takes it.
        limit_train_batches: As the Trainer takes it.
        max_epochs: As the Trainer takes it.
        max_steps: As the Trainer takes it.
        examples: How many examples to show.
        rows: Show these rows of each source instead, in full. They count from 0, as `row_id` does.

    Example:
        report = inspect(ChatDataModule("chats.jsonl", tokenizer, max_length=2048), devices=8)
        print(report)
    """
    settings = TrainerSettings(devices, accumulate_grad_batches, limit_train_batches, max_epochs, max_steps)
    check_count("examples", examples, least=0)
    with _without_setup_log(), _without_collecting_old_objects():
        lenient, errors = set_up_leniently(data)
        splits = _distinct_splits(lenient)
        first = splits[0]
        info = TokenInfo(lenient)
        duplicates = Duplicates(splits)
        counts = {view: TokenCounts(view, info) for split in splits for view in split.views}
        lengths = measure_lengths(lenient, first, data.length_limit)
        training = None
        if first.name == "train":
            stream_lengths = stack_lengths([counts[view].lengths for view in first.views])
            try:
                training = plan_training(lenient, settings, stream_lengths)
            except DataError as error:
                errors.append(error)

    stores = views_by_store(splits)
    inputs = [count_rows(store, views.values()) for store, views in stores.items()]
    sources = [each for split in splits for each in _describe_sources(lenient, split, counts, duplicates)]
    labels = _count_labels(splits, counts, info)

    found = [Finding("error", "stops_training", f"Training would stop here. {error}") for error in errors]
    found += findings.about_tokens(lenient, list(counts.values()))
    found += findings.about_duplicates(splits, duplicates)
    for row_counts in inputs:
        found += findings.about_rows(row_counts)
    for store, views in stores.items():
        found += findings.about_reading(store, views.values())
    found += findings.about_task(lenient, first)
    found += findings.about_mixture(sources)
    found += findings.about_labels(labels)
    if training is not None:
        found += findings.about_batching(training)

    return Report(
        task=type(data).__name__,
        tokenizer=info.tokenizer.name_or_path or type(info.tokenizer).__name__,
        findings=sorted(found, key=lambda finding: get_args(Level).index(finding.level)),
        inputs=inputs,
        splits=sources,
        labels=labels,
        lengths=lengths,
        training=training,
        examples=list(examples_of_rows(splits, rows, info) if rows else typical_examples(first, examples, info)),
    )


@contextlib.contextmanager
def _without_setup_log() -> Iterator[None]:
    """Silence the log of `setup()`, since the report says all that it does."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.INFO))
    try:
        yield
    finally:
        logging.disable(before)


@contextlib.contextmanager
def _without_collecting_old_objects() -> Iterator[None]:
    """One garbage collection over the objects that importing torch leaves takes longer than a small audit."""
    if gc.get_freeze_count():  # the caller has frozen them, and decides when that ends
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _distinct_splits(data: DataModule) -> list[Split]:
    """Return the splits, train first, leaving out any that only serves the training examples again."""
    if not data.splits and data.sources:
        data.setup("predict")
    found = [data.splits[name] for name in ("train", "validation", "test", "predict") if name in data.splits]
    if not found:
        raise DataError("There is no data to inspect. Set source to a file, folder, URL or Hub id.")
    first, *others = found
    return [first, *(split for split in others if split.views != first.views)]


def _describe_sources(
    data: DataModule, split: Split, counts: Mapping[View, TokenCounts], duplicates: Duplicates
) -> Iterator[SourceInSplit]:
    tokens = np.array([counts[view].total for view in split.views])
    shares = tokens / max(tokens.sum(), 1)
    repeats = np.ones(len(tokens))
    with contextlib.suppress(DataError):  # planning the training has met the same error, and reported it
        if split.name == "train" and (mixture := data.mixture(split)):
            shares = mixture.shares
            repeats = mixture.shares * mixture.epoch_tokens / mixture.totals
    for number, view in enumerate(split.views):
        yield SourceInSplit(
            split=split.name,
            source=data.source_names[view.selection.source_id],
            rows=len(used_rows(view)),
            examples=len(view),
            tokens=int(tokens[number]),
            trained_tokens=int(counts[view].trained.sum()) if counts[view].has_token_labels else None,
            dropped=count_with_status(view, "dropped"),
            cut=count_with_status(view, "cut"),
            duplicates=len(duplicates.repeated[view]),
            also_in={name: len(rows) for name, rows in duplicates.leaked[view].items()},
            share=float(shares[number]),
            repeats=float(repeats[number]),
        )


def _count_labels(
    splits: Sequence[Split], counts: Mapping[View, TokenCounts], info: TokenInfo
) -> dict[str, dict[str, int]]:
    """Return, for each split, the count of every class, including those that it lacks."""
    seen = {number for each in counts.values() for number in each.classes}
    if not seen:
        return {}
    numbers = sorted(seen | set(range(len(info.class_names))))
    return {
        split.name: {info.class_name(n): sum(counts[view].classes[n] for view in split.views) for n in numbers}
        for split in splits
    }

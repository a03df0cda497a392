"""The audit from start to end."""

import contextlib
import gc
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import numpy as np

from litfeed.datamodules import DataModule
from litfeed.errors import DataError, check_count
from litfeed.inspection import findings, samples
from litfeed.inspection.facts import Finding, Level, Portion, Sample
from litfeed.inspection.lengths import measure
from litfeed.inspection.opening import open_leniently
from litfeed.inspection.report import Report
from litfeed.inspection.rows import Twins, account, count_fate, row_ids, used_rows, views_by_store
from litfeed.inspection.scan import Scan, widths_of
from litfeed.inspection.training import Run, plan
from litfeed.inspection.vocabulary import Vocabulary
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
    """Audit all of a DataModule's data. The cache is filled if need be; `data` stays as it was.

    Args:
        devices: The data-parallel devices of all nodes. The four settings after it are the Trainer's.
        examples: How many examples to show.
        rows: Show these rows of each source instead, in full. They count from 0, as `row_id` does.
    """
    run = Run(devices, accumulate_grad_batches, limit_train_batches, max_epochs, max_steps)
    check_count("examples", examples, least=0)
    with _quietly():
        opened, errors = open_leniently(data)
        splits = _distinct_splits(opened)
        vocabulary, twins, first = Vocabulary(opened), Twins(splits), splits[0]
        scans = {view: Scan(view, vocabulary) for split in splits for view in split.views}
        lengths, training = measure(opened, first, data.length_limit, vocabulary), None
        if first.name == "train":
            try:
                training = plan(opened, run, widths_of([scans[view] for view in first.views]))
            except DataError as error:
                errors.append(error)
    stores = views_by_store(splits)
    inputs = [account(store, views) for store, views in stores.items()]
    portions = [portion for split in splits for portion in _portions(opened, split, scans, twins)]
    labels = _count_labels(splits, scans, vocabulary)
    found = [
        *(Finding("error", "stops_training", f"Training would stop here. {error}") for error in errors),
        *findings.about_tokens(opened, list(scans.values())),
        *findings.about_twins(splits, twins),
        *findings.about_rows(inputs),
        *(finding for store, views in stores.items() for finding in findings.about_reading(store, views.values())),
        *findings.about_task(opened, first),
        *findings.about_mixture(portions),
        *findings.about_labels(labels),
        *(findings.about_batching(training) if training else ()),
    ]
    shown = _rows(splits, rows, vocabulary) if rows else samples.typical(first, examples, vocabulary)
    return Report(
        task=type(data).__name__,
        tokenizer=vocabulary.tokenizer.name_or_path or type(vocabulary.tokenizer).__name__,
        findings=sorted(found, key=lambda finding: get_args(Level).index(finding.level)),
        inputs=inputs,
        splits=portions,
        labels=labels,
        lengths=lengths,
        training=training,
        examples=list(shown),
    )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The report says all that the setup log does."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.INFO))
    # One full collection of the objects that importing torch leaves takes longer than the audit of a small source.
    if freezes := not gc.get_freeze_count():
        gc.freeze()
    try:
        yield
    finally:
        logging.disable(before)
        if freezes:
            gc.unfreeze()


def _distinct_splits(data: DataModule) -> list[Split]:
    """Without a split that only serves the training examples again, as minitrain does."""
    if not data.splits and data.sources:
        data.setup("predict")
    found = [data.splits[name] for name in ("train", "validation", "test", "predict") if name in data.splits]
    if not found:
        raise DataError("There is no data to inspect. Set source to a file, folder, URL or Hub id.")
    return found[:1] + [split for split in found[1:] if split.views != found[0].views]


def _portions(data: DataModule, split: Split, scans: Mapping[View, Scan], twins: Twins) -> Iterator[Portion]:
    tokens = np.array([scans[view].tokens for view in split.views])
    shares, repeats = tokens / max(tokens.sum(), 1), np.ones(len(tokens))
    with contextlib.suppress(DataError):  # planning has met the same error, and reported it
        if split.name == "train" and (mixture := data.mixture(split)):
            shares, repeats = mixture.shares, mixture.shares * mixture.epoch_tokens / mixture.totals
    for number, view in enumerate(split.views):
        yield Portion(
            split=split.name,
            source=data.source_names[view.selection.source_id],
            rows=len(used_rows(view)),
            examples=len(view),
            tokens=int(tokens[number]),
            trained_tokens=int(scans[view].trained.sum()) if scans[view].trains_tokens else None,
            dropped=count_fate(view, "dropped"),
            cut=count_fate(view, "cut"),
            duplicates=len(twins.repeated[view]),
            also_in={name: len(rows) for name, rows in twins.leaked[view].items()},
            share=float(shares[number]),
            repeats=float(repeats[number]),
        )


def _count_labels(
    splits: Sequence[Split], scans: Mapping[View, Scan], vocabulary: Vocabulary
) -> dict[str, dict[str, int]]:
    if not (seen := {label for scan in scans.values() for label in scan.labels}):
        return {}
    labels = sorted(seen | set(range(len(vocabulary.label_names))))
    return {
        split.name: {vocabulary.label(n): sum(scans[view].labels[n] for view in split.views) for n in labels}
        for split in splits
    }


def _rows(splits: Sequence[Split], rows: Sequence[int], vocabulary: Vocabulary) -> Iterator[Sample]:
    stores = views_by_store(splits)
    for row in rows:
        found = [(store, int(at)) for store in stores for at in np.flatnonzero(row_ids(store) == row)]
        if not found or row < 0:
            last = max(row_ids(store).max() for store in stores)
            raise DataError(f"There is no row {row} among the rows read, which are numbered from 0 to {last}.")
        for store, at in found:
            yield from samples.of_row(store, stores[store], at, vocabulary)

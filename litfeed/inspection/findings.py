"""What is wrong with the data, in plain words and with a remedy."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from litfeed.datamodules import DataModule
from litfeed.datamodules.chat import describe_growth
from litfeed.inspection.facts import Cause, Finding, Input, Level, Portion, Training
from litfeed.inspection.rows import Twins, places, stored_rows
from litfeed.inspection.scan import Scan, widths_of
from litfeed.inspection.wording import counted, percent
from litfeed.ragged import Array
from litfeed.splits import Split, View
from litfeed.splits.summary import describe_reading
from litfeed.store import Store

_MOST_UNKNOWN = 0.005
_MOST_REPEATS = 4
_NOTABLE_GAIN = 1.25


def about_rows(inputs: Sequence[Input]) -> Iterator[Finding]:
    for read in inputs:
        if bad := [cause for cause in read.causes if cause.fate == "bad"]:
            where = sorted((place for cause in bad for place in cause.places), key=lambda place: place.row)
            cause = ("such as: " if bad[1:] else "since ") + bad[0].cause
            message = f"{counted(read.bad, 'row')} of {read.read:,} cannot be used, {cause}"
            yield Finding("warning", "bad", _sentence(message), where)
        for each in read.causes:
            rows = f"{counted(each.rows, 'row')} of {read.read:,}"
            verb = "" if each.fate == "kept" else f" {'is' if each.rows == 1 else 'are'} {each.fate}"
            if each.fate != "bad":
                level: Level = "warning" if _is_fault(each) else "note"
                yield Finding(level, each.fate, _sentence(f"{rows}{verb}: {each.cause}"), each.places)


def about_reading(store: Store, views: Iterable[View]) -> Iterator[Finding]:
    source = store.source
    if prose := store.causes("unread prose"):
        message = (
            f"{source} has text that is not read, in {', '.join(prose)}. If the model should see it, add it with "
            "columns or transform; if not, list it in ignore_columns."
        )
        yield Finding("warning", "unread_prose", message)
    if line := describe_reading(store, [guess for view in views for guess in view.guesses]):
        yield Finding("note", "reading", f"{source}: {line}.")


def _is_fault(cause: Cause) -> bool:
    """A transform drops rows on purpose, and a row that is kept loses nothing, unless its template hides a part."""
    return "template" in cause.cause if cause.fate == "kept" else cause.cause != "left out by the transform"


def about_twins(splits: Sequence[Split], twins: Twins) -> Iterator[Finding]:
    for split in splits:
        for other in twins.leaked[split.views[0]]:
            leaked = {view: twins.leaked[view][other] for view in split.views}
            message = f"{other.capitalize()} shares {{}} with {split.name}, so its scores will flatter the model."
            yield from _at_rows("leak", message, "row", leaked)
        repeated = {view: twins.repeated[view] for view in split.views}
        yield from _at_rows("duplicates", f"{split.name.capitalize()} holds {{}}.", "duplicate row", repeated)


def about_tokens(data: DataModule, scans: Sequence[Scan]) -> Iterator[Finding]:
    def among(kind: str, message: str, flags: Iterable[Array]) -> Iterator[Finding]:
        rows = {scan.view: np.unique(stored_rows(scan.view)[flag > 0]) for scan, flag in zip(scans, flags, strict=True)}
        return _at_rows(kind, message, "row", rows)

    if not data.make_splitter().window:  # a window may start and end anywhere
        message = (
            "In {}, an answer ends with no stop token, so the model does not learn to stop. "
            "The usual causes are truncation and a chat template with no end-of-turn token."
        )
        yield from among("no_stop_token", message, (scan.unstopped for scan in scans))
        message = "In {}, the text starts with two BOS tokens, which the model never meets at inference."
        yield from among("doubled_bos", message, (scan.doubled_bos for scan in scans))
    message = "In {}, an example has no trained token. A batch of only such examples has a loss of NaN."
    yield from among("nothing_trained", message, ((scan.trained == 0) & scan.trains_tokens for scan in scans))
    unknown = sum(int(scan.unknown.sum()) for scan in scans) / max(sum(scan.tokens for scan in scans), 1)
    if unknown > _MOST_UNKNOWN:
        message = (
            f"{percent(unknown)} of the tokens, in {{}}, are the unknown token. Does the tokenizer suit this text?"
        )
        yield from among("unknown_tokens", message, (scan.unknown for scan in scans))
    if limit := data.engine.limit:
        message = f"In {{}}, an example is longer than the tokenizer's limit of {limit:,} tokens. Lower max_length."
        yield from among("beyond_model", message, (widths_of([scan]).max(axis=0) > limit for scan in scans))


def about_task(data: DataModule, train: Split) -> Iterator[Finding]:
    growth = list(describe_growth(train))
    for remark in data.remarks(train):
        message = _sentence(remark)
        yield Finding("warning", "split_turns", message) if remark in growth else Finding("note", "remark", message)


def about_mixture(portions: Sequence[Portion]) -> Iterator[Finding]:
    for portion in portions:
        if portion.repeats > _MOST_REPEATS:
            message = (
                f"The mixture goes through {portion.source} {portion.repeats:.1f} times an epoch, so the model may "
                "learn it by heart. Lower its weight, or epoch_tokens."
            )
            yield Finding("warning", "repeats", message)


def about_labels(labels: Mapping[str, Mapping[str, int]]) -> Iterator[Finding]:
    if "train" not in labels:
        return
    if unseen := [label for label, count in labels["train"].items() if not count]:
        listed = ", ".join(f'"{label}"' for label in unseen[:5]) + ", …" * (len(unseen) > 5)
        yield Finding("warning", "unseen_label", f"Train has no example of {counted(len(unseen), 'label')}: {listed}.")
    if len(labels["train"]) - len(unseen) == 1:
        yield Finding("warning", "one_label", "Every training example has the same label.")


def about_batching(training: Training) -> Iterator[Finding]:
    if training.tokens_cut:
        message = (
            f"The collator cuts {counted(training.tokens_cut, 'token')} an epoch, to make batch mates equally long."
        )
        yield Finding("warning", "collator_cuts", message)
    own, best = training.samplers[0], max(training.samplers, key=lambda batching: batching.efficiency)
    if best.efficiency > own.efficiency * _NOTABLE_GAIN:
        message = (
            f"Padding and waiting for other devices take {1 - own.efficiency:.0%} of each step. "
            f"With {best.sampler} they would take {1 - best.efficiency:.0%}."
        )
        yield Finding("note", "padding", message)


def _sentence(text: str) -> str:
    text = re.sub(r"^[a-z]+\b", lambda word: word[0].capitalize(), text)
    return text if text.endswith((".", "?", "…")) else f"{text}."


def _at_rows(kind: str, message: str, noun: str, rows: Mapping[View, Array]) -> Iterator[Finding]:
    if count := sum(map(len, rows.values())):
        by_store: dict[Store, Array] = {}
        for view, own in rows.items():
            by_store[view.store] = np.union1d(by_store.get(view.store, own), own)
        where = [place for store, own in by_store.items() for place in places(store, own)]
        yield Finding("warning", kind, message.format(counted(count, noun)), where)

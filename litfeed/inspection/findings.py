"""Turning the audit's figures into findings: what is wrong with the data, and the remedy."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from litfeed.chat import ChatOptions
from litfeed.datamodules import DataModule
from litfeed.datamodules.chat import describe_growth, history_growth
from litfeed.inspection.formatting import counted, percent
from litfeed.inspection.report import Cause, Finding, Level, RowCounts, SourceInSplit, TrainingPlan
from litfeed.inspection.rows import Duplicates, places_of
from litfeed.inspection.tokens import TokenCounts, stack_lengths
from litfeed.ragged import Array
from litfeed.splits import Split, View
from litfeed.splits.summary import describe_reading
from litfeed.store import Store

_MOST_UNKNOWN = 0.005
_MOST_REPEATS = 4
_NOTABLE_GAIN = 1.25
_LABELS_LISTED = 5


def about_rows(counts: RowCounts) -> Iterator[Finding]:
    """Yield one finding for all of a source's bad rows, and one for each other cause."""
    if bad := [cause for cause in counts.causes if cause.fate == "bad"]:
        places = sorted((place for cause in bad for place in cause.places), key=lambda place: place.row)
        reason = f"since {bad[0].cause}" if len(bad) == 1 else f"such as: {bad[0].cause}"
        message = f"{counted(counts.bad, 'row')} of {counts.read:,} cannot be used, {reason}"
        yield Finding("warning", "bad", _as_sentence(message), places)
    for cause in counts.causes:
        if cause.fate == "bad":
            continue
        subject = f"{counted(cause.rows, 'row')} of {counts.read:,}"
        if cause.fate != "kept":
            subject += f" {'is' if cause.rows == 1 else 'are'} {cause.fate}"
        yield Finding(_level_of(cause), cause.fate, _as_sentence(f"{subject}: {cause.cause}"), cause.places)


def _level_of(cause: Cause) -> Level:
    if cause.fate == "kept":  # a row that is kept loses nothing, unless its template hides a part
        return "warning" if cause.code == "hidden_by_template" else "note"
    return "note" if cause.code == "transform" else "warning"  # a transform leaves rows out on purpose


def about_reading(store: Store, views: Iterable[View]) -> Iterator[Finding]:
    if prose := store.causes("unread prose"):
        message = (
            f"{store.source} has text that is not read, in {', '.join(prose)}. If the model should see it, add it with "
            "columns or transform; if not, list it in ignore_columns."
        )
        yield Finding("warning", "unread_prose", message)
    if line := describe_reading(store, [guess for view in views for guess in view.guesses]):
        yield Finding("note", "reading", f"{store.source}: {line}.")


def about_duplicates(splits: Sequence[Split], duplicates: Duplicates) -> Iterator[Finding]:
    for split in splits:
        for other in duplicates.leaked[split.views[0]]:
            leaked = {view: duplicates.leaked[view][other] for view in split.views}
            message = f"{other.capitalize()} shares {{rows}} with {split.name}, so its scores will flatter the model."
            yield from _warn_if_any("leak", message, leaked)
        repeated = {view: duplicates.repeated[view] for view in split.views}
        yield from _warn_if_any("duplicates", f"{split.name.capitalize()} holds {{rows}}.", repeated, "duplicate row")


def about_tokens(data: DataModule, counts: Sequence[TokenCounts]) -> Iterator[Finding]:
    def warn_where(kind: str, message: str, is_affected: Callable[[TokenCounts], Array]) -> Iterator[Finding]:
        rows = {each.view: np.unique(each.view.stored_rows()[is_affected(each)]) for each in counts}
        return _warn_if_any(kind, message, rows)

    if not data.make_splitter().window:  # a window may start and end anywhere
        message = (
            "In {rows}, an answer ends with no stop token, so the model does not learn to stop. "
            "The usual causes are truncation and a chat template with no end-of-turn token."
        )
        yield from warn_where("no_stop_token", message, lambda each: each.unstopped > 0)
        message = "In {rows}, the text starts with two BOS tokens, which the model never meets at inference."
        yield from warn_where("doubled_bos", message, lambda each: each.doubled_bos > 0)
    message = "In {rows}, an example has no trained token. A batch of only such examples has a loss of NaN."
    yield from warn_where("nothing_trained", message, lambda each: (each.trained == 0) & each.has_token_labels)
    unknown_share = sum(int(each.unknown.sum()) for each in counts) / max(sum(each.total for each in counts), 1)
    if unknown_share > _MOST_UNKNOWN:
        message = (
            f"{percent(unknown_share)} of the tokens, in {{rows}}, are the unknown token. "
            "Does the tokenizer suit this text?"
        )
        yield from warn_where("unknown_tokens", message, lambda each: each.unknown > 0)
    if limit := data.engine.limit:
        message = f"In {{rows}}, an example is longer than the tokenizer's limit of {limit:,} tokens. Lower max_length."
        yield from warn_where("beyond_model", message, lambda each: stack_lengths([each.lengths]).max(axis=0) > limit)


def about_task(data: DataModule, train: Split) -> Iterator[Finding]:
    """Yield a warning if chats became several examples each, and the task's other remarks as notes."""
    warnings = []
    if isinstance(data, ChatOptions) and history_growth(train) > 1:
        warnings = describe_growth(train)
    for line in warnings:
        yield Finding("warning", "split_turns", _as_sentence(line))
    for line in data.remarks(train):
        if line not in warnings:
            yield Finding("note", "remark", _as_sentence(line))


def about_mixture(sources: Sequence[SourceInSplit]) -> Iterator[Finding]:
    for each in sources:
        if each.repeats > _MOST_REPEATS:
            message = (
                f"The mixture goes through {each.source} {each.repeats:.1f} times an epoch, so the model may "
                "learn it by heart. Lower its weight, or epoch_tokens."
            )
            yield Finding("warning", "repeats", message)


def about_labels(labels: Mapping[str, Mapping[str, int]]) -> Iterator[Finding]:
    if "train" not in labels:
        return
    if unseen := [label for label, count in labels["train"].items() if not count]:
        listed = ", ".join(f'"{label}"' for label in unseen[:_LABELS_LISTED])
        if len(unseen) > _LABELS_LISTED:
            listed += ", …"
        yield Finding("warning", "unseen_label", f"Train has no example of {counted(len(unseen), 'label')}: {listed}.")
    if len(labels["train"]) - len(unseen) == 1:
        yield Finding("warning", "one_label", "Every training example has the same label.")


def about_batching(training: TrainingPlan) -> Iterator[Finding]:
    if training.tokens_cut:
        message = (
            f"The collator cuts {counted(training.tokens_cut, 'token')} an epoch, to make batch mates equally long."
        )
        yield Finding("warning", "collator_cuts", message)
    in_use, best = training.samplers[0], max(training.samplers, key=lambda stats: stats.efficiency)
    if best.efficiency > in_use.efficiency * _NOTABLE_GAIN:
        message = (
            f"Padding and waiting for other devices take {1 - in_use.efficiency:.0%} of each step. "
            f"With {best.sampler} they would take {1 - best.efficiency:.0%}."
        )
        yield Finding("note", "padding", message)


def _as_sentence(text: str) -> str:
    """Add a capital and a full stop. A first word such as `max_length` is left as it is."""
    text = re.sub(r"^[a-z]+\b", lambda word: word[0].capitalize(), text)
    return text if text.endswith((".", "?", "…")) else f"{text}."


def _warn_if_any(kind: str, message: str, rows: Mapping[View, Array], noun: str = "row") -> Iterator[Finding]:
    """Yield a warning about these rows, if there are any. Their count replaces `{rows}` in the message."""
    count = sum(map(len, rows.values()))
    if not count:
        return
    by_store: dict[Store, Array] = {}
    for view, own in rows.items():
        by_store[view.store] = np.union1d(by_store.get(view.store, own), own)
    places = [place for store, own in by_store.items() for place in places_of(store, own)]
    yield Finding("warning", kind, message.format(rows=counted(count, noun)), places)

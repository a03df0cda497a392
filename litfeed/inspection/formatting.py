"""The report's figures as tables and phrases, which the terminal and the page both draw."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from litfeed.errors import printable

if TYPE_CHECKING:
    from litfeed.inspection.report import (
        LengthStats,
        Place,
        Report,
        RowCounts,
        ShownExample,
        SourceInSplit,
        TrainingPlan,
    )

_MOST_LINES = 16
_PLACES_SHOWN = 4
# Marks that reorder the text around them, and halves of surrogate pairs, which no encoding can write.
_UNSAFE_CHARACTERS = re.compile("[\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Return the text with every character that could disturb a terminal or a page written as an escape."""
    return _UNSAFE_CHARACTERS.sub(lambda found: f"\\u{ord(found[0]):04x}", printable(text))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def percent(share: float) -> str:
    """Return a share as a percentage. Only zero is shown as 0%."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def list_places(places: Sequence[Place]) -> str:
    """Return the first few places with each file named once, as in "chats.jsonl, lines 5, 9, 12, …"."""
    numbers: dict[str, list[str]] = {}
    for place in places[:_PLACES_SHOWN]:
        file_and_unit, _, number = place.where.rpartition(" ")
        numbers.setdefault(file_and_unit, []).append(number)
    text = "; ".join(f"{start}{'s' if len(own) > 1 else ''} {', '.join(own)}" for start, own in numbers.items())
    return f"{text}, …" if len(places) > _PLACES_SHOWN else text


def caption(example: ShownExample) -> str:
    parts = [f"row {example.place.row}", example.place.where, example.split or "not used"]
    if example.columns:
        parts.append(counted(example.tokens, "token"))
    return " · ".join(parts)


@dataclass
class Section:
    """One section of the report: a title, a summary and a table."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    summary: str = ""
    text_columns: int = 1
    """How many columns, from the left, hold text and not numbers."""
    bars: Sequence[float] = ()
    """For each row, the length of its bar, from 0 to 1."""
    row_in_use: int | None = None
    """The row that stands for the current settings."""
    is_histogram: bool = False


def sections(report: Report) -> Iterator[Section]:
    yield from _rows(report.inputs)
    yield _splits(report.splits)
    if report.labels:
        yield _labels(report.labels)
    yield _lengths(report.lengths, report.splits[0].split)
    if report.lengths.limits:
        yield _losses(report.lengths, report.splits[0].split)
    if report.training:
        yield _steps(report.training)


def _rows(inputs: Sequence[RowCounts]) -> Iterator[Section]:
    rows = [[each.name, *_numbers([each.read, each.used, each.bad, each.dropped, each.cut])] for each in inputs]
    yield Section("Rows", ["source", "read", "used", "bad", "dropped", "cut"], rows)
    bad = [cause for each in inputs for cause in each.causes if cause.fate == "bad"]
    if len(bad) > 1:  # the finding about bad rows names only one cause
        shown = sorted(bad, key=lambda cause: -cause.rows)[:_MOST_LINES]
        rows = [[f"{cause.cause}\n{list_places(cause.places)}", f"{cause.rows:,}"] for cause in shown]
        summary = f"The commonest of {len(bad):,} causes; the JSON report has all." if len(bad) > len(shown) else ""
        yield Section("Bad rows", ["cause", "rows"], rows, summary)


def _splits(sources: Sequence[SourceInSplit]) -> Section:
    """Return the table of splits, without the columns that would say nothing."""
    columns = {"split": [each.split for each in sources]}
    if len({each.source for each in sources}) > 1:
        columns["source"] = [each.source for each in sources]
    text_columns = len(columns)
    columns["rows"] = _numbers(each.rows for each in sources)
    columns["examples"] = _numbers(each.examples for each in sources)
    columns["tokens"] = _numbers(each.tokens for each in sources)
    if any(each.trained_tokens for each in sources):
        columns["trained"] = [percent((each.trained_tokens or 0) / max(each.tokens, 1)) for each in sources]
    if any(each.dropped for each in sources):
        columns["dropped"] = _numbers(each.dropped for each in sources)
    if any(each.cut for each in sources):
        columns["cut"] = _numbers(each.cut for each in sources)
    columns["duplicates"] = _numbers(each.duplicates for each in sources)
    for other in sources[0].also_in:
        name = "in val" if other == "validation" else f"in {other}"
        columns[name] = [f"{each.also_in[other]:,}" if other in each.also_in else "" for each in sources]
    if any(each.share != 1 for each in sources):
        columns["share"] = [percent(each.share) for each in sources]
    if any(each.repeats != 1 for each in sources):
        columns["repeats"] = [f"{each.repeats:.2f}×" if each.split == "train" else "" for each in sources]
    return Section("Splits", list(columns), list(zip(*columns.values(), strict=True)), text_columns=text_columns)


def _labels(labels: dict[str, dict[str, int]]) -> Section:
    first_split = next(iter(labels.values()))
    shown = sorted(first_split, key=lambda label: -first_split[label])
    summary = ""
    if len(shown) > _MOST_LINES:
        summary = f"The commonest and the rarest of {len(shown):,}; the JSON report has all."
        shown = shown[: _MOST_LINES // 2] + shown[-_MOST_LINES // 2 :]
    rows = [[label, *_numbers(counts[label] for counts in labels.values())] for label in shown]
    return Section("Labels", ["label", *labels], rows, summary, bars=_scaled([first_split[label] for label in shown]))


def _lengths(lengths: LengthStats, split: str) -> Section:
    summary = f"Median {lengths.median:,}, 99th percentile {lengths.p99:,}, longest {lengths.longest:,} in {split}."
    if lengths.unit == "documents":
        summary += f" They are served in windows of {lengths.max_length:,}."
    rows = [
        [f"{each.low:,}–{each.high:,}" if each.high > each.low else f"{each.low:,}", f"{each.count:,}"]
        for each in lengths.histogram
    ]
    bars = _scaled([each.count for each in lengths.histogram])
    return Section("Lengths", ["tokens", lengths.unit], rows, summary, text_columns=0, bars=bars, is_histogram=True)


def _losses(lengths: LengthStats, split: str) -> Section:
    losses = lengths.limits
    return Section(
        f"What max_length loses of {split}",
        ["max_length", "rows dropped", "rows cut", "tokens lost"],
        [[*_numbers([each.max_length, each.rows_dropped, each.rows_cut]), percent(each.lost)] for each in losses],
        text_columns=0,
        bars=[each.lost for each in losses],
        row_in_use=next((row for row, each in enumerate(losses) if each.max_length == lengths.max_length), None),
    )


def _steps(training: TrainingPlan) -> Section:
    summary = f"{counted(training.steps_per_epoch, 'step')} an epoch on {counted(training.devices, 'device')}"
    if training.accumulate > 1:
        summary += f", accumulating {training.accumulate} batches"
    if training.total_steps is not None:
        summary += f"; training ends after {training.total_steps:,}"
    summary += f".\n{training.tokens_per_step:,} tokens a step."
    # Masks and labels have the shape of their stream, which comes first, so each shape is named once.
    first_name_of: dict[str, str] = {}
    for name, shape in training.largest_batch.items():
        if len(shape) > 1:
            first_name_of.setdefault("×".join(map(str, shape)), name)
    if first_name_of:
        summary += f" Largest batch: {', '.join(f'{name} {shape}' for shape, name in first_name_of.items())}."
    rows = [
        [each.sampler, f"{each.steps:,}", counted(each.largest_slots, "token"), percent(each.efficiency)]
        for each in training.samplers
    ]
    bars = [each.efficiency for each in training.samplers]
    return Section("Steps", ["sampler", "steps", "largest batch", "efficiency"], rows, summary, bars=bars, row_in_use=0)


def _numbers(numbers: Iterable[int]) -> list[str]:
    return [f"{number:,}" for number in numbers]


def _scaled(counts: Sequence[int]) -> list[float]:
    return [count / max(*counts, 1) for count in counts]

"""The report's figures as tables of text, which the terminal and the page both draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from litfeed.inspection.facts import Input, Lengths, Portion, Training
from litfeed.inspection.wording import counted, listed, percent

if TYPE_CHECKING:
    from litfeed.inspection.report import Report

_MOST_LINES = 16


@dataclass
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    summary: str = ""
    words: int = 1
    """How many columns, from the left, hold words and not numbers."""
    bars: Sequence[float] = ()
    """For each row, a length from 0 to 1."""
    current: int | None = None
    """The row that stands for the settings in use."""
    is_histogram: bool = False


def tables(report: "Report") -> Iterator[Table]:
    yield from _inputs(report.inputs)
    yield _splits(report.splits)
    if report.labels:
        yield _labels(report.labels)
    if report.lengths:
        yield from _lengths(report.lengths, report.splits[0].split)
    if report.training:
        yield _training(report.training)


def _inputs(inputs: Sequence[Input]) -> Iterator[Table]:
    rows = [[each.name, *_numbers(each.read, each.used, each.bad, each.dropped, each.cut)] for each in inputs]
    yield Table("Rows", ["source", "read", "used", "bad", "dropped", "cut"], rows)
    # A finding names only the first cause of a source's bad rows.
    if len(bad := [cause for each in inputs for cause in each.causes if cause.fate == "bad"]) > 1:
        shown = sorted(bad, key=lambda cause: -cause.rows)[:_MOST_LINES]
        rows = [[f"{cause.cause}\n{listed(cause.places)}", f"{cause.rows:,}"] for cause in shown]
        summary = f"The commonest of {len(bad):,} causes; the JSON report has all." * (len(bad) > len(shown))
        yield Table("Bad rows", ["cause", "rows"], rows, summary)


def _splits(portions: Sequence[Portion]) -> Table:
    """Columns that would say nothing are left out."""
    columns = {"split": [each.split for each in portions]}
    if len({each.source for each in portions}) > 1:
        columns["source"] = [each.source for each in portions]
    words = len(columns)
    columns |= {name: _numbers(*(getattr(each, name) for each in portions)) for name in ("rows", "examples", "tokens")}
    if any(each.trained_tokens for each in portions):
        columns["trained"] = [percent((each.trained_tokens or 0) / max(each.tokens, 1)) for each in portions]
    for name in ("dropped", "cut", "duplicates"):
        if any(counts := [getattr(each, name) for each in portions]) or name == "duplicates":
            columns[name] = _numbers(*counts)
    for other in portions[0].also_in:
        name = f"in {other.replace('validation', 'val')}"
        columns[name] = [f"{each.also_in[other]:,}" if other in each.also_in else "" for each in portions]
    if any(each.share != 1 for each in portions):
        columns["share"] = [percent(each.share) for each in portions]
    if any(each.repeats != 1 for each in portions):
        columns["repeats"] = [f"{each.repeats:.2f}×" * (each.split == "train") for each in portions]
    return Table("Splits", list(columns), list(zip(*columns.values(), strict=True)), words=words)


def _labels(labels: dict[str, dict[str, int]]) -> Table:
    first = next(iter(labels.values()))
    order = sorted(first, key=lambda label: -first[label])
    shown = order if len(order) <= _MOST_LINES else order[: _MOST_LINES // 2] + order[-_MOST_LINES // 2 :]
    rows = [[label, *_numbers(*(counts[label] for counts in labels.values()))] for label in shown]
    summary = f"The commonest and the rarest of {len(order):,}; the JSON report has all." * (shown != order)
    return Table("Labels", ["label", *labels], rows, summary, bars=_scaled([first[label] for label in shown]))


def _lengths(lengths: Lengths, split: str) -> Iterator[Table]:
    summary = f"Median {lengths.median:,}, 99th percentile {lengths.p99:,}, longest {lengths.longest:,} in {split}."
    if lengths.unit == "documents":
        summary += f" They are served in windows of {lengths.max_length:,}."
    bins = lengths.histogram
    rows = [[f"{each.low:,}" + f"–{each.high:,}" * (each.high > each.low), f"{each.count:,}"] for each in bins]
    bars = _scaled([each.count for each in bins])
    yield Table("Lengths", ["tokens", lengths.unit], rows, summary, words=0, bars=bars, is_histogram=True)
    if limits := lengths.limits:
        yield Table(
            f"What max_length loses of {split}",
            ["max_length", "rows dropped", "rows cut", "tokens lost"],
            [[*_numbers(each.max_length, each.rows_dropped, each.rows_cut), percent(each.lost)] for each in limits],
            words=0,
            bars=[each.lost for each in limits],
            current=next((n for n, each in enumerate(limits) if each.max_length == lengths.max_length), None),
        )


def _training(training: Training) -> Table:
    accumulating = f", accumulating {training.accumulate} batches" * (training.accumulate > 1)
    total = "" if training.total_steps is None else f"; training ends after {training.total_steps:,}"
    shapes = [
        f"{name} {'×'.join(map(str, shape))}"
        for name, shape in training.largest_batch.items()
        if name.endswith(("input_ids", "pixel_values", "[0]"))
        or (name == "labels" and len(shape) > 1 and shape != training.largest_batch.get("input_ids"))
    ]
    summary = (
        f"{counted(training.steps_per_epoch, 'step')} an epoch on {counted(training.devices, 'device')}{accumulating}"
        f"{total}.\n{training.tokens_per_step:,} tokens a step."
    ) + (f" Largest batch: {', '.join(shapes)}." * bool(shapes))
    rows = [
        [each.sampler, f"{each.steps:,}", counted(each.largest_slots, "token"), percent(each.efficiency)]
        for each in training.samplers
    ]
    bars = [each.efficiency for each in training.samplers]
    return Table("Steps", ["sampler", "steps", "largest batch", "efficiency"], rows, summary, bars=bars, current=0)


def _numbers(*numbers: int) -> list[str]:
    return [f"{number:,}" for number in numbers]


def _scaled(counts: Sequence[int]) -> list[float]:
    return [count / max(*counts, 1) for count in counts]

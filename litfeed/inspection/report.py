"""The result of an audit. The fields of these classes are the keys of the JSON report."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Literal

from rich.console import RenderableType

from litfeed.inspection import page, terminal

Level = Literal["error", "warning", "note"]
"""An error would stop training, a warning would not, and a note is no fault."""


@dataclass
class Place:
    """Where a row is in its source."""

    row: int
    """From 0, as in `row_id`."""
    where: str
    """Such as "chats.jsonl, line 212"."""


@dataclass
class Finding:
    """A fault or a note. Programs should test `kind`, since the wording of `message` may change."""

    level: Level
    kind: str
    message: str
    places: list[Place] = field(default_factory=list)


@dataclass
class Cause:
    """One reason why rows were bad, dropped, cut or remarked on."""

    fate: str
    """One of "bad", "dropped", "cut" and "kept"."""
    code: str
    """The kind of cause, for programs, such as "too_long"."""
    cause: str
    """The cause in words."""
    rows: int
    places: list[Place]


@dataclass
class RowCounts:
    """What became of the rows of one source, or of one of its own splits."""

    name: str
    read: int
    used: int
    bad: int
    dropped: int
    cut: int
    causes: list[Cause]


@dataclass
class SourceInSplit:
    """What one source gives to one split."""

    split: str
    source: str
    rows: int
    examples: int
    tokens: int
    trained_tokens: int | None
    """None if the task does not label tokens."""
    dropped: int
    """Rows dropped after splitting. Rows that gave no example at all belong to no split."""
    cut: int
    duplicates: int
    also_in: dict[str, int]
    """For each later split, how many of these rows it also holds."""
    share: float
    """Its share of the split's tokens; in a weighted mixture, of an epoch's."""
    repeats: float
    """How often an epoch goes through it."""


@dataclass
class HistogramBin:
    """How many lengths are from `low` to `high`, both included."""

    low: int
    high: int
    count: int


@dataclass
class LimitLoss:
    """What one value of `max_length` would lose."""

    max_length: int
    rows_dropped: int
    rows_cut: int
    lost: float
    """The share of the trained tokens, or of all tokens where labels are not tokens."""


@dataclass
class LengthStats:
    """The lengths in the first split, before `max_length` applies."""

    unit: str
    """What was measured: "examples", or "documents" for a task that serves windows."""
    median: int
    p99: int
    longest: int
    max_length: int | None
    histogram: list[HistogramBin]
    limits: list[LimitLoss]


@dataclass
class SamplerStats:
    """The first epoch under one sampler."""

    sampler: str
    batches: int
    """Batches on each device."""
    steps: int
    """Optimizer steps."""
    largest_examples: int
    """The examples in the largest batch."""
    largest_slots: int
    """The tokens in the largest batch, with padding."""
    efficiency: float
    """The share of each step that is neither padding nor waiting for another device."""


@dataclass
class TrainingPlan:
    """The steps that `Trainer.fit` would run."""

    devices: int
    accumulate: int
    steps_per_epoch: int
    total_steps: int | None
    """None if neither `max_epochs` nor `max_steps` ends training."""
    tokens_per_step: int
    tokens_cut: int
    """The tokens that the collator cuts in an epoch."""
    largest_batch: dict[str, list[int]]
    """The shape of each tensor."""
    samplers: list[SamplerStats]
    """The sampler in use, and then others to compare it with."""


@dataclass
class TextPiece:
    """A stretch of an example's text whose tokens are all marked alike."""

    text: str
    trained: bool = False
    control: bool = False
    tag: str | None = None


@dataclass
class ShownExample:
    """One example as text."""

    place: Place
    split: str | None
    """None if no split serves it."""
    tokens: int
    columns: dict[str, list[TextPiece]]
    notes: list[str]
    """What happened to its row."""


@dataclass(repr=False)
class Report:
    """What `inspect` found. `print` gives it as text, `rich.print` in colour, and a notebook shows it as a page.

    Args:
        task: The name of the DataModule's class.
        tokenizer: The tokenizer's name.
        findings: Errors first, then warnings, then notes.
        inputs: What became of each source's rows.
        splits: What each source gives to each split.
        labels: For each split, the count of each class or tag. Empty if the task has none.
        lengths: The lengths of the examples, and what other limits would lose.
        training: The steps of training. None if there is no train split, or if it cannot be batched.
        examples: A few examples, or those of the rows that were asked for.
    """

    task: str
    tokenizer: str
    findings: list[Finding]
    inputs: list[RowCounts]
    splits: list[SourceInSplit]
    labels: dict[str, dict[str, int]]
    lengths: LengthStats
    training: TrainingPlan | None
    examples: list[ShownExample]

    @property
    def ok(self) -> bool:
        """Whether there is no error and no warning."""
        return all(finding.level == "note" for finding in self.findings)

    def to_json(self) -> str:
        return json.dumps({"ok": self.ok} | dataclasses.asdict(self), indent=2)

    def to_html(self) -> str:
        """Return a page that needs no other file and runs no script."""
        return page.render(self, standalone=True)

    def _repr_html_(self) -> str:
        return page.render(self, standalone=False)

    def __rich__(self) -> RenderableType:
        return terminal.render(self)

    def __repr__(self) -> str:
        return terminal.as_text(self)

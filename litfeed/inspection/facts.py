"""What an audit finds, in plain values. These fields are the keys of the JSON report."""

from dataclasses import dataclass, field
from typing import Literal

Level = Literal["error", "warning", "note"]
"""An error would stop training, a warning would not, and a note is no fault."""


@dataclass
class Place:
    row: int
    """From 0, as in `row_id`."""
    where: str


@dataclass
class Finding:
    level: Level
    kind: str
    message: str
    places: list[Place] = field(default_factory=list)


@dataclass
class Cause:
    fate: str
    cause: str
    rows: int
    places: list[Place]


@dataclass
class Input:
    """What was read from one source, or from one of its own splits."""

    name: str
    read: int
    used: int
    bad: int
    dropped: int
    cut: int
    causes: list[Cause]


@dataclass
class Portion:
    """What one source gives to one split."""

    split: str
    source: str
    rows: int
    examples: int
    tokens: int
    trained_tokens: int | None
    dropped: int
    """After splitting. Rows that gave no example at all belong to no split."""
    cut: int
    duplicates: int
    also_in: dict[str, int]
    """A later split → how many of these rows stand there too."""
    share: float
    """Of the split's tokens; in a weighted mixture, of an epoch's."""
    repeats: float
    """How often an epoch goes through it."""


@dataclass
class Bin:
    low: int
    high: int
    count: int


@dataclass
class Limit:
    max_length: int
    rows_dropped: int
    rows_cut: int
    lost: float
    """The share of the trained tokens, or of all tokens where labels are not tokens."""


@dataclass
class Lengths:
    unit: str
    median: int
    p99: int
    longest: int
    max_length: int | None
    histogram: list[Bin]
    limits: list[Limit]


@dataclass
class Batching:
    sampler: str
    batches: int
    """Per device and epoch."""
    steps: int
    """Optimizer steps an epoch."""
    largest_examples: int
    largest_slots: int
    efficiency: float


@dataclass
class Training:
    devices: int
    accumulate: int
    steps_per_epoch: int
    total_steps: int | None
    tokens_per_step: int
    tokens_cut: int
    """By the collator, in an epoch."""
    largest_batch: dict[str, list[int]]
    """The shape of each tensor."""
    samplers: list[Batching]
    """The one in use first."""


@dataclass
class Span:
    text: str
    trained: bool = False
    control: bool = False
    tag: str | None = None


@dataclass
class Sample:
    place: Place
    split: str | None
    tokens: int
    columns: dict[str, list[Span]]
    notes: list[str]

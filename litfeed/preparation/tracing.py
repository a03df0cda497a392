"""Checking a user's transform and Encoder by what they do, since no hash of their code is complete.

A build leaves a `Trace` in each shard: what the code read, and a few rows with a hash of their examples. A later run
compares the files, and gives those rows to the code again.
"""

import copy
import logging
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from xxhash import xxh32_intdigest

from litfeed.columns import flat_values
from litfeed.digests import digest
from litfeed.events import RowEvents
from litfeed.fingerprint import Survey, fingerprint, survey
from litfeed.preparation.reads import Reads, has_changed, variable_hashes
from litfeed.preparation.stored_rows import pack_row, unpack_row
from litfeed.preparation.traces import Sample, SampleRow, Trace, reads_of, samples_of, spread
from litfeed.ragged import Ragged
from litfeed.random_state import random_state_kept
from litfeed.sources import Row, Rows
from litfeed.store import EncodedRows
from litfeed.store.shard import Shard

log = logging.getLogger(__name__)

_ROWS_A_SAMPLE = 16
_SAMPLES_CHECKED = 4
_SAMPLE_BYTES = 256 << 10
_LARGEST_LONE_ROW_BYTES = 8 << 20
_REPEATS = 2

RowStep = Callable[[int, Row, RowEvents], list[Row]]
"""Takes a row's number and the row, and returns what the transform makes of it."""
EncodeRows = Callable[[Sequence[Rows], RowStep | None], EncodedRows]


@dataclass
class _KnownCode:
    code: Any
    at_first: Survey
    latest: str
    """Its fingerprint after it last ran."""


class CodeHistory:
    """What this process knows of the user's code of one DataModule. Its sources may share a transform.

    Attributes:
        reads: What the code has read.
        built: The ids of the builds that this process has run.
        checked: Those of the builds whose samples it has tried.
    """

    def __init__(self) -> None:
        self.reads = Reads()
        self.built: set[str] = set()
        self.checked: set[str] = set()
        self._known: list[_KnownCode] = []

    def survey(self, code: Any) -> Survey:
        """Return the survey from before the code first ran. Only that is the same on all ranks and in all runs."""
        for known in self._known:
            if known.code is code:
                return known.at_first
        found = survey(code)
        if found.has_outside_code:
            self._known.append(_KnownCode(code, found, found.fingerprint))
        return found

    def keeps_state(self) -> bool:
        return any(fingerprint(known.code) != known.at_first.fingerprint for known in self._known)

    def accept_own_changes(self) -> None:
        """Call this after running the code. What it has changed of its own state is no edit by the user."""
        for known in self._known:
            known.latest = fingerprint(known.code)

    def was_edited(self) -> bool:
        return any(fingerprint(known.code) != known.latest for known in self._known)


class _Taken(NamedTuple):
    stored: SampleRow
    transformed: list[Row]


class Tracer:
    """Runs a user's code so that it leaves a trace, and checks the traces of earlier runs.

    Args:
        encode_rows: Encodes chunks, with the given step in place of the transform.
        transform_row: Applies the transform.
        has_generator: Whether the code holds a random generator of its own.
        history: Shared with the DataModule's other tracers.
    """

    def __init__(
        self, encode_rows: EncodeRows, transform_row: RowStep, has_generator: bool, history: CodeHistory
    ) -> None:
        self.encode_rows, self.transform_row = encode_rows, transform_row
        self.has_generator, self.history = has_generator, history
        self._wants_sample = False
        self._taken: list[_Taken] = []
        self._keeps_state: bool | None = None

    def begin(self, *, with_sample: bool) -> None:
        """Start the trace of a chunk group."""
        self._wants_sample, self._taken = with_sample, []

    def encode(self, chunks: Sequence[Rows]) -> EncodedRows:
        """Random draws are seeded by the rows, so that every worker, node and run makes the same."""
        places = [(chunk.file, len(chunk.rows)) for chunk in chunks]
        first_row = next((row for chunk in chunks for row in chunk.rows), {})
        seed = xxh32_intdigest(pack_row(first_row) or b"")
        chosen = set(spread(sum(count for _, count in places), _ROWS_A_SAMPLE))
        wants_sample, self._wants_sample = self._wants_sample, False

        def transform_row(number: int, row: Row, events: RowEvents) -> list[Row]:
            if number not in chosen:
                return self.transform_row(number, row, events)
            own_seed = xxh32_intdigest(str(number).encode(), seed)
            _seed_generators(own_seed)
            packed = pack_row(row) if wants_sample else None  # first, as a transform may change its row
            transformed = self.transform_row(number, row, events)
            if packed is not None:
                self._take(SampleRow(packed, _file_of(number, places), own_seed), transformed)
            return transformed

        with _seeded(seed), self.history.reads.watch():
            return self.encode_rows(chunks, transform_row)

    def finish(self) -> Trace:
        """Return the trace of what was encoded since `begin`. The transform is not called again for it."""
        rows, sample = [each.stored for each in self._taken], None
        if rows and (outcome := self._outcome(rows, [each.transformed for each in self._taken])):
            sample = Sample(rows, outcome)
        self._taken = []
        if self._keeps_state is None:
            self._keeps_state = self.history.keeps_state()
        reads = self.history.reads
        files = reads.take_files() | reads.first_files()
        by_bytes = {os.fsencode(path): state for path, state in files.items()}
        return Trace(by_bytes, reads.variables(), self._keeps_state, sample)

    def find_change(self, build: str, shards: Sequence[Shard]) -> str | None:
        """Return why the code would no longer give these shards, or None if nothing shows that."""
        states = {(path, state.digest): state for trace in reads_of(shards) for path, state in trace.files.items()}
        for (path, _), state in states.items():
            if has_changed(os.fsdecode(path), state):
                return f"{os.fsdecode(path)}, which the transform or Encoder reads, has changed"
        if build in self.history.built | self.history.checked:  # code with a state would now answer otherwise
            return None
        for sample in samples_of(shards, _SAMPLES_CHECKED):
            if (outcome := self._replay(sample)) == sample.outcome:
                continue
            if not self.has_generator and all(self._replay(sample) == outcome for _ in range(_REPEATS)):
                return "the transform or Encoder now gives other examples"
            log.warning(
                "The transform or Encoder gives other examples at each call, so those of its first run are kept. "
                "Set rebuild=True for new ones."
            )
            break
        # The build may not have seen a file being read, if its process had loaded it before.
        known = {path for path, _ in states}
        if unknown := [path for path in self.history.reads.take_files() if os.fsencode(path) not in known]:
            return f"the transform or Encoder now reads {unknown[0]}"
        self.history.checked.add(build)
        return None

    def can_build_on(self, build: str, shards: Sequence[Shard]) -> bool:
        """Whether a build may keep these shards, and encode only the rest of its source."""
        for trace in reads_of(shards):
            if trace.keeps_state or trace.variables != variable_hashes(trace.variables):
                return False
        return self.find_change(build, shards) is None

    def _take(self, stored: SampleRow, transformed: list[Row]) -> None:
        room = _SAMPLE_BYTES - sum(len(each.stored.row) for each in self._taken)
        if len(stored.row) > (room if self._taken else _LARGEST_LONE_ROW_BYTES):
            return
        try:
            self._taken.append(_Taken(stored, copy.deepcopy(transformed)))  # an Encoder may change its row too
        except (TypeError, RuntimeError):  # it holds something like an open file
            return

    def _replay(self, sample: Sample) -> str | None:
        transformed = []
        with _seeded(0), self.history.reads.watch():
            for number, stored in enumerate(sample.rows):
                _seed_generators(stored.seed)
                transformed.append(self.transform_row(number, unpack_row(stored.row), RowEvents()))
        return self._outcome(sample.rows, transformed)

    def _outcome(self, rows: Sequence[SampleRow], transformed: Sequence[list[Row]]) -> str | None:
        """Return a hash of the examples of transformed rows, or None if the Encoder fails on them."""
        chunks = [Rows(stored.file, [{}], [1]) for stored in rows]
        try:
            with _seeded(0), self.history.reads.watch():
                encoded = self.encode_rows(chunks, lambda number, _row, _events: transformed[number])
        except Exception:  # if the fault is real, the build meets it too, and knows its place
            return None
        columns = [
            [name, flat_values(column).tobytes(), column.offsets.tobytes() if isinstance(column, Ragged) else None]
            for name, column in sorted(encoded.examples.columns.items())
        ]
        return digest(columns, encoded.hashes.tobytes(), encoded.bad_rows())


def _file_of(number: int, places: Sequence[tuple[str, int]]) -> str:
    ends = np.cumsum([count for _, count in places])
    return places[int(ends.searchsorted(number, side="right"))][0]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The generators are put back afterwards, so that a cold and a warm start leave them in the same state."""
    with random_state_kept(torch.device("cpu")):
        _seed_generators(seed)
        yield


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)

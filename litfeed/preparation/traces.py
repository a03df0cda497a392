"""What a shard records of the user's code that made it, so that a later run can tell if the code still does that."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from litfeed.preparation.reads import FileState
from litfeed.store.shard import Shard


class SampleRow(NamedTuple):
    row: bytes
    """As the source gave it, from `pack_row`."""
    file: str
    seed: int


class Sample(msgspec.Struct):
    rows: list[SampleRow]
    outcome: str
    """A hash of the examples that these rows give by themselves."""


class Trace(msgspec.Struct):
    files: dict[bytes, FileState] = {}
    """By the path that the code gave. A relative one is looked for from the working folder of the day."""
    variables: dict[str, str] = {}
    """A hash of each environment variable that was read."""
    keeps_state: bool = False
    """Whether the code changed its own state as it ran, so that a row's examples may depend on earlier rows."""
    sample: Sample | None = None


def join(traces: Sequence[Trace]) -> Trace:
    """Return the trace of several chunk groups. Of a file that changed among them, the first state is kept."""
    return Trace(
        files={path: state for trace in reversed(traces) for path, state in trace.files.items()},
        variables={name: value for trace in traces for name, value in trace.variables.items()},
        keeps_state=any(trace.keeps_state for trace in traces),
        sample=next((trace.sample for trace in traces if trace.sample), None),
    )


def as_arrays(trace: Trace) -> dict[str, bytes]:
    """The sample is kept apart, since a check reads those of a few shards only."""
    arrays = {"trace.reads": msgspec.msgpack.encode(msgspec.structs.replace(trace, sample=None))}
    if trace.sample is not None:
        arrays["trace.sample"] = msgspec.msgpack.encode(trace.sample)
    return arrays


def reads_of(shards: Sequence[Shard]) -> list[Trace]:
    stored = (shard.arrays["trace.reads"] for shard in shards if "trace.reads" in shard.arrays)
    return [msgspec.msgpack.decode(array.data, type=Trace) for array in stored]


def samples_of(shards: Sequence[Shard], most: int) -> list[Sample]:
    """Return the samples of evenly spaced shards."""
    stored = [shard.arrays["trace.sample"] for shard in shards if "trace.sample" in shard.arrays]
    return [msgspec.msgpack.decode(stored[index].data, type=Sample) for index in spread(len(stored), most)]


def spread(count: int, most: int) -> list[int]:
    """Return up to `most` evenly spaced positions among `count`, with the first and the last."""
    return sorted({step * (count - 1) // (most - 1) for step in range(most)}) if count else []

"""How sources share a calibration set, and which of their rows are encoded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from litfeed.datamodules.calibration.sample import Sample, SampleOptions, is_streamed, stream_window
from litfeed.preparation import TaskSource
from litfeed.sources import Part


@dataclass(frozen=True)
class CalibrationSource(TaskSource):
    """A source of which only the train split is read, or else its first, and of that only a sample.

    Args:
        sample: How the rows are drawn. With None, all are taken.
        longest: Choose the longest rows, which means encoding all of them, or of a stream the first few.
    """

    sample: SampleOptions | None = field(default=None, kw_only=True)
    longest: bool = field(default=False, kw_only=True)

    def parts(self, memo: Path, *, refresh: bool) -> dict[str, list[Part]]:
        sample = self.sample
        if sample is not None and sample.count == 0:
            return {}
        own_splits = super().parts(memo, refresh=refresh)
        parts = own_splits.get("train") or next(iter(own_splits.values()))
        if sample is None or (self.longest and not is_streamed(parts)):
            return {"train": parts}
        if self.longest:
            sample = replace(sample, count=stream_window(sample.count))
        return {"train": [Sample(parts[0].name if len(parts) == 1 else self.source.label, parts, sample)]}


def apportion(count: int, weights: Sequence[float]) -> list[int]:
    """Return whole shares that add up to `count`. The rest goes to the largest fractions, among equals to the first."""
    exact = np.round(count * np.array(weights, float) / sum(weights), 9)
    shares = exact.astype(int)
    shares[(shares - exact).argsort(kind="stable")[: count - shares.sum()]] += 1
    return shares.tolist()

"""How sources share a calibration set, and which of their rows are encoded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from lightning.pytorch.utilities import rank_zero_warn
from torch.utils.data import DataLoader

from litfeed.datamodules.base.catalog import Catalog, Open
from litfeed.datamodules.calibration.draw import Draw, DrawRecipe, is_streamed, stream_window
from litfeed.datamodules.calibration.views import SOURCE_ROW
from litfeed.errors import DataError
from litfeed.preparation import ChunkEncoder, Encoder, Entry
from litfeed.sources import Part, Source, as_sources
from litfeed.splits import Selection, Split
from litfeed.store import Store


def apportion(count: int, weights: Sequence[float]) -> list[int]:
    """Whole shares that add up to `count`. The rest goes to the largest fractions, among equals to the first."""
    exact = np.round(count * np.array(weights, float) / sum(weights), 9)
    shares = exact.astype(int)
    shares[(shares - exact).argsort(kind="stable")[: count - shares.sum()]] += 1
    return shares.tolist()


class CalibrationCatalog(Catalog):
    task: Any

    def __init__(self, task: Any) -> None:
        super().__init__(task)
        self.per_rank = task.pre_sharded
        if any(self.weights) and task.num_samples is None:
            raise DataError("Weights are shares of num_samples, which is not set. Set it, or leave the weights out.")
        counted = task.num_samples is not None and self.weights
        shares = apportion(task.num_samples, [weight or 1 for weight in self.weights]) if counted else []
        self.counts = dict(enumerate(shares))
        """Source → the examples that it gives. One that is not here is taken whole."""
        extra = as_sources(task.extra_source) + ([Source(list(task.texts))] if task.texts else [])
        self.sources += extra
        self.roles += ["train"] * len(extra)

    def given(self, option: str) -> list[Source]:
        return [] if isinstance(getattr(self.task, option), DataLoader) else super().given(option)

    def entries(self, predicting: bool, *, refresh: bool) -> list[tuple[str, int, Entry]]:
        return super().entries(predicting and "predict" in self.roles, refresh=refresh) if self.sources else []

    def splits(self, open_entry: Open, predicting: bool) -> dict[str, Split]:
        """The calibration set is "train", and also serves validation and prediction unless they have their own."""
        if not self.sources:
            return {}
        splits = super().splits(open_entry, predicting and "predict" in self.roles)
        if (train := splits.get("train")) is None:
            return splits
        for source_id, count in self.counts.items():
            views = [v for name, split in splits.items() for v in split.views if name != "minitrain"]
            found = sum(len(view) for view in views if view.selection.source_id == source_id)
            if found < count and self.task.train_size is None:
                rank_zero_warn(
                    f"{self.names[source_id]} has only {found:,} of the {count:,} examples asked of it; taking all."
                )
        name = "predict" if predicting else "validation"
        return ({} if predicting else splits) | {name: splits.get(name) or Split(name, train.views)}

    def mixture(self, train: Split) -> None:
        return None

    def _wanted(self, source_id: int, role: str, predicting: bool, refresh: bool) -> dict[str, str]:
        if self.counts.get(source_id) == 0:
            return {}
        wanted = super()._wanted(source_id, role, predicting, refresh)
        return {"train": wanted.get("train") or next(iter(wanted.values()))} if role == "train" and wanted else wanted

    def _parts_of(self, source_id: int, own_split: str) -> Sequence[Part]:
        task, parts, count = self.task, super()._parts_of(source_id, own_split), self.counts.get(source_id)
        if count is None or (task.pick == "longest" and not is_streamed(parts)):
            return parts
        draw = Draw(
            parts[0].name if len(parts) == 1 else self.sources[source_id].label,
            parts,
            stream_window(count) if task.pick == "longest" else count,
            task.seed if task.pick == "random" else None,
            width=task.window,
            longest=task.length_limit if task.overflow == "drop" else None,
            subset=task.subset,
            max_bad_rows=task.max_bad_rows,
        )
        return [draw]

    def _make_recipe(self, encoder: Encoder, columns: Any, transform: Any, ignored: list[Any]) -> ChunkEncoder:
        return DrawRecipe(encoder, self.task.engine, columns, transform, ignored)

    def _selection(self, store: Store, source_id: int, split: str) -> Selection:
        has_subset = SOURCE_ROW in store.examples.columns or source_id >= len(self.weights)
        return (
            Selection.whole(store, source_id)
            if has_subset and len(store)
            else super()._selection(store, source_id, split)
        )

"""A split as a `datasets.Dataset`, which refuses the steps by which other trainers would lose a part of it."""

from collections.abc import Callable
from typing import Any

import datasets
import pyarrow.compute as pc

from litfeed.errors import DataError

_RECIPES = "See docs/other-trainers.md."


class ExampleDataset(datasets.Dataset):
    """What `DataModule.dataset` returns. To a user's own code it is an ordinary `datasets.Dataset`.

    TRL prepares every dataset with `map`, and by default cuts each example to 1,024 tokens without a word. The
    `transformers` Trainer removes the columns that the model does not name, and so the images.
    """

    def map(self, function: Callable[..., Any] | None = None, *args: Any, **kwargs: Any) -> datasets.Dataset:
        is_trls = str(getattr(function, "__module__", "")).startswith("trl.")
        if not is_trls or "input_ids" not in self.column_names:
            return _guarded(super().map(function, *args, **kwargs))
        try:
            mapped = super().map(function, *args, **kwargs)
        except KeyError as error:
            raise DataError(
                f"This trainer of TRL's tokenizes the column {error} by itself, and litfeed's dataset holds token ids. "
                "Give it the rows as they are in the source, or have DPOTrainer skip that step and use "
                f"data.data_collator(). {_RECIPES}"
            ) from error
        before, after = _count_tokens(self), _count_tokens(mapped)
        if after < before:
            raise DataError(
                f"TRL's max_length would cut {before - after:,} of the dataset's {before:,} tokens. Set "
                "max_length=None in its config, or with packing the longest example's length. To limit the length, "
                "set max_length on the DataModule."
            )
        return _guarded(mapped)

    def select(self, *args: Any, **kwargs: Any) -> datasets.Dataset:
        """`shuffle`, `sort`, `shard` and `train_test_split` go through this too."""
        return _guarded(super().select(*args, **kwargs))

    def remove_columns(self, column_names: str | list[str], *args: Any, **kwargs: Any) -> datasets.Dataset:
        rest = super().remove_columns(column_names, *args, **kwargs)
        inseparable = {"input_ids", "images"}
        holds_images = inseparable <= set(self.column_names) and self.features["images"] == datasets.Value("binary")
        if holds_images and len(inseparable.intersection(rest.column_names)) == 1:
            raise DataError(
                'A model needs both "input_ids" and "images", and one of them is being removed. Give the trainer '
                "remove_unused_columns=False and data_collator=data.data_collator(). To take columns out yourself, "
                "use select_columns."
            )
        return rest


def _guarded(dataset: datasets.Dataset) -> datasets.Dataset:
    """`datasets` makes most of its results as plain Datasets."""
    dataset.__class__ = ExampleDataset
    return dataset


def _count_tokens(dataset: datasets.Dataset) -> int:
    if "input_ids" not in dataset.column_names:
        return 0
    blocks = dataset.select_columns("input_ids").with_format("arrow").iter(batch_size=10_000)
    return sum(pc.sum(pc.list_value_length(block["input_ids"])).as_py() for block in blocks)

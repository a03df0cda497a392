"""The keywords that every DataModule takes."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from litfeed.collators import Collator
from litfeed.errors import DataError, check_choice, check_count, excerpt
from litfeed.preparation import Encoder
from litfeed.samplers import Sampler
from litfeed.sources.source import check_ignored


@dataclass(eq=False, repr=False)
class Options:
    source: Any = None
    """A file, folder, glob, URL or Hub id; a `Source`; a `datasets` object; or a list of them, which is a mixture."""
    tokenizer: Any = None
    """A model name, a folder, or a tokenizer or processor object."""
    _: KW_ONLY
    val_source: Any = None
    """Validation data, given like `source`."""
    test_source: Any = None
    """Test data, given like `source`."""
    predict_source: Any = None
    """What to predict on. By default the test split, or all of `source` if there is none."""
    columns: dict[str, int | str | list[int | str]] | None = None
    """The task's field → the data's column: a name, a dotted path, a position if there is no header, or a list."""
    ignore_columns: list[int | str] | None = None
    """Columns or message keys that are left unread on purpose."""
    transform: str | Callable[..., Any] | None = None
    """Row → row, rows or None, before encoding; a callable or its import path."""
    encoder: Encoder | str | None = None
    """An Encoder of your own, or its import path, to use in place of the task's."""
    max_bad_rows: int = 0
    """How many bad rows of a source are skipped and listed. One more is an error."""

    max_length: int | None = None
    """The most tokens in an example. By default the tokenizer's own limit."""
    overflow: str | None = None
    """What happens to a longer example."""
    val_size: int | float = 0
    """Rows to validate on: a count, or a fraction. It caps a source's own validation split."""
    test_size: int | float = 0
    """Rows to test on: a count, or a fraction. It caps a source's own test split."""
    train_size: int | float | None = None
    """The most rows to train on: a count, or a fraction."""
    minitrain_size: int | None = None
    """Offer this many rows from the head of train as a second validation loader."""
    subset: list[int] | None = None
    """The rows of each source, from 0, to use; they are picked before splitting."""
    split_seed: int = 0
    """Decides the splits, and nothing else."""
    shuffle_split: bool = True
    """If false, validation and test are a source's last rows."""
    mix_by: Literal["tokens", "rows"] = "tokens"
    """What the weights of a mixture are shares of."""
    epoch_tokens: int | None = None
    """The size of a weighted mixture's epoch. By default the sources' total."""

    seed: int = 0
    """Decides order and sampling."""
    max_tokens: int | None = None
    """Padded tokens a batch, per device; short for a TokenBudgetSampler."""
    batch_size: int | None = None
    """Examples a batch, per device; short for a BucketSampler."""
    sampler: Sampler | None = None
    """Forms the batches. By default a TokenBudgetSampler."""
    eval_sampler: Sampler | None = None
    """Forms the batches of validation, test and prediction. By default `sampler`."""
    collator: Collator | Callable[..., Any] | None = None
    """Turns examples into a batch; a plain function gets a list of dicts."""
    row_ids: bool = False
    """Add `row_id` and `source_id` to each batch."""
    num_items_in_batch: bool = True
    """Add `num_items_in_batch` to a causal LM's training batches, so that every token weighs the same."""
    on_data_change: Literal["error", "restart"] = "error"
    """What resuming does when the training data is not the checkpoint's."""

    cache_dir: str | os.PathLike[str] | None = None
    """By default $LITFEED_CACHE, or else the platform's cache folder."""
    rebuild: bool = False
    """Encode the sources again even if they are cached."""
    prepare_workers: int | None = None
    """Processes that encode a large source. By default one a core."""
    ray_address: str | None = None
    """Encode on this Ray cluster; "auto" finds a running one."""
    prepare_data_per_node: bool = True
    """Prepare on each node; set it to false where all nodes share `cache_dir`."""
    num_workers: int = 0
    """Processes that make batches. They persist between epochs."""
    pin_memory: bool | None = None
    """By default, whether the Trainer runs on CUDA."""

    def check_options(self) -> None:
        for name in ("max_length", "minitrain_size", "epoch_tokens", "max_tokens", "batch_size", "prepare_workers"):
            check_count(name, getattr(self, name))
        for name in ("max_bad_rows", "num_workers", "seed", "split_seed"):
            check_count(name, "unset" if getattr(self, name) is None else getattr(self, name), least=0)
        for name in ("val_size", "test_size", "train_size"):
            size = getattr(self, name)
            if (
                size is not None
                and not (type(size) is int and size >= 0)
                and not (type(size) is float and 0 <= size < 1)
            ):
                raise DataError(f"{name} is {excerpt(size)}; expected a count of rows, or a fraction below 1.")
        if self.train_size == 0:
            raise DataError("train_size is 0, which leaves nothing to train on. Leave it unset to use every row.")
        if self.subset is not None:
            rows = np.asarray(self.subset)
            if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0:
                raise DataError(f"subset is {excerpt(self.subset)}; expected a list of row numbers, from 0.")
            self.subset = rows.tolist()
        check_ignored(self.ignore_columns)
        check_choice("mix_by", self.mix_by, "tokens", "rows")
        check_choice("on_data_change", self.on_data_change, "error", "restart")
        given = [name for name in ("max_tokens", "batch_size", "sampler") if getattr(self, name) is not None]
        if len(given) > 1:
            raise DataError(
                f"{' and '.join(given)} each say how batches are formed. Set only one of them, and the other to null."
            )
        for name in ("sampler", "eval_sampler"):
            if not isinstance(getattr(self, name), Sampler | None):
                raise DataError(
                    f"{name} is {excerpt(getattr(self, name))}; expected a litfeed.samplers.Sampler object."
                )

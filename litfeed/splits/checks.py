"""Refusing a split that would train on nothing, or on much less than the user expects."""

from collections.abc import Mapping

import numpy as np
import torch

from litfeed.errors import DataError
from litfeed.kinds import VariableArray
from litfeed.splits.overflow import TOO_LONG
from litfeed.splits.selection import Size
from litfeed.splits.split import Split

_MOST_LOST = 0.05


def refuse_empty(split: Split, length_limit: int | None, sizes: Mapping[str, Size | None]) -> None:
    """Raise a `DataError` that says why the split has no example, if it has none. `sizes` holds the size options."""
    if len(split):
        return
    empty = f"The {split.name} split is empty"
    if any(view.lost_targets for view in split.views):
        raise DataError(
            f"{empty}: every example is longer than max_length={length_limit}. Change max_length.", TOO_LONG
        )
    if events := list(dict.fromkeys(event for view in split.views for event in view.events)):
        causes = "; ".join(dict.fromkeys(event.cause for event in events))
        if any(event.code == TOO_LONG for event in events):
            raise DataError(f"{empty}: {causes}. Change max_length.", TOO_LONG)
        raise DataError(f"{empty}: {causes}. Check the data, or give the split more rows.", "empty_split")
    given = " and ".join(f"{option}={size}" for option, size in sizes.items() if size) or "this subset"
    rows = sum(view.store.row_count for view in split.views)
    remedy = (
        "Lower that, or use more data." if split.name == "train" else "On little data, give a count, not a fraction."
    )
    raise DataError(f"{empty}: with {given}, none of the {rows:,} rows falls to it. {remedy}", "empty_split")


def refuse_large_loss(split: Split, length_limit: int | None) -> None:
    """Raise a `DataError` if a limit that the user did not choose takes away many of the trained tokens."""
    lost = sum(view.lost_targets for view in split.views)
    share = lost / max(lost + int(split.targets.sum()), 1)
    if share <= _MOST_LOST:
        return
    worst = max(split.views, key=lambda view: view.lost_targets)
    first = next((f", first at {worst.store.place(rows[0])}" for rows in worst.events.values()), "")
    raise DataError(
        f"The tokenizer's limit of {length_limit} tokens would lose {share:.0%} of the trained tokens of "
        f"the {split.name} split{first}. Set max_length or overflow to say what you want.",
        TOO_LONG,
    )


def refuse_misaligned_labels(split: Split) -> None:
    """For a causal LM: raise a `DataError` if some example's `labels` are not as long as its `input_ids`."""
    for view in split.views:
        served = view.served
        if not {"input_ids", "labels"} <= served.columns.keys() or not isinstance(served.kind("labels"), VariableArray):
            continue
        labels, tokens = served.ragged("labels").lengths, served.ids.lengths
        for at in np.flatnonzero(labels != tokens)[:1]:
            raise DataError(
                f'{view.store.place(view.store.rows[at])}: the example has {labels[at]} "labels" and {tokens[at]} '
                '"input_ids". A causal LM takes a label a token, unshifted, and -100 where a token is not trained.'
            )


def refuse_unlike_ranks(train: Split) -> None:
    """Nodes with caches of their own can hold different examples, and would then deal different batches."""
    if not torch.distributed.is_initialized():
        return
    contents: list[object] = [None] * torch.distributed.get_world_size()
    own = [(view.store.manifest.content, len(view)) for view in train.views]
    torch.distributed.all_gather_object(contents, own)
    if any(other != own for other in contents):
        raise DataError(
            "The ranks have different training examples. Give all nodes the same files and environment and a "
            "transform that gives the same at each run, and set rebuild=True once; or share one cache_dir."
        )


def refuse_unlike_sources(split: Split) -> None:
    """Raise a `DataError` now, and not in the middle of an epoch, if the sources' examples cannot share a batch."""
    if len(split.views) > 1:
        try:
            split.take(split.bounds[:-1][np.diff(split.bounds) > 0])
        except DataError as error:
            raise DataError(f"The sources of the {split.name} split cannot share a batch: {error}") from None

"""Helpers for distributed loops: fillers, microbatches, gathering all ranks' rows, a rank's slice of a split."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import torch
import torch.distributed as dist

from litfeed.errors import DataError, check_choice, check_count
from litfeed.kinds import IGNORE

Side = Literal["left", "right"]
NestedBatch = Mapping[str, Any] | Sequence[Any]
"""A dict or a tuple of columns, which may hold further dicts and tuples."""


def rank_slice(split: str, num_samples: int, rank: int, world_size: int) -> str:
    """Return a rank's share of a split's first rows, such as `train[128:256]`. Shares differ by at most one row.

    Args:
        split: The name of a split, with no slice.
        num_samples: The number of rows that all ranks share.
        rank: The rank whose share is wanted, from 0.
        world_size: The number of ranks.
    """
    check_count("num_samples", num_samples)
    if "[" in split or "+" in split:
        raise DataError(f'split is "{split}", which is a selection already. Give the name of a split.')
    if not 0 <= rank < world_size:
        raise DataError(f"rank is {rank}; with world_size={world_size} it must be from 0 to {world_size - 1}.")
    return f"{split}[{num_samples * rank // world_size}:{num_samples * (rank + 1) // world_size}]"


def real_rows(batch: Mapping[str, Any] | Sequence[Any]) -> torch.Tensor:
    """Return which rows of a batch are examples, and not fillers; of a packed batch, which segments."""
    if not isinstance(batch, Mapping):  # a pipeline's tuple has no row_id, and its fillers have no labels
        return (batch[-1] != IGNORE).any(dim=1)
    if "row_id" in batch:
        return batch["row_id"] >= 0
    first = next(value for value in batch.values() if torch.is_tensor(value) and value.ndim)
    count = len(batch["cu_seq_lens_q"]) - 1 if "cu_seq_lens_q" in batch else len(first)
    return torch.ones(count, dtype=torch.bool, device=first.device)


def microbatches(batch: NestedBatch, size: int) -> list[Any]:
    """Cut a batch into smaller batches of the same structure.

    Args:
        batch: A padded batch. Its scalars are copied to every microbatch, so with `num_items_in_batch` their losses
            add up to the batch's.
        size: Rows in a microbatch. The last one may have fewer.
    """
    check_count("size", size)
    _refuse_packed(batch, "microbatches")
    row_counts = _row_counts(batch, "batch", in_dict=False)
    if len(set(row_counts.values())) != 1:
        found = ", ".join(f"{name} has {count}" for name, count in row_counts.items()) or "it has no column"
        raise DataError(f"Every column of a batch needs the same number of rows to be cut, but {found}.")
    starts = range(0, max(row_counts.values()), size)
    return [_slice_rows(batch, slice(start, start + size), in_dict=False) for start in starts]


def gather_batch(
    batch: Mapping[str, Any],
    *,
    pad_value: float | Mapping[str, float] | None = None,
    side: Side | Mapping[str, Side] = "left",
    dim: int | Mapping[str, int] = 1,
    group: "dist.ProcessGroup | None" = None,
) -> dict[str, Any]:
    """Return the rows of all ranks, in rank order. Every rank must call it, and no gradient flows through it.

    Ranks may differ in their number of rows, and in their width along `dim`. Tensors and lists are concatenated,
    `num_items_in_batch` is summed, and any other value stays as this rank has it.

    Args:
        batch: This rank's padded batch.
        pad_value: What narrower tensors are padded with. By default -100 for labels, and otherwise 0.
        side: The side on which they are padded.
        dim: The dimension along which they are padded. Like `pad_value` and `side`, it is either one value, or a dict
            of the keys that differ from the default.
        group: The process group. By default all ranks.
    """
    _refuse_packed(batch, "gather_batch")
    for given in side.values() if isinstance(side, Mapping) else [side]:
        check_choice("side", given, "left", "right")
    if not (dist.is_available() and dist.is_initialized()):
        return dict(batch)
    tensors = {key: torch.atleast_1d(value.detach()) for key, value in batch.items() if torch.is_tensor(value)}
    plain = {key: value for key, value in batch.items() if key not in tensors}
    own = _Description(
        plain=plain,
        dtypes=dict.fromkeys(plain) | {key: tensor.dtype for key, tensor in tensors.items()},
        shapes={key: tensor.shape for key, tensor in tensors.items()},
    )
    ranks = [own] * dist.get_world_size(group)
    dist.all_gather_object(ranks, own, group)
    first = ranks[0]
    for other in ranks:
        if other.dtypes != first.dtypes:
            raise DataError(
                f"Every rank's batch needs the same keys and dtypes, but one has {first.dtypes} and one {other.dtypes}."
            )
    gathered = dict(batch)
    for key in first.shapes:  # the first rank's order, since all must gather the keys in the same order
        pieces = _all_gather(tensors[key], [rank.shapes[key] for rank in ranks], group)
        if key == "num_items_in_batch":
            gathered[key] = torch.cat(pieces).sum()
            continue
        usual_pad = IGNORE if key.endswith("labels") else 0
        pad = usual_pad if pad_value is None else _for_key(key, pad_value, usual_pad)
        gathered[key] = _pad_and_concatenate(key, pieces, pad, _for_key(key, side, "left"), _for_key(key, dim, 1))
    for key, value in plain.items():
        if isinstance(value, list | tuple):
            gathered[key] = [item for rank in ranks for item in rank.plain[key]]
        elif key == "num_items_in_batch":
            gathered[key] = sum(rank.plain[key] for rank in ranks)
    return gathered


class _Description(NamedTuple):
    """What a rank tells the others about its batch before the tensors are sent."""

    plain: dict[str, Any]
    """The values that are not tensors."""
    dtypes: dict[str, torch.dtype | None]
    """The dtype of every key, or None for a plain value."""
    shapes: dict[str, torch.Size]


def _refuse_packed(batch: Any, function: str) -> None:
    if isinstance(batch, Mapping) and "cu_seq_lens_q" in batch:
        raise DataError(f"{function} works on rows, and a packed batch has its examples end to end. Use padding.")


def _is_column(value: Any, in_dict: bool) -> bool:
    """A list in a dict has one item per row. Any other list is a tuple of columns that a `DataLoader` converted."""
    return getattr(value, "ndim", 0) > 0 or (in_dict and isinstance(value, list | tuple))


def _row_counts(value: Any, name: str, in_dict: bool) -> dict[str, int]:
    """Return the number of rows in each column, by a path such as `batch['labels']`."""
    if _is_column(value, in_dict):
        return {name: len(value)}
    counts: dict[str, int] = {}
    if isinstance(value, Mapping):
        for key, child in value.items():
            counts |= _row_counts(child, f"{name}[{key!r}]", in_dict=True)
    elif isinstance(value, list | tuple):
        for index, child in enumerate(value):
            counts |= _row_counts(child, f"{name}[{index}]", in_dict=False)
    return counts


def _slice_rows(value: Any, rows: slice, in_dict: bool) -> Any:
    if _is_column(value, in_dict):
        return value[rows]
    if isinstance(value, Mapping):
        return {key: _slice_rows(child, rows, in_dict=True) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return tuple(_slice_rows(child, rows, in_dict=False) for child in value)
    return value


def _for_key(key: str, setting: Any, default: Any) -> Any:
    return setting.get(key, default) if isinstance(setting, Mapping) else setting


def _all_gather(own: torch.Tensor, shapes: Sequence[torch.Size], group: Any) -> list[torch.Tensor]:
    """Return every rank's tensor. They are sent as bytes, since not every backend supports every dtype."""
    sent = own.new_zeros(max(1, *(shape.numel() for shape in shapes)))
    sent[: own.numel()] = own.flatten()
    received = [torch.empty_like(sent) for _ in shapes]
    dist.all_gather([flat.view(torch.uint8) for flat in received], sent.view(torch.uint8), group)
    return [flat[: shape.numel()].view(shape) for flat, shape in zip(received, shapes, strict=True)]


def _pad_and_concatenate(key: str, pieces: list[torch.Tensor], value: float, side: str, dim: int) -> torch.Tensor:
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if dim != 0 and all(piece.ndim > abs(dim) for piece in pieces):
        width = max(piece.shape[dim] for piece in pieces)
        for index, piece in enumerate(pieces):
            shape = list(piece.shape)
            shape[dim] = width - shape[dim]
            padding = piece.new_full(shape, value)
            pieces[index] = torch.cat([padding, piece] if side == "left" else [piece, padding], dim)
    if len({piece.shape[1:] for piece in pieces}) > 1:
        shapes = " and ".join(str(list(piece.shape)) for piece in pieces)
        raise DataError(f'Padded along dimension {dim}, "{key}" has the shapes {shapes}. Set dim={{"{key}": ...}}.')
    return torch.cat(pieces)

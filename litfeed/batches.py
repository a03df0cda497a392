"""Cutting a batch up, joining the batches of all ranks, and naming a rank's part of a split."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
import torch.distributed as dist

from litfeed.errors import DataError, check_choice, check_count

Side = Literal["left", "right"]


def rank_slice(split: str, num_samples: int, rank: int, world_size: int) -> str:
    """A rank's share of a split's first `num_samples` rows, such as `train[128:256]`. Shares differ by at most one."""
    check_count("num_samples", num_samples)
    if "[" in split or "+" in split:
        raise DataError(f'split is "{split}", which is a selection already. Give the name of a split.')
    if not 0 <= rank < world_size:
        raise DataError(f"rank is {rank}; with world_size={world_size} it must be from 0 to {world_size - 1}.")
    return f"{split}[{num_samples * rank // world_size}:{num_samples * (rank + 1) // world_size}]"


def microbatches(batch: Any, size: int) -> list[Any]:
    """The batch in runs of `size` rows, the last perhaps fewer. It may be a dict or a tuple, nested or not.

    A single number goes to each run unchanged, so with `num_items_in_batch` their losses add up to the batch's.
    """
    check_count("size", size)
    _refuse_packed(batch, "microbatches")
    heights = _heights(batch, "batch", in_dict=False)
    if len(set(heights.values())) != 1:
        found = ", ".join(f"{name} has {height}" for name, height in heights.items()) or "it has no column"
        raise DataError(f"Every column of a batch needs the same number of rows to be cut, but {found}.")
    return [_rows(batch, slice(start, start + size), in_dict=False) for start in range(0, max(heights.values()), size)]


def gather_batch(
    batch: Mapping[str, Any],
    *,
    pad_value: float | Mapping[str, float] = 0,
    side: Side | Mapping[str, Side] = "left",
    dim: int | Mapping[str, int] = 1,
    group: Any = None,
) -> dict[str, Any]:
    """The rows of all ranks, in rank order, on every rank. All ranks must call it; no gradient flows through it.

    Ranks may differ in height, and in width along `dim`. `pad_value`, `side` and `dim` are each one value, or one for
    each key that departs from the default: labels want `pad_value={"labels": -100}`. Lists are joined,
    `num_items_in_batch` is summed, and any other plain value stays this rank's own.
    """
    _refuse_packed(batch, "gather_batch")
    for given in side.values() if isinstance(side, Mapping) else [side]:
        check_choice("side", given, "left", "right")
    if not (dist.is_available() and dist.is_initialized()):
        return dict(batch)
    tensors = {key: torch.atleast_1d(value.detach()) for key, value in batch.items() if torch.is_tensor(value)}
    ranks: list[Any] = [None] * dist.get_world_size(group)
    plain = {key: value for key, value in batch.items() if key not in tensors}
    dist.all_gather_object(ranks, (plain, {key: (t.dtype, t.shape) for key, t in tensors.items()}), group)
    kinds = [dict.fromkeys(own) | {key: dtype for key, (dtype, _) in forms.items()} for own, forms in ranks]
    if (other := next((kind for kind in kinds if kind != kinds[0]), None)) is not None:
        raise DataError(f"Every rank's batch needs the same keys and dtypes, but one has {kinds[0]} and one {other}.")
    gathered = dict(batch)
    for key in ranks[0][1]:  # in one order everywhere
        pieces = _all_gather(tensors[key], [forms[key][1] for _, forms in ranks], group)
        gathered[key] = _stack(key, pieces, _for(key, pad_value, 0), _for(key, side, "left"), _for(key, dim, 1))
    for key, value in plain.items():
        if isinstance(value, list | tuple):
            gathered[key] = [item for own, _ in ranks for item in own[key]]
        elif key == "num_items_in_batch":
            gathered[key] = sum(own[key] for own, _ in ranks)
    return gathered


def _refuse_packed(batch: Any, function: str) -> None:
    if isinstance(batch, Mapping) and "cu_seq_lens_q" in batch:
        raise DataError(f"{function} works on rows, and a packed batch has its examples end to end. Use padding.")


def _is_column(value: Any, in_dict: bool) -> bool:
    """Under a key, a list holds one item a row. Elsewhere it is a tuple of columns that a `DataLoader` has changed."""
    return getattr(value, "ndim", 0) > 0 or (in_dict and isinstance(value, list | tuple))


def _heights(value: Any, name: str, in_dict: bool) -> dict[str, int]:
    if _is_column(value, in_dict):
        return {name: len(value)}
    heights: dict[str, int] = {}
    if isinstance(value, Mapping | list | tuple):
        for key, child in value.items() if isinstance(value, Mapping) else enumerate(value):
            heights |= _heights(child, f"{name}[{key!r}]", isinstance(value, Mapping))
    return heights


def _rows(value: Any, rows: slice, in_dict: bool) -> Any:
    if _is_column(value, in_dict):
        return value[rows]
    if isinstance(value, Mapping):
        return {key: _rows(child, rows, in_dict=True) for key, child in value.items()}
    return tuple(_rows(child, rows, in_dict=False) for child in value) if isinstance(value, list | tuple) else value


def _for(key: str, setting: Any, default: Any) -> Any:
    return setting.get(key, default) if isinstance(setting, Mapping) else setting


def _all_gather(own: torch.Tensor, shapes: Sequence[torch.Size], group: Any) -> list[torch.Tensor]:
    """Sent as bytes, since not every backend carries every dtype."""
    sent = own.new_zeros(max(1, *(shape.numel() for shape in shapes)))
    sent[: own.numel()] = own.flatten()
    received = [torch.empty_like(sent) for _ in shapes]
    dist.all_gather([flat.view(torch.uint8) for flat in received], sent.view(torch.uint8), group)
    return [flat[: shape.numel()].view(shape) for flat, shape in zip(received, shapes, strict=True)]


def _stack(key: str, pieces: list[torch.Tensor], value: float, side: str, dim: int) -> torch.Tensor:
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if all(piece.ndim > max(dim, -dim) for piece in pieces) and dim:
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

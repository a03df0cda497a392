"""Giving each split its size: capping a source's own split, or holding rows out from train."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from litfeed.examples import CONTINUES
from litfeed.ragged import Array
from litfeed.splits.selection import Selection, Size, Splitter
from litfeed.splits.view import View

Selections = dict[str, list[Selection]]
"""The rows of each split, by source."""

# With fewer whole documents than this in a split, its size would be left to chance.
_FEWEST_DOCUMENTS = 5


def rows_to_choose_from(selections: Selections, split: str, *, hold_out: bool) -> list[Selection]:
    """Return a split's own rows and then, if `hold_out`, the training rows of the sources that give it none."""
    own = selections.get(split, [])
    if not hold_out:
        return own
    supplied = {selection.source_id for selection in own}
    return own + [selection for selection in selections.get("train", []) if selection.source_id not in supplied]


def resize_split(
    selections: Selections, split: str, pool: list[Selection], size: Size, splitter: Splitter, usable: Sequence[Array]
) -> Selections:
    """Return the selections with `size` rows of the pool in `split`. Training rows that it takes leave train.

    Args:
        selections: The rows of every split so far.
        split: The split to fill.
        pool: What `rows_to_choose_from` returned.
        size: A count or a fraction.
        splitter: Chooses the rows.
        usable: See `Splitter.choose`.
    """
    own_count = len(selections.get(split, []))
    window = splitter.window or 0
    by_tokens = _needs_split_by_tokens(pool, size, window, holds_out=len(pool) > own_count)
    by_rows = [selection for selection, is_cut in zip(pool, by_tokens, strict=True) if not is_cut]
    masks = iter(splitter.choose(by_rows, size, split, usable))
    chosen, left = [], []
    for selection, is_cut in zip(pool, by_tokens, strict=True):
        if is_cut:
            taken, rest = _split_by_tokens(selection, size, split, window)
        else:
            mask = next(masks)
            taken, rest = selection.where(mask), selection.where(~mask)
        chosen.append(taken)
        left.append(rest)
    remaining = {selection.source_id: selection for selection in left[own_count:]}
    train = [remaining.get(selection.source_id, selection) for selection in selections.get("train", [])]
    return selections | {"train": train} | {split: sorted(chosen, key=lambda selection: selection.source_id)}


def head_of_train(views: Sequence[View], size: int, window: int | None) -> list[Selection]:
    """Return the first rows of train that are not dropped, for `minitrain_size`."""
    pool = [view.selection.where(~np.isin(view.selection.rows, view.dropped_rows())) for view in views]
    return resize_split({"train": pool}, "train", pool, size, Splitter(0, shuffle=False, window=window), ())["train"]


def same_rows(selections: Sequence[Selection], model: Sequence[Selection]) -> list[Selection]:
    """Return the rows that `model` selects, from other entries of the same sources. A later one of a source wins."""
    by_source = {selection.source_id: selection for selection in selections}
    found = []
    for wanted in model:
        own = by_source[wanted.source_id]
        found.append(replace(own.where(np.isin(own.rows, wanted.rows)), share=wanted.share))
    return found


def _split_by_tokens(selection: Selection, size: Size, split: str, window: int) -> tuple[Selection, Selection]:
    """Return the stretch of tokens that the split gets, and the rest. A count is one of windows."""
    start, stop = selection.share
    share = min(size * window / _count_tokens(selection) if size >= 1 else size, stop - start)
    cut = start + share if split == "train" else stop - share
    head, tail = replace(selection, share=(start, cut)), replace(selection, share=(cut, stop))
    return (head, tail) if split == "train" else (tail, head)


def _needs_split_by_tokens(pool: list[Selection], size: Size, window: int, holds_out: bool) -> list[bool]:
    """Return, for each selection, whether it has too few documents for whole ones to make up the size."""
    if not window:
        return [False] * len(pool)
    counts = list(map(_count_documents, pool))
    needs = []
    for selection, count in zip(pool, counts, strict=True):
        too_few = size * count < _FEWEST_DOCUMENTS if size < 1 else holds_out and size >= sum(counts)
        are_long = too_few and _count_tokens(selection) > count * window
        needs.append(count == 1 or are_long or selection.share != (0, 1))
    return needs


def _count_tokens(selection: Selection) -> int:
    return int(selection.store.examples.ids.lengths[selection.examples].sum())


def _count_documents(selection: Selection) -> int:
    """A row is a document, unless it is a fragment that carries on from the one before."""
    if len(selection.rows) < 2 or CONTINUES not in selection.store.examples.columns:
        return len(selection.rows)
    return len(selection.rows) - int(selection.store.examples.numbers(CONTINUES)[selection.examples[1:]].sum())

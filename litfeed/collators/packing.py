"""Examples end to end, kept apart by the keys that `transformers` models read."""

from typing import Any, Self

import numpy as np
import torch

from litfeed.collators.base import Collator, CollatorContext, spread, tensor
from litfeed.collators.padding import PaddingCollator
from litfeed.errors import DataError, check_count
from litfeed.examples import IGNORE, Examples
from litfeed.ragged import Array, Ragged, offsets_of

STAYS_WITH_NEXT = "_stays_with_next"
"""Whether an example must lie in the same row as the one after it."""

_IDS_OF_EXAMPLES = ("row_id", "source_id")


class PackingCollator(Collator):
    """One flat row, or rows of a fixed shape. Each example, and each row's padding, is a segment of its own.

    The batch has no `attention_mask` and says `use_cache=False`: with either one otherwise, the segments see each
    other. Per-example columns get one entry a segment, and `seq_idx` says which segment a token is in.

    Args:
        row_length: The fixed width. By default the sampler's.
        rows: The fixed height. By default the sampler's.
    """

    packs = True
    keeps_labels = True

    def __init__(self, *, row_length: int | None = None, rows: int | None = None, pad_token_id: int | None = None):
        check_count("row_length", row_length)
        check_count("rows", rows)
        self.row_length, self.rows, self.pad_token_id = row_length, rows, pad_token_id

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        if row_length := getattr(context.sampler, "row_length", None):
            collator.row_length, collator.rows = self.row_length or row_length, self.rows or context.sampler.rows
        return collator

    def collate(self, examples: Examples) -> dict[str, Any]:
        lengths = needs = examples.ids.lengths
        if STAYS_WITH_NEXT in examples.columns:
            needs = lengths + np.roll(lengths, -1) * examples.numbers(STAYS_WITH_NEXT)
            examples = Examples({name: c for name, c in examples.columns.items() if name != STAYS_WITH_NEXT})
        segments, is_example, height = self._segments(lengths, needs)
        slots = is_example.repeat(segments).reshape(height, -1)
        ends = Ragged(slots.ravel(), offsets_of(segments))
        per_token = examples.per_token()
        batch: dict[str, Any] = {}
        for name, column in examples.columns.items():
            if name in per_token and name != "attention_mask":
                batch[name] = spread(examples.ragged(name), slots, self.fill_value(name))
            elif not isinstance(column, Ragged):
                batch[name] = spread(Ragged(column, ends.offsets), is_example, -(name in _IDS_OF_EXAMPLES))
            elif name not in per_token:
                batch |= PaddingCollator(pad_token_id=self.pad_token_id).collate(Examples({name: column}))
        if "labels" in per_token:
            batch["labels"].view(-1)[ends.offsets[:-1]] = IGNORE  # else it is predicted from the segment before
        bounds, longest = torch.from_numpy(ends.offsets.astype(np.int32)), int(segments.max())
        return batch | {
            "position_ids": tensor(ends.positions().reshape(slots.shape)),
            "seq_idx": torch.from_numpy(np.arange(len(segments), dtype=np.int32).repeat(segments).reshape(slots.shape)),
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
            "use_cache": False,
        }

    def _segments(self, lengths: Array, needs: Array) -> tuple[Array, Array, int]:
        """The segments' lengths, which of them are examples, and the number of rows. `needs` is the room each asks."""
        if self.row_length is None:
            return lengths, np.ones(len(lengths), bool), 1
        # Filling rows in order never takes more of them than the sampler's packs did.
        segments: list[tuple[int, bool]] = []
        height, room = 1, self.row_length
        for length, need in zip(lengths.tolist(), needs.tolist(), strict=True):
            if need > room:
                segments.append((room, False))
                height, room = height + 1, self.row_length
            segments.append((length, True))
            room -= length
        if needs.max() > self.row_length or height > (self.rows or height):
            raise DataError(
                f"A batch of {lengths.sum()} tokens does not fit rows of {self.row_length}. "
                "Set row_length on PackingSampler; the collator then follows it."
            )
        spare = (self.rows or height) - height
        segments += [(room, False), *[(self.row_length, False)] * spare]
        sizes, is_example = zip(*(segment for segment in segments if segment[0]), strict=True)
        return np.array(sizes), np.array(is_example), height + spare

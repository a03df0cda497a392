"""Examples end to end, kept apart by the keys that `transformers` models read."""

from typing import Any, Self

import numpy as np
import torch

from litfeed.collators.base import Collator, CollatorContext, padded, tensor
from litfeed.collators.padding import collate_per_example
from litfeed.errors import DataError, check_count
from litfeed.examples import Examples
from litfeed.kinds import IGNORE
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
        pad_token_id: By default the tokenizer's pad token, or else its EOS.
    """

    packs = True
    keeps_labels = True

    def __init__(
        self, *, row_length: int | None = None, rows: int | None = None, pad_token_id: int | None = None
    ) -> None:
        check_count("row_length", row_length)
        check_count("rows", rows)
        self.row_length, self.rows, self.pad_token_id = row_length, rows, pad_token_id

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        if row_length := getattr(context.sampler, "row_length", None):
            collator.row_length, collator.rows = (
                self.row_length or row_length,
                self.rows or getattr(context.sampler, "rows", 1),
            )
        return collator

    def collate(self, examples: Examples) -> dict[str, Any]:
        if "input_ids" not in examples.columns or len(examples.streams()) > 1:
            raise DataError(
                f"PackingCollator packs input_ids alone, but the streams are {', '.join(examples.streams())}. "
                "Use TokenBudgetSampler or BucketSampler."
            )
        lengths = room_needed = examples.ids.lengths
        if STAYS_WITH_NEXT in examples.columns:
            room_needed = lengths + np.where(examples.numbers(STAYS_WITH_NEXT), np.roll(lengths, -1), 0)
        segments, is_example, height = self._segments(lengths, room_needed)
        slots = is_example.repeat(segments).reshape(height, -1)
        layout = Ragged(slots.ravel(), offsets_of(segments))
        batch: dict[str, Any] = {}
        for name in examples.columns:
            if name in (STAYS_WITH_NEXT, "attention_mask"):
                continue
            if examples.stream_of(name):
                batch[name] = padded(examples.ragged(name).values, slots, self.pad_value(examples.kind(name)))
            else:
                batch[name] = _per_segment(examples, name, is_example)
        if examples.has_token_labels():  # a segment's first token would be predicted from the segment before
            batch["labels"].flatten(0, 1)[layout.offsets[:-1]] = IGNORE
        bounds, longest = torch.from_numpy(layout.offsets.astype(np.int32)), int(segments.max())
        return batch | {
            "position_ids": tensor(layout.positions().reshape(slots.shape)),
            "seq_idx": torch.from_numpy(np.arange(len(segments), dtype=np.int32).repeat(segments).reshape(slots.shape)),
            "cu_seq_lens_q": bounds,
            "cu_seq_lens_k": bounds,
            "max_length_q": longest,
            "max_length_k": longest,
            "use_cache": False,
        }

    def _segments(self, lengths: Array, room_needed: Array) -> tuple[Array, Array, int]:
        """Return the segments' lengths, which of them are examples and not padding, and the number of rows."""
        if self.row_length is None:
            return lengths, np.ones(len(lengths), bool), 1
        # Filling rows in order never takes more of them than the sampler's packs did.
        segments: list[tuple[int, bool]] = []
        height, room = 1, self.row_length
        for length, need in zip(lengths.tolist(), room_needed.tolist(), strict=True):
            if need > room:
                segments.append((room, False))
                height, room = height + 1, self.row_length
            segments.append((length, True))
            room -= length
        if room_needed.max() > self.row_length or height > (self.rows or height):
            raise DataError(
                f"A batch of {lengths.sum()} tokens does not fit rows of {self.row_length}. "
                "Set row_length on PackingSampler; the collator then follows it."
            )
        spare = (self.rows or height) - height
        segments += [(room, False), *[(self.row_length, False)] * spare]
        sizes, is_example = zip(*(segment for segment in segments if segment[0]), strict=True)
        return np.array(sizes), np.array(is_example), height + spare


def _per_segment(examples: Examples, name: str, is_example: Array) -> torch.Tensor | list[Any]:
    """Return a column with an entry for each segment. Padding gets None in a list, -1 as an id, and otherwise 0."""
    values = collate_per_example(examples, name)
    if isinstance(values, list):
        remaining = iter(values)
        return [next(remaining) if real else None for real in is_example.tolist()]
    return padded(values.numpy(), is_example, -1 if name in _IDS_OF_EXAMPLES else 0)

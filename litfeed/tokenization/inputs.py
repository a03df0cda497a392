"""What a call to the tokenizer gives for a text or a pair: special tokens, token types and truncation."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.errors import DataError
from litfeed.examples import Column, Examples
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization.answers import trimmed
from litfeed.tokenization.engine import Engine
from litfeed.tokenization.literals import CUT, ControlTokens, TextKind

TYPES = "token_type_ids"

_SAMPLE_CHARACTERS = 4000
# To cut a pair, a tokenizer makes every combination of what overflows on the two sides. So it is never given a text of
# more characters than this many times the limit.
_MOST_LIMITS = 16


class Inputs:
    """Texts go through the engine and are framed here. Where a sample shows that to differ, the tokenizer does it all.

    Args:
        parts: 1 for single texts, 2 for pairs.
        target: Whether the texts are a decoder's, which some tokenizers frame in another way.
    """

    def __init__(self, engine: Engine, limit: int | None, parts: int = 1, target: bool = False) -> None:
        self.engine, self.limit, self.target = engine, limit, target
        self.control_tokens = ControlTokens(engine)
        self.has_types = TYPES in engine.tokenizer.model_input_names and not target
        probe = self._call([["a"]] * parts, return_special_tokens_mask=True)
        is_text = np.array(probe["special_tokens_mask"][0]) == 0
        self._text_slots = np.flatnonzero(is_text)[:: max(is_text.sum() // parts, 1)]
        self._is_special = ~is_text
        self._ids = np.array(probe["input_ids"][0], engine.dtype)
        self._types = np.array(probe[TYPES][0] if self.has_types else (), np.uint8)
        self.room = None if limit is None else limit - int(self._is_special.sum())
        """How many tokens of text fit."""
        if self.room is not None and self.room < parts:
            raise DataError(f"A limit of {limit} tokens leaves no room beside the special tokens. Raise it.")

    def mark_typed(self, texts: list[str], kind: TextKind) -> tuple[list[str], list[int]]:
        """Like `ControlTokens.mark_all`. A token that the frame adds anyway is taken off, so as not to be doubled."""
        marked, changed = self.control_tokens.mark_all(texts, kind)
        ends = self.engine.tokenizer.convert_ids_to_tokens(self._ids[[0, -1]].tolist())
        opener, closer = ends[0] if self._is_special[0] else None, ends[1] if self._is_special[-1] else None
        for index in self.control_tokens.holders(marked):
            marked[index] = trimmed(marked[index], opener, closer)
        return marked, changed

    def encode(self, *texts: list[str]) -> tuple[Examples, Array]:
        """The examples, and how many tokens each lost to the limit."""
        if self.engine.trusts_quick:
            examples, lost = self._framed(texts)
            cheapest_cut = np.where(lost, lost, lost.max() + 1).argmin()
            size = _SAMPLE_CHARACTERS if self.limit is None else _MOST_LIMITS * self.limit // 2
            sample = tuple([part[cheapest_cut][:size].replace(CUT, " ")] for part in texts)
            if list(self._framed(sample)[0]) == list(self._reference(sample)[0]):
                return examples, lost
        examples, lost = self._reference(texts)
        # The tokenizer cannot be told to take one token as text.
        marked = np.unique([index for part in texts for index, text in enumerate(part) if CUT in text])
        if not len(marked):
            return examples, lost
        again, lost[marked] = self._framed(tuple([part[index] for index in marked] for part in texts))
        columns = {name: examples.ragged(name).replace(marked, again.ragged(name)) for name in examples.columns}
        return Examples(dict(columns)).aligned(), lost

    def _framed(self, texts: tuple[list[str], ...]) -> tuple[Examples, Array]:
        whole = [self.control_tokens.encode(part) for part in texts]
        kept = self._truncated(whole)
        lost = np.sum([before.lengths - after.lengths for before, after in zip(whole, kept, strict=True)], axis=0)
        return self.frame(*kept), lost

    def frame(self, *parts: Ragged) -> Examples:
        """The parts among their special tokens."""
        counts = np.tile(self._is_special.astype(np.int64), (len(parts[0]), 1))
        counts[:, self._text_slots] = np.stack([part.lengths for part in parts], axis=1)
        slots = np.tile(np.arange(len(self._ids), dtype=np.uint8), len(counts)).repeat(counts.ravel())
        ids = Ragged(self._ids[slots], offsets_of(counts.sum(axis=1)))
        for slot, part in zip(self._text_slots, parts, strict=True):
            ids.values[slots == slot] = part.values
        types: dict[str, Column] = {TYPES: ids.with_values(self._types[slots])} if self.has_types else {}
        return Examples({"input_ids": ids, **types})

    @property
    def lead(self) -> int:
        """How many special tokens come before the text."""
        return int(self._text_slots[0])

    def _truncated(self, parts: list[Ragged]) -> list[Ragged]:
        """The longer part gives way first, and keeps the odd token; of equal parts the second does."""
        lengths = [part.lengths for part in parts]
        if self.room is None or np.sum(lengths, axis=0).max() <= self.room:
            return parts
        kept = [np.minimum(lengths[0], self.room)]
        if len(parts) == 2:
            share = (self.room + (lengths[0] > lengths[1])) // 2
            first = np.minimum(lengths[0], np.maximum(share, self.room - lengths[1]))
            kept = [first, np.minimum(lengths[1], self.room - first)]
        if self.engine.tokenizer.truncation_side == "left":
            return [part.cut(part.lengths - count) for part, count in zip(parts, kept, strict=True)]
        return [part.cut(stop=count) for part, count in zip(parts, kept, strict=True)]

    def _reference(self, texts: tuple[list[str], ...]) -> tuple[Examples, Array]:
        clipped = [[self._clipped(text) for text in part] for part in texts]
        texts = tuple([text for text, _ in part] for part in clipped)
        encoded = self._call(texts)
        lengths = np.array(list(map(len, encoded["input_ids"])))
        if self.limit is not None and lengths.max() > self.limit:
            encoded = self._call(texts, truncation=True, max_length=self.limit)
        ids = Ragged.from_lists(encoded["input_ids"], self.engine.dtype)
        types = {TYPES: Ragged.from_lists(encoded[TYPES], np.uint8)} if self.has_types else {}
        taken_off = np.sum([[count for _, count in part] for part in clipped], axis=0)
        return Examples({"input_ids": ids, **types}).aligned(), lengths - ids.lengths + taken_off

    def _clipped(self, text: str) -> tuple[str, int]:
        """Of a very long text, the end that is kept, still well over the limit; and how many tokens that takes off."""
        if self.limit is None or len(text) <= (size := _MOST_LIMITS * self.limit):
            return text, 0
        while True:
            kept = text[-size:] if self.engine.tokenizer.truncation_side == "left" else text[:size]
            if (count := len(self.engine.encode([kept]).values)) > 2 * self.limit or size >= len(text):
                return kept, len(self.engine.encode([text]).values) - count
            size *= 2

    def _call(self, texts: Any, **options: Any) -> Any:
        tokenizer = self.engine.tokenizer
        if "truncation" in options or (self.target and hasattr(tokenizer, "_switch_to_target_mode")):
            tokenizer = self._copy  # such a call changes the tokenizer's state
        options["verbose"] = False
        return tokenizer(text_target=texts[0], **options) if self.target else tokenizer(*texts, **options)

    @cached_property
    def _copy(self) -> Any:
        return copy.deepcopy(self.engine.tokenizer)


def call_settings(engine: Engine) -> tuple[Any, ...]:
    """What decides the result of such a call and is not in the engine's identity, for a cache key."""
    tokenizer = engine.tokenizer
    return tokenizer.truncation_side, TYPES in tokenizer.model_input_names, getattr(tokenizer, "tgt_lang", None)

"""Encodes a text or a pair as a call to the tokenizer does: with special tokens, token types and truncation."""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.columns import Column
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization.answers import strip_bos_eos
from litfeed.tokenization.control_tokens import CUT, ControlTokens, TextKind
from litfeed.tokenization.engine import Engine

TYPES = "token_type_ids"

_SAMPLE_CHARACTERS = 4000
# To truncate a pair, a tokenizer builds every combination of what overflows on the two sides, which can take gigabytes.
# So it is given at most this many characters for each token of the limit.
_MAX_CHARACTERS_PER_TOKEN = 16


class InputEncoder:
    """Gives the same ids as `tokenizer(texts, truncation=True, max_length=limit)`, faster.

    The engine encodes the texts, and this class truncates them and adds the special tokens. One sample of each batch is
    compared with a call to the tokenizer. If they differ, the tokenizer encodes that batch.

    Args:
        engine: The tokenizer.
        limit: The most tokens in an example, special ones included, or None for no limit.
        parts: 1 for single texts, 2 for pairs.
        target: Whether the texts are a decoder's, to which some tokenizers add other special tokens.

    Attributes:
        max_text_tokens: How many tokens of text fit beside the special tokens, or None if there is no limit.
    """

    def __init__(self, engine: Engine, limit: int | None, parts: int = 1, target: bool = False) -> None:
        self.engine = engine
        self.limit = limit
        self.target = target
        self.control_tokens = ControlTokens(engine)
        self.has_types = TYPES in engine.tokenizer.model_input_names and not target
        # The encoding of "a" shows the layout, such as [CLS] a [SEP] a [SEP]. Each of its positions is a *slot*.
        probe = self._call_tokenizer([["a"]] * parts, return_special_tokens_mask=True)
        is_text = np.array(probe["special_tokens_mask"][0]) == 0
        self._text_slots = np.flatnonzero(is_text)[:: max(is_text.sum() // parts, 1)]
        self._is_special = ~is_text
        self._slot_ids = np.array(probe["input_ids"][0], engine.dtype)
        self._slot_types = np.array(probe[TYPES][0] if self.has_types else (), np.uint8)
        self.max_text_tokens = None if limit is None else limit - int(self._is_special.sum())
        if self.max_text_tokens is not None and self.max_text_tokens < parts:
            raise DataError(f"A limit of {limit} tokens leaves no room beside the special tokens. Raise it.")

    def mark_typed(self, texts: list[str], kind: TextKind) -> tuple[list[str], list[int]]:
        """Like `ControlTokens.mark_all`. A first or last token that `frame` adds anyway is removed."""
        marked, changed = self.control_tokens.mark_all(texts, kind)
        first, last = self.engine.tokenizer.convert_ids_to_tokens(self._slot_ids[[0, -1]].tolist())
        opener = first if self._is_special[0] else None
        closer = last if self._is_special[-1] else None
        for index in self.control_tokens.indices_with_tokens(marked):
            marked[index] = strip_bos_eos(marked[index], opener, closer)
        return marked, changed

    def encode(self, *texts: list[str]) -> tuple[Examples, Array]:
        """Return the examples, and how many tokens each lost to the limit. For pairs, pass two lists."""
        if self.engine.use_fast_backend:
            examples, lost = self._encode_with_engine(texts)
            if self._agrees_with_tokenizer(texts, lost):
                return examples, lost
        examples, lost = self._encode_with_tokenizer(texts)
        # The tokenizer cannot be told to take one token as text, so the engine encodes the marked texts after all.
        marked = np.unique([index for part in texts for index, text in enumerate(part) if CUT in text])
        if not len(marked):
            return examples, lost
        again, lost[marked] = self._encode_with_engine(tuple([part[index] for index in marked] for part in texts))
        columns = {name: examples.ragged(name).replace(marked, again.ragged(name)) for name in examples.columns}
        return Examples(dict(columns)), lost

    def _agrees_with_tokenizer(self, texts: tuple[list[str], ...], lost: Array) -> bool:
        """Compare one example: the least truncated, which tests truncation cheaply, or else the first."""
        index = np.where(lost > 0, lost, lost.max() + 1).argmin()
        size = _SAMPLE_CHARACTERS if self.limit is None else _MAX_CHARACTERS_PER_TOKEN * self.limit // 2
        sample = tuple([part[index][:size].replace(CUT, " ")] for part in texts)
        return list(self._encode_with_engine(sample)[0]) == list(self._encode_with_tokenizer(sample)[0])

    def _encode_with_engine(self, texts: tuple[list[str], ...]) -> tuple[Examples, Array]:
        whole = [self.control_tokens.encode(part) for part in texts]
        kept = self._truncate(whole)
        lost = np.sum([before.lengths - after.lengths for before, after in zip(whole, kept, strict=True)], axis=0)
        return self.frame(*kept), lost

    def frame(self, *parts: Ragged) -> Examples:
        """Return examples made of these ids, one `Ragged` for each part, with the special tokens added."""
        # For each example and slot, how many tokens the slot stands for; then for each token, its slot.
        counts = np.tile(self._is_special.astype(np.int64), (len(parts[0]), 1))
        counts[:, self._text_slots] = np.stack([part.lengths for part in parts], axis=1)
        slots = np.tile(np.arange(len(self._slot_ids), dtype=np.uint8), len(counts)).repeat(counts.ravel())
        ids = Ragged(self._slot_ids[slots], offsets_of(counts.sum(axis=1)))
        for slot, part in zip(self._text_slots, parts, strict=True):
            ids.values[slots == slot] = part.values
        types: dict[str, Column] = {TYPES: ids.with_values(self._slot_types[slots])} if self.has_types else {}
        return Examples({"input_ids": ids, **types})

    @property
    def num_leading_special(self) -> int:
        """How many special tokens come before the text."""
        return int(self._text_slots[0])

    def _truncate(self, parts: list[Ragged]) -> list[Ragged]:
        """Truncate as `longest_first` does. An odd token goes to the longer part, or of equal parts to the second."""
        lengths = [part.lengths for part in parts]
        if self.max_text_tokens is None or np.sum(lengths, axis=0).max() <= self.max_text_tokens:
            return parts
        kept = [np.minimum(lengths[0], self.max_text_tokens)]
        if len(parts) == 2:
            share = (self.max_text_tokens + (lengths[0] > lengths[1])) // 2
            first = np.minimum(lengths[0], np.maximum(share, self.max_text_tokens - lengths[1]))
            kept = [first, np.minimum(lengths[1], self.max_text_tokens - first)]
        if self.engine.tokenizer.truncation_side == "left":
            return [part.cut(part.lengths - count) for part, count in zip(parts, kept, strict=True)]
        return [part.cut(stop=count) for part, count in zip(parts, kept, strict=True)]

    def _encode_with_tokenizer(self, texts: tuple[list[str], ...]) -> tuple[Examples, Array]:
        clipped = [[self._clip(text) for text in part] for part in texts]
        texts = tuple([text for text, _ in part] for part in clipped)
        encoded = self._call_tokenizer(texts)
        lengths = np.array(list(map(len, encoded["input_ids"])))
        if self.limit is not None and lengths.max() > self.limit:
            encoded = self._call_tokenizer(texts, truncation=True, max_length=self.limit)
        ids = Ragged.from_lists(encoded["input_ids"], self.engine.dtype)
        types = {TYPES: Ragged.from_lists(encoded[TYPES], np.uint8)} if self.has_types else {}
        taken_off = np.sum([[count for _, count in part] for part in clipped], axis=0)
        return Examples({"input_ids": ids, **types}), lengths - ids.lengths + taken_off

    def _clip(self, text: str) -> tuple[str, int]:
        """Shorten a very long text, leaving it well over the limit. Return it, and how many tokens were removed."""
        if self.limit is None or len(text) <= _MAX_CHARACTERS_PER_TOKEN * self.limit:
            return text, 0
        size = _MAX_CHARACTERS_PER_TOKEN * self.limit
        while True:
            kept = text[-size:] if self.engine.tokenizer.truncation_side == "left" else text[:size]
            tokens_kept = len(self.engine.encode([kept]).values)
            if tokens_kept > 2 * self.limit or size >= len(text):
                return kept, len(self.engine.encode([text]).values) - tokens_kept
            size *= 2

    def _call_tokenizer(self, texts: Any, **options: Any) -> Any:
        tokenizer = self.engine.tokenizer
        if "truncation" in options or (self.target and hasattr(tokenizer, "_switch_to_target_mode")):
            tokenizer = self._tokenizer_copy  # such a call changes the tokenizer's state
        options["verbose"] = False
        return tokenizer(text_target=texts[0], **options) if self.target else tokenizer(*texts, **options)

    @cached_property
    def _tokenizer_copy(self) -> Any:
        return copy.deepcopy(self.engine.tokenizer)


def call_settings(engine: Engine) -> tuple[Any, ...]:
    """Return the tokenizer's settings that affect `InputEncoder` but are not in `Engine.identity`, for a cache key."""
    tokenizer = engine.tokenizer
    return tokenizer.truncation_side, TYPES in tokenizer.model_input_names, getattr(tokenizer, "tgt_lang", None)

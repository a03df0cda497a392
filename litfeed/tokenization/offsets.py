"""Finds the characters that each token stands for. The fast backend gives no offsets, so they come from the ids."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization.engine import Engine

# What a decoder writes for a token that holds only some of a character's bytes.
_REPLACEMENT_CHARACTER = "\ufffd"


class TokenOffsets(NamedTuple):
    """Decoded texts, and each token's range of characters, counted through all the texts end to end.

    Tokens that share a character all cover it.
    """

    texts: list[str]
    starts: Array
    ends: Array


class OffsetMapper:
    """Maps token ids to character offsets. Each id is decoded once, when it is first seen."""

    def __init__(self, engine: Engine) -> None:
        self.tokenizer = engine.tokenizer
        # A decoder strips the space that starts a text, so each token is decoded after an anchor token.
        self._anchor_ids = engine.encode(["a"])[0].tolist()
        self._anchor_width = len(self.decode([self._anchor_ids])[0])
        # By id. A width is a number of characters, or -1 for an id that has not been seen.
        self._texts = np.full(engine.size, "", object)
        self._widths = np.full(engine.size, -1, np.int32)
        self._is_partial = np.zeros(engine.size, bool)

    def decode(self, sequences: list[list[int]]) -> list[str]:
        """Decode ids with their special tokens, and with no clean-up of spaces."""
        if (backend := getattr(self.tokenizer, "backend_tokenizer", None)) is not None:
            return backend.decode_batch(sequences, skip_special_tokens=False)
        return [self.tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in sequences]

    def offsets(self, ids: Ragged) -> TokenOffsets:
        values = ids.values.astype(np.intp)
        self._learn(np.unique(values[self._widths[values] < 0]))
        token_texts, widths = self._texts[values], self._widths[values]
        self._join_partial_characters(values, token_texts, widths)
        pieces = token_texts.tolist()
        texts = ["".join(pieces[start:stop]) for start, stop in pairwise(ids.offsets.tolist())]
        ends = offsets_of(widths)[1:]
        # A token without text of its own starts where the token before it does.
        starts = np.maximum.accumulate(np.where(widths > 0, ends - widths, 0))
        return TokenOffsets(texts, starts, ends)

    def _decode_after_anchor(self, sequences: list[list[int]]) -> list[str]:
        return [text[self._anchor_width :] for text in self.decode([[*self._anchor_ids, *ids] for ids in sequences])]

    def _learn(self, new_ids: Array) -> None:
        texts = self._decode_after_anchor(new_ids[:, None].tolist())
        self._texts[new_ids] = texts
        self._widths[new_ids] = list(map(len, texts))
        self._is_partial[new_ids] = [_REPLACEMENT_CHARACTER in text for text in texts]

    def _join_partial_characters(self, values: Array, token_texts: Array, widths: Array) -> None:
        """Where tokens make whole characters only together, give the first of them the text and the others none."""
        decode_group = cache(lambda group: self._decode_after_anchor([list(group)])[0])
        positions = np.flatnonzero(self._is_partial[values])
        token_texts[positions] = ""
        widths[positions] = 0
        ends_run = (np.diff(positions, append=-1) != 1).tolist()
        group: tuple[int, ...] = ()
        for position, token, is_last in zip(positions.tolist(), values[positions].tolist(), ends_run, strict=True):
            group = (*group, token)
            text = decode_group(group)
            if is_last or not text.endswith(_REPLACEMENT_CHARACTER):
                first = position + 1 - len(group)
                token_texts[first] = text
                widths[first] = len(text)
                group = ()

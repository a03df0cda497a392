"""Which characters each token stands for. The quick engine gives no offsets, so they are read from the ids."""

from functools import cache
from typing import NamedTuple

import numpy as np

from litfeed.ragged import Array, Ragged, offsets_of, slices
from litfeed.tokenization.engine import Engine

_PART_OF_A_CHARACTER = "\ufffd"


class Spelling(NamedTuple):
    """Positions are characters of all the texts, end to end."""

    texts: list[str]
    starts: Array
    """Where each token starts. The tokens that share a character all cover it."""
    ends: Array


class Speller:
    def __init__(self, engine: Engine) -> None:
        self.tokenizer = engine.tokenizer
        # A decoder strips the space that starts a text, so each token is decoded after another.
        self._anchor = engine.encode(["a"])[0].tolist()
        self._skip = len(self.decode([self._anchor])[0])
        self._pieces = np.full(engine.size, "", object)
        self._widths = np.full(engine.size, -1, np.int32)
        self._is_partial = np.zeros(engine.size, bool)

    def decode(self, sequences: list[list[int]]) -> list[str]:
        if (backend := getattr(self.tokenizer, "backend_tokenizer", None)) is not None:
            return backend.decode_batch(sequences, skip_special_tokens=False)
        return [self.tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in sequences]

    def __call__(self, ids: Ragged) -> Spelling:
        values = ids.values.astype(np.intp)
        self._learn(np.unique(values[self._widths[values] < 0]))
        pieces, widths = self._pieces[values], self._widths[values]
        self._join_partials(values, pieces, widths)
        listed, ends = pieces.tolist(), offsets_of(widths)[1:]
        texts = ["".join(listed[piece]) for piece in slices(ids.offsets[:-1], ids.offsets[1:])]
        return Spelling(texts, np.maximum.accumulate((ends - widths) * (widths > 0)), ends)

    def _spell(self, sequences: list[list[int]]) -> list[str]:
        return [text[self._skip :] for text in self.decode([[*self._anchor, *ids] for ids in sequences])]

    def _learn(self, tokens: Array) -> None:
        self._pieces[tokens] = pieces = self._spell(tokens[:, None].tolist())
        self._widths[tokens] = list(map(len, pieces))
        self._is_partial[tokens] = [_PART_OF_A_CHARACTER in piece for piece in pieces]

    def _join_partials(self, values: Array, pieces: Array, widths: Array) -> None:
        """Tokens that make whole characters only together: the first gets the text, and the others none."""
        spell = cache(lambda tokens: self._spell([list(tokens)])[0])
        partial = np.flatnonzero(self._is_partial[values])
        pieces[partial], widths[partial] = "", 0
        group: tuple[int, ...] = ()
        ends_run = np.diff(partial, append=-1) != 1
        for at, token, is_last in zip(partial.tolist(), values[partial].tolist(), ends_run.tolist(), strict=True):
            text = spell(group := (*group, token))
            if is_last or not text.endswith(_PART_OF_A_CHARACTER):
                first, group = at + 1 - len(group), ()
                pieces[first], widths[first] = text, len(text)

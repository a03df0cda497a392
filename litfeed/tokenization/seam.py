"""Where a prompt meets its answer.

At inference the prompt is tokenized alone, so training must see those very ids before the answer, even where the
tokenizer would merge the prompt's last characters with the answer's first.
"""

from typing import Protocol

import numpy as np

from litfeed.ragged import Array, Ragged


class Encodes(Protocol):
    def encode(self, texts: list[str]) -> Ragged: ...

    def continuation(self, texts: list[str]) -> Ragged: ...


def extend(engine: Encodes, heads: Ragged, wholes: Ragged, tails: list[str]) -> tuple[Ragged, Array]:
    """The ids that follow each head, and whether they are those of the joint encoding `wholes` of head + tail."""
    joint = wholes.starts_with(heads)
    ids = wholes.cut(heads.lengths)
    if len(apart := np.flatnonzero(~joint)):
        ids = ids.replace(apart, engine.continuation([tails[index] for index in apart]))
    return ids, joint


def encode_pairs(engine: Encodes, prompts: list[str], answers: list[str]) -> tuple[Ragged, Ragged]:
    """The ids of each prompt alone, and the ids that make it prompt + answer."""
    heads = engine.encode(prompts)
    wholes = engine.encode([prompt + answer for prompt, answer in zip(prompts, answers, strict=True)])
    return heads, extend(engine, heads, wholes, answers)[0]


def answer_mask(pieces: Ragged) -> Array:
    """Per token of prompts and answers in turn, whether it belongs to an answer."""
    return (np.arange(len(pieces)) % 2 == 1).repeat(pieces.lengths)

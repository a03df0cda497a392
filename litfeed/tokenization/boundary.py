"""Tokenizes across the boundary between a prompt and its answer.

At inference the prompt is tokenized alone, so training must see those very ids before the answer, even where the
tokenizer would merge the prompt's last characters with the answer's first.
"""

from typing import Protocol

import numpy as np

from litfeed.ragged import Array, Ragged


class SupportsEncode(Protocol):
    """An `Engine`, or a wrapper around one."""

    def encode(self, texts: list[str]) -> Ragged: ...

    def encode_continuations(self, texts: list[str]) -> Ragged: ...


def ids_after_prefix(
    encoder: SupportsEncode, prefix_ids: Ragged, whole_ids: Ragged, suffixes: list[str]
) -> tuple[Ragged, Array]:
    """Return the ids that each suffix adds to its prefix, and whether the two then equal `whole_ids`.

    They do not where a token of the whole text spans the boundary. The suffix is then encoded by itself.

    Args:
        encoder: Encodes those suffixes.
        prefix_ids: The ids of each prefix alone.
        whole_ids: The ids of each prefix and suffix, encoded as one text.
        suffixes: The text of each suffix.
    """
    keeps_prefix = whole_ids.starts_with(prefix_ids)
    suffix_ids = whole_ids.cut(prefix_ids.lengths)
    merged = np.flatnonzero(~keeps_prefix)
    if len(merged):
        suffix_ids = suffix_ids.replace(merged, encoder.encode_continuations([suffixes[index] for index in merged]))
    return suffix_ids, keeps_prefix


def encode_pairs(encoder: SupportsEncode, prompts: list[str], answers: list[str]) -> tuple[Ragged, Ragged]:
    """Return the ids of each prompt alone, and the ids that its answer adds."""
    prompt_ids = encoder.encode(prompts)
    whole_ids = encoder.encode([prompt + answer for prompt, answer in zip(prompts, answers, strict=True)])
    answer_ids, _ = ids_after_prefix(encoder, prompt_ids, whole_ids, answers)
    return prompt_ids, answer_ids


def answer_mask(pieces: Ragged) -> Array:
    """Return whether each token is in an answer, for `pieces` that alternate between prompts and answers."""
    return (np.arange(len(pieces)) % 2 == 1).repeat(pieces.lengths)

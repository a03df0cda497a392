"""Masked-LM batches whose masks depend on the example and the epoch alone."""

import functools
import unicodedata
from typing import Any, Self

import numpy as np
import torch

from litfeed.collators.base import SEED, CollatorContext
from litfeed.collators.padding import PaddingCollator
from litfeed.errors import DataError, excerpt
from litfeed.examples import Examples
from litfeed.kinds import IGNORE, LABELS
from litfeed.ragged import Array
from litfeed.splitmix import splitmix64

_NEVER = np.uint64(2**64 - 1)


class MaskedLMCollator(PaddingCollator):
    """Chooses tokens to predict, at least one an example and never a special token, and hides most of them.

    Args:
        probability: The share of tokens, or of words, that is chosen.
        whole_words: Choose and hide all the tokens of a word together.
        mask_share: The share of the chosen that become the mask token.
        random_share: The share of the chosen that become a random token. The rest stay as they are.
        multiple_of: Round the width up to a multiple of this.
        length: Pad to this fixed width.
        tokenizer: Only for use outside a DataModule, where the masks come from torch's random numbers.
    """

    keeps_labels = False
    seeded = True

    def __init__(
        self,
        *,
        probability: float = 0.15,
        whole_words: bool = False,
        mask_share: float = 0.8,
        random_share: float = 0.1,
        multiple_of: int | None = None,
        length: int | None = None,
        tokenizer: Any = None,
    ) -> None:
        super().__init__(multiple_of=multiple_of, length=length)
        if not 0 < probability <= 1:
            raise DataError(f"probability is {excerpt(probability)}; expected a share above 0 and at most 1.")
        if min(mask_share, random_share) < 0 or mask_share + random_share > 1:
            raise DataError(
                f"mask_share is {mask_share} and random_share {random_share}; expected shares that add up to at most 1."
            )
        self.probability, self.whole_words = probability, whole_words
        self.mask_share, self.random_share = mask_share, random_share
        self.mask_id: int | None = None
        if tokenizer is not None:
            self._read_vocabulary(tokenizer)

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        collator._read_vocabulary(context.tokenizer)
        return collator

    def collate(self, examples: Examples) -> dict[str, torch.Tensor]:
        if self.mask_id is None:
            raise DataError("MaskedLMCollator needs tokenizer when it is used outside a DataModule.")
        columns, ids = dict(examples.columns), examples.ids
        columns.pop("special_tokens_mask", None)  # no model takes it, and the ids tell as much
        seeds = examples.numbers(SEED) if SEED in columns else torch.randint(2**62, [len(ids)]).numpy()
        columns.pop(SEED, None)
        values, lengths, starts = ids.values.astype(np.int64), ids.lengths, ids.offsets[:-1]
        targets = examples.ragged("labels").values if examples.has_token_labels() else values
        # Each token's draw is a hash of its example's seed and its position, so batch mates have no say.
        places = np.arange(len(values))
        own_draws = splitmix64((seeds.astype(np.int64) - starts).repeat(lengths) + places, 0)
        draws = own_draws
        if self.whole_words:
            starts_word = self._starts_word[values]
            starts_word[1:] |= self._ends_word[values[:-1]]
            starts_word[starts] = True
            draws = draws[np.maximum.accumulate(places * starts_word)]
        draws = np.where(self._is_special[values] | (targets == IGNORE), _NEVER, draws)
        # Where no draw is low enough the lowest is taken, or else a short batch could have no loss.
        threshold = np.maximum(np.minimum.reduceat(draws, starts), np.uint64(int(self.probability * 2**53) * 2**11 - 1))
        chosen = np.flatnonzero(draws <= np.minimum(threshold, _NEVER - np.uint64(1)).repeat(lengths))
        labels = np.full(len(values), IGNORE)
        labels[chosen] = targets[chosen]
        treatments = draws[chosen].astype(np.uint16) / 2**16  # the low bits, since the high ones decided what is chosen
        swapped = chosen[treatments < self.mask_share + self.random_share]
        values[swapped] = self._ordinary[(own_draws[swapped] >> np.uint64(16)) % np.uint64(len(self._ordinary))]
        values[chosen[treatments < self.mask_share]] = self.mask_id
        columns["input_ids"], columns["labels"] = ids.with_values(values), ids.with_values(labels)
        return super().collate(Examples(columns, {**examples.kinds, "labels": LABELS}))

    def _read_vocabulary(self, tokenizer: Any) -> None:
        if tokenizer.mask_token_id is None:
            raise DataError("The tokenizer has no mask token. Use a masked LM's tokenizer, or set its `mask_token`.")
        self.mask_id = tokenizer.mask_token_id
        self.pad_token_id = tokenizer.pad_token_id if self.pad_token_id is None else self.pad_token_id
        added = tokenizer.added_tokens_decoder
        self._is_special = np.zeros(max(len(tokenizer) - 1, *added, 0) + 1, bool)
        self._is_special[[*tokenizer.all_special_ids, *(n for n, token in added.items() if token.special)]] = True
        self._ordinary = np.flatnonzero(~self._is_special)
        if self.whole_words:
            self._starts_word, self._ends_word = (
                e | self._is_special for e in _word_edges(tokenizer, len(self._is_special))
            )


@functools.lru_cache(maxsize=4)
def _word_edges(tokenizer: Any, size: int) -> tuple[Array, Array]:
    """Return, per id, whether a word always starts at the token, and whether one always ends with it.

    How a token decodes after a letter tells, whether the vocabulary marks starts (`Ġ`, `▁`) or continuations (`##`).
    """
    tokens = [token or "" for token in tokenizer.convert_ids_to_tokens(range(size))]
    texts = [tokenizer.convert_tokens_to_string(["a", token])[1:] or " " for token in tokens]
    starts_word = [not _is_in_word(text[0]) for text in texts]
    ends_word = [
        token.endswith("</w>") or not (text == " " or _is_in_word(text[-1]))
        for token, text in zip(tokens, texts, strict=True)
    ]
    return np.array(starts_word), np.array(ends_word)


def _is_in_word(character: str) -> bool:
    """Whether it is a letter, a mark, a digit, or some of the bytes of a character."""
    return unicodedata.category(character)[0] in "LMN" or character == "\ufffd"

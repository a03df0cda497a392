"""ROUGE for any script. That of torchmetrics needs NLTK, and keeps only ASCII letters."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import torch
from torchmetrics import Metric

# Thai, Lao, kana and Han are written without spaces, so each character counts as a word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


class Rouge(Metric):
    """The mean F-measures of ROUGE-1, ROUGE-2 and ROUGE-L, in lower case and with no stemming."""

    full_state_update = False
    totals: torch.Tensor
    rows: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("totals", torch.zeros(3), dist_reduce_fx="sum")
        self.add_state("rows", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predictions: Sequence[str], references: Sequence[str]) -> None:
        for made, wanted in zip(map(_words, predictions), map(_words, references), strict=True):
            size = len(made) + len(wanted)
            singles = (Counter(made) & Counter(wanted)).total()
            pairs = (Counter(pairwise(made)) & Counter(pairwise(wanted))).total()
            shares = [singles / max(size, 1), pairs / max(size - 2, 1), _common_length(made, wanted) / max(size, 1)]
            self.totals += 2 * self.totals.new_tensor(shares)
        self.rows += len(references)

    def compute(self) -> dict[str, torch.Tensor]:
        return dict(zip(("rouge1", "rouge2", "rougeL"), self.totals / self.rows.clamp(min=1), strict=True))


def _words(text: str) -> list[str]:
    """Runs of letters, digits and the marks that many scripts write vowels with."""
    kept = "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text.lower())
    return _UNSPACED.sub(r" \g<0> ", kept).split()


def _common_length(first: list[str], second: list[str]) -> int:
    """Of the longest common subsequence."""
    lengths = [0] * (len(second) + 1)
    for word in first:
        before, lengths = lengths, [0]
        for place, other in enumerate(second):
            lengths.append(before[place] + 1 if word == other else max(before[place + 1], lengths[-1]))
    return lengths[-1]

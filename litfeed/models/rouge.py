"""torchmetrics' ROUGE, set up for any script. By default it would keep only ASCII letters and digits."""

import re
import unicodedata
from collections.abc import Sequence

import torch
from torchmetrics import Metric
from torchmetrics.functional.text import rouge_score

_VARIANTS = ("rouge1", "rouge2", "rougeL")  # not rougeLsum, which needs NLTK
# Thai, Lao, kana and Han are written without spaces, so each character counts as a word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")


class Rouge(Metric):
    """The mean F-measures of ROUGE-1, ROUGE-2 and ROUGE-L, in lower case and with no stemming.

    It keeps sums and a row count. torchmetrics' own `ROUGEScore` gathers its scores from the ranks one row at a time,
    which needs the same number of rows on every rank.
    """

    full_state_update = False
    totals: torch.Tensor
    rows: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.add_state("totals", torch.zeros(len(_VARIANTS)), dist_reduce_fx="sum")
        self.add_state("rows", torch.tensor(0), dist_reduce_fx="sum")

    def update(self, predictions: Sequence[str], references: Sequence[str]) -> None:
        if not references:  # a filler batch
            return
        means = rouge_score(
            list(predictions), list(references), normalizer=_normalize, tokenizer=_split_words, rouge_keys=_VARIANTS
        )
        f_measures = torch.stack([means[f"{variant}_fmeasure"] for variant in _VARIANTS])
        self.totals += f_measures.to(self.totals) * len(references)
        self.rows += len(references)

    def compute(self) -> dict[str, torch.Tensor]:
        return dict(zip(_VARIANTS, self.totals / self.rows.clamp(min=1), strict=True))


def _normalize(text: str) -> str:
    """Lower-case the text, and keep only letters, digits and the combining marks that many scripts use for vowels."""
    return "".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in text.lower())


def _split_words(text: str) -> list[str]:
    return _UNSPACED.sub(r" \g<0> ", text).split()

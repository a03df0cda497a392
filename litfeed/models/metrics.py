"""Metrics that torchmetrics lacks."""

from collections.abc import Sequence

import torch
from torchmetrics import Metric
from torchmetrics.functional import spearman_corrcoef
from torchmetrics.utilities import dim_zero_cat

from litfeed.datamodules.supervised.labels.vocabulary import split_tag


class TokenLoss(Metric):
    """The mean loss of all tokens, its perplexity, and the mean of each source where there are several."""

    full_state_update = False
    total: torch.Tensor
    tokens: torch.Tensor

    def __init__(self, sources: Sequence[str] = ()) -> None:
        super().__init__()
        self.sources = sources
        self.add_state("total", torch.zeros(max(len(sources), 1)), dist_reduce_fx="sum")
        self.add_state("tokens", torch.zeros(max(len(sources), 1), dtype=torch.long), dist_reduce_fx="sum")

    def update(self, losses: torch.Tensor, source_ids: torch.Tensor | None = None) -> None:
        """One loss, and one source, a token."""
        source_ids = torch.zeros_like(losses, dtype=torch.long) if source_ids is None else source_ids
        self.total += torch.stack([losses[source_ids == source].sum() for source in range(len(self.total))])
        self.tokens += source_ids.bincount(minlength=len(self.tokens))

    def compute(self) -> dict[str, torch.Tensor]:
        loss = self.total.sum() / self.tokens.sum().clamp(min=1)
        seen = self.tokens.nonzero().flatten().tolist()
        by_source = {f"loss/{self.sources[n]}": self.total[n] / self.tokens[n] for n in seen if len(seen) > 1}
        return {"loss": loss, "perplexity": loss.exp(), **by_source}


class Correlation(Metric):
    """Pearson's and Spearman's, over all pairs at once, so that a rank may have none."""

    full_state_update = False
    pairs: list[torch.Tensor]

    def __init__(self) -> None:
        super().__init__()
        self.add_state("pairs", [], dist_reduce_fx="cat")

    def update(self, predictions: torch.Tensor, labels: torch.Tensor) -> None:
        self.pairs.append(torch.stack([predictions, labels], dim=1).flatten())

    def compute(self) -> dict[str, torch.Tensor]:
        sides = dim_zero_cat(self.pairs).view(-1, 2).T
        return {"pearson": sides.corrcoef()[0, 1], "spearman": spearman_corrcoef(*sides.contiguous())}


class EntityF1(Metric):
    """Precision, recall and F1 of whole entities, by CoNLL's rules: kind and both ends must be right.

    It reads IOB1, IOB2, BIOES and BILOU tags. With no prefixes, a run of one tag is an entity.
    """

    full_state_update = False
    counts: torch.Tensor

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.tags = [split_tag(name) for name in names]
        self.add_state("counts", torch.zeros(3, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predictions: torch.Tensor, labels: torch.Tensor, lengths: list[int]) -> None:
        """One tag a word, and the number of words in each sentence."""
        for sentence in zip(predictions.cpu().split(lengths), labels.cpu().split(lengths), strict=True):
            made, wanted = (self._entities(tags.tolist()) for tags in sentence)
            self.counts += self.counts.new_tensor([len(made & wanted), len(made), len(wanted)])

    def compute(self) -> dict[str, torch.Tensor]:
        right, made, wanted = self.counts
        totals = {"precision": made, "recall": wanted, "f1": (made + wanted) / 2}
        return {name: right / total.clamp(min=1) for name, total in totals.items()}

    def _entities(self, numbers: list[int]) -> set[tuple[str, int, int]]:
        entities: list[tuple[str, int, int]] = []
        open_kind = None
        for word, (prefix, kind) in enumerate(map(self.tags.__getitem__, numbers)):
            if (prefix, kind) == ("", "O"):
                open_kind = None
                continue
            goes_on = kind == open_kind and prefix not in ("B", "S", "U")
            entities.append((kind, entities.pop()[1] if goes_on else word, word))
            open_kind = None if prefix in ("E", "L", "S", "U") else kind
        return set(entities)

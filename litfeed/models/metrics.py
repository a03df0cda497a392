"""Metrics that torchmetrics lacks."""

from collections.abc import Sequence

import torch
from torchmetrics import Metric
from torchmetrics.functional import spearman_corrcoef
from torchmetrics.utilities import dim_zero_cat

from litfeed.datamodules.supervised.labels.vocabulary import split_tag


class TokenLoss(Metric):
    """The mean loss per token and its perplexity. In a mixture, also each source's mean, as `loss/<source>`.

    Args:
        sources: The names of the sources, in the order of their `source_id`.
    """

    full_state_update = False
    total: torch.Tensor
    tokens: torch.Tensor

    def __init__(self, sources: Sequence[str] = ()) -> None:
        super().__init__()
        self.sources = sources
        self.add_state("total", torch.zeros(max(len(sources), 1)), dist_reduce_fx="sum")
        self.add_state("tokens", torch.zeros(max(len(sources), 1), dtype=torch.long), dist_reduce_fx="sum")

    def update(self, losses: torch.Tensor, source_ids: torch.Tensor | None = None) -> None:
        """Add tokens, given the loss of each and the source that each comes from."""
        source_ids = torch.zeros_like(losses, dtype=torch.long) if source_ids is None else source_ids
        self.total += torch.stack([losses[source_ids == source].sum() for source in range(len(self.total))])
        self.tokens += source_ids.bincount(minlength=len(self.tokens))

    def compute(self) -> dict[str, torch.Tensor]:
        loss = self.total.sum() / self.tokens.sum().clamp(min=1)
        results = {"loss": loss, "perplexity": loss.exp()}
        seen = self.tokens.nonzero().flatten().tolist()
        if len(seen) > 1:
            results |= {f"loss/{self.sources[source]}": self.total[source] / self.tokens[source] for source in seen}
        return results


class Correlation(Metric):
    """Pearson's and Spearman's correlation. It gathers all the pairs first, so it works when a rank has none."""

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
    """Precision, recall and F1 of whole entities, by CoNLL's rules: the type and both ends must be right.

    It reads IOB1, IOB2, BIOES and BILOU tags. With no prefixes, a run of one tag is an entity.

    Args:
        names: The tags, in the order of their numbers.
    """

    full_state_update = False
    counts: torch.Tensor
    """The numbers of correct, predicted and true entities."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.tags = [split_tag(name) for name in names]
        self.add_state("counts", torch.zeros(3, dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predictions: torch.Tensor, labels: torch.Tensor, lengths: list[int]) -> None:
        """Add sentences, given one tag per word for all of them end to end, and the number of words in each."""
        sentences = zip(predictions.cpu().split(lengths), labels.cpu().split(lengths), strict=True)
        for predicted_tags, true_tags in sentences:
            predicted = self._entities(predicted_tags.tolist())
            true = self._entities(true_tags.tolist())
            self.counts += self.counts.new_tensor([len(predicted & true), len(predicted), len(true)])

    def compute(self) -> dict[str, torch.Tensor]:
        correct, predicted, true = self.counts
        totals = {"precision": predicted, "recall": true, "f1": (predicted + true) / 2}
        return {name: correct / total.clamp(min=1) for name, total in totals.items()}

    def _entities(self, tag_ids: list[int]) -> set[tuple[str, int, int]]:
        """Return the type, the first word and the last word of each entity."""
        entities: list[tuple[str, int, int]] = []
        open_kind = None
        for word, tag_id in enumerate(tag_ids):
            prefix, kind = self.tags[tag_id]
            if (prefix, kind) == ("", "O"):
                open_kind = None
                continue
            continues = kind == open_kind and prefix not in ("B", "S", "U")
            first_word = entities.pop()[1] if continues else word
            entities.append((kind, first_word, word))
            open_kind = None if prefix in ("E", "L", "S", "U") else kind
        return set(entities)

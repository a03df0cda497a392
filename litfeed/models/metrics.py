"""Metrics that torchmetrics lacks."""

from collections.abc import Sequence

import torch
from torchmetrics import Metric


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

"""Checks, made by running it, that the model in a LightningModule reads litfeed's batches as they are meant."""

from litfeed.model_checks.guard import ModelGuard
from litfeed.model_checks.next_token import Behaviour, next_token_logits, observe

__all__ = ["Behaviour", "ModelGuard", "next_token_logits", "observe"]

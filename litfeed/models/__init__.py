"""Thin LightningModules, so that every config runs. Any other module serves as well."""

from litfeed.models.base import Model
from litfeed.models.causal_lm import CausalLM

__all__ = ["CausalLM", "Model"]

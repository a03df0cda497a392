"""From examples to the tensors of a batch."""

from litfeed.collators.base import CollateFunction, Collator, CollatorContext
from litfeed.collators.isolation import check_isolation
from litfeed.collators.masked_lm import MaskedLMCollator
from litfeed.collators.packing import PackingCollator
from litfeed.collators.padding import PaddingCollator
from litfeed.collators.pipeline import PipelineCollator
from litfeed.collators.truncating import TruncatingCollator

__all__ = [
    "CollateFunction",
    "Collator",
    "CollatorContext",
    "MaskedLMCollator",
    "PackingCollator",
    "PaddingCollator",
    "PipelineCollator",
    "TruncatingCollator",
    "check_isolation",
]

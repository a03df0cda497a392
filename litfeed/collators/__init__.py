"""From examples to the tensors of a batch."""

from litfeed.collators.base import Collator, Setting
from litfeed.collators.isolation import check_isolation
from litfeed.collators.masked_lm import MaskedLMCollator
from litfeed.collators.packing import PackingCollator
from litfeed.collators.padding import PaddingCollator
from litfeed.collators.pipeline import PipelineCollator
from litfeed.collators.truncating import TruncatingCollator

__all__ = [
    "Collator",
    "MaskedLMCollator",
    "PackingCollator",
    "PaddingCollator",
    "PipelineCollator",
    "Setting",
    "TruncatingCollator",
    "check_isolation",
]

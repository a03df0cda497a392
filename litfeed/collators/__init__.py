"""From examples to the tensors of a batch."""

from litfeed.collators.base import Collator, Setting
from litfeed.collators.isolation import check_isolation
from litfeed.collators.packing import PackingCollator
from litfeed.collators.padding import PaddingCollator

__all__ = ["Collator", "PackingCollator", "PaddingCollator", "Setting", "check_isolation"]

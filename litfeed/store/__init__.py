"""Examples on disk: written once, memory-mapped ever after."""

from litfeed.store.cache import Cache
from litfeed.store.layout import FORMAT, Shard
from litfeed.store.reader import Store
from litfeed.store.writer import Writer

__all__ = ["FORMAT", "Cache", "Shard", "Store", "Writer"]

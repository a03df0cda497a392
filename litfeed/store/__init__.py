"""Examples on disk. An entry is a manifest and immutable shards, which are memory-mapped."""

from litfeed.store.cache import Cache
from litfeed.store.encoded import EncodedRows, FileSpan
from litfeed.store.manifest import FORMAT
from litfeed.store.store import Store

__all__ = ["FORMAT", "Cache", "EncodedRows", "FileSpan", "Store"]

"""From a source's rows to an entry in the cache."""

from litfeed.layouts.columns import FILE
from litfeed.preparation.advice import MissingField
from litfeed.preparation.chunk_encoder import ChunkEncoder
from litfeed.preparation.encoder import Encoder, text_field
from litfeed.preparation.entry import Entry
from litfeed.preparation.transform import resolve

__all__ = ["FILE", "ChunkEncoder", "Encoder", "Entry", "MissingField", "resolve", "text_field"]

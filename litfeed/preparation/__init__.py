"""From a source's rows to an entry in the cache.

`catalog` lists the entries that a DataModule needs. `entry` opens one, or has `build` make it: `jobs` cuts the source
into work, `workers` or `ray_workers` run it, and each worker turns chunks into examples (`chunk_encoder`) and writes
them (`shard_writer`). `tracing` checks that a user's code still gives what an entry holds.
"""

from litfeed.layouts.columns import FILE
from litfeed.preparation.advice import MissingField
from litfeed.preparation.catalog import Catalog, SplitEntry, TaskSource
from litfeed.preparation.chunk_encoder import ChunkEncoder, RowOptions
from litfeed.preparation.encoder import Encoder, text_field
from litfeed.preparation.entry import Entry
from litfeed.preparation.groups import encode_by_group
from litfeed.preparation.transform import Transform, resolve
from litfeed.preparation.workers import Workers

__all__ = [
    "FILE",
    "Catalog",
    "ChunkEncoder",
    "Encoder",
    "Entry",
    "MissingField",
    "RowOptions",
    "SplitEntry",
    "TaskSource",
    "Transform",
    "Workers",
    "encode_by_group",
    "resolve",
    "text_field",
]

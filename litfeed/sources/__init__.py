"""Reads rows from files, URLs, the Hub and objects in memory.

A `Source` resolves to a list of `Part`s for each split, usually one per file. A part is read as `Chunk`s of about a
megabyte, and a chunk parses into `Rows`. `part.py` defines these types and is the place to start reading.
"""

from litfeed.sources.part import Chunk, Fragment, Part, Range, ReadOptions, Row, Rows
from litfeed.sources.settings import SourceLike, as_sources
from litfeed.sources.source import Source

__all__ = ["Chunk", "Fragment", "Part", "Range", "ReadOptions", "Row", "Rows", "Source", "SourceLike", "as_sources"]

"""Where rows come from: files, URLs, the Hub and objects in memory."""

from litfeed.sources.part import Chunk, Fragment, Part, Range, ReadOptions, Row, Rows
from litfeed.sources.settings import as_sources
from litfeed.sources.source import Source

__all__ = ["Chunk", "Fragment", "Part", "Range", "ReadOptions", "Row", "Rows", "Source", "as_sources"]

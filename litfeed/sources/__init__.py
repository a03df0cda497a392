"""Where rows come from: files, URLs, the Hub and objects in memory."""

from litfeed.sources.part import Chunk, Fragment, Part, Reading, Row, Rows
from litfeed.sources.source import Source, as_sources

__all__ = ["Chunk", "Fragment", "Part", "Reading", "Row", "Rows", "Source", "as_sources"]

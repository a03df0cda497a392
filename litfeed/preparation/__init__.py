"""From a source's rows to an entry in the cache."""

from litfeed.layouts.columns import FILE
from litfeed.preparation.advice import MissingField
from litfeed.preparation.encoder import Drop, Encoder, Notes, text_field
from litfeed.preparation.entry import Entry
from litfeed.preparation.recipe import Recipe, resolve

__all__ = ["FILE", "Drop", "Encoder", "Entry", "MissingField", "Notes", "Recipe", "resolve", "text_field"]

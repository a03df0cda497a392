"""What setup makes of the cache, by index arithmetic alone: splits, length limits, windows and mixtures.

A `Selection` is the rows of one store that belong to a split. A `View` serves their examples as the model gets them.
A `Split` is the views of all its sources, end to end.
"""

from litfeed.splits.mixture import Mixture
from litfeed.splits.overflow import LengthLimit
from litfeed.splits.selection import Selection, Splitter
from litfeed.splits.split import Split
from litfeed.splits.view import ExampleView, View
from litfeed.splits.windows import WindowView

__all__ = ["ExampleView", "LengthLimit", "Mixture", "Selection", "Split", "Splitter", "View", "WindowView"]

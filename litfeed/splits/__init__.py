"""What setup makes of the cache, by index arithmetic alone: splits, length limits and mixtures."""

from litfeed.splits.mixture import Mixture
from litfeed.splits.selection import Selection
from litfeed.splits.split import Split
from litfeed.splits.view import ExampleView, View
from litfeed.splits.windows import WindowView

__all__ = ["ExampleView", "Mixture", "Selection", "Split", "View", "WindowView"]

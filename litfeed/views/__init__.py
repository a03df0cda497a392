"""What setup makes of the cache, by index arithmetic alone: splits, length limits and mixtures."""

from litfeed.views.mixture import Mixture
from litfeed.views.selection import Selection
from litfeed.views.split import Split
from litfeed.views.view import ExampleView, View
from litfeed.views.windows import WindowView

__all__ = ["ExampleView", "Mixture", "Selection", "Split", "View", "WindowView"]

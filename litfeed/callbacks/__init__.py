"""Callbacks that work with any LightningModule. None is needed for the data to be right."""

from litfeed.callbacks.print_metrics import PrintMetrics

__all__ = ["PrintMetrics"]

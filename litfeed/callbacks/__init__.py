"""Callbacks that work with any LightningModule. None is needed for the data to be right."""

from litfeed.callbacks.print_metrics import PrintMetrics
from litfeed.callbacks.throughput import Throughput

__all__ = ["PrintMetrics", "Throughput"]

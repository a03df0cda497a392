"""What every DataModule shares."""

from litfeed.datamodules.base.datamodule import DataModule

__all__ = ["DataModule"]

"""Plain text, for pretraining and masked LM."""

from litfeed.datamodules.text.datamodule import TextDataModule

__all__ = ["TextDataModule"]

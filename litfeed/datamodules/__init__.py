"""One DataModule a task."""

from litfeed.datamodules.base import DataModule
from litfeed.datamodules.chat import ChatDataModule
from litfeed.datamodules.instruction import InstructionDataModule
from litfeed.datamodules.text import TextDataModule

__all__ = ["ChatDataModule", "DataModule", "InstructionDataModule", "TextDataModule"]

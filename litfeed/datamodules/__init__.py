"""One DataModule a task."""

from litfeed.datamodules.base import DataModule
from litfeed.datamodules.calibration import CalibrationDataModule
from litfeed.datamodules.chat import ChatDataModule
from litfeed.datamodules.editing import (
    CounterFactDataModule,
    EditorDataModule,
    SconeDataModule,
    WikipediaEditorDataModule,
)
from litfeed.datamodules.instruction import InstructionDataModule
from litfeed.datamodules.preference import PreferenceDataModule
from litfeed.datamodules.supervised import ClassificationDataModule, Seq2SeqDataModule, TokenClassificationDataModule
from litfeed.datamodules.text import TextDataModule
from litfeed.datamodules.vision_chat import VisionChatDataModule

__all__ = [
    "CalibrationDataModule",
    "ChatDataModule",
    "ClassificationDataModule",
    "CounterFactDataModule",
    "DataModule",
    "EditorDataModule",
    "InstructionDataModule",
    "PreferenceDataModule",
    "SconeDataModule",
    "Seq2SeqDataModule",
    "TextDataModule",
    "TokenClassificationDataModule",
    "VisionChatDataModule",
    "WikipediaEditorDataModule",
]

"""One DataModule a task."""

from litfeed.datamodules.base import DataModule
from litfeed.datamodules.calibration import CalibrationDataModule
from litfeed.datamodules.chat import ChatDataModule
from litfeed.datamodules.classification import ClassificationDataModule
from litfeed.datamodules.counterfact import CounterFactDataModule
from litfeed.datamodules.editor import EditorDataModule
from litfeed.datamodules.instruction import InstructionDataModule
from litfeed.datamodules.preference import PreferenceDataModule
from litfeed.datamodules.scone import SconeDataModule
from litfeed.datamodules.seq2seq import Seq2SeqDataModule
from litfeed.datamodules.text import TextDataModule
from litfeed.datamodules.token_classification import TokenClassificationDataModule
from litfeed.datamodules.vision_chat import VisionChatDataModule
from litfeed.datamodules.wikipedia_editor import WikipediaEditorDataModule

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

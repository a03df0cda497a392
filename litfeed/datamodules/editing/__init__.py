"""Tasks with an editor text and a target text, for hypernetworks and model editing."""

from litfeed.datamodules.editing.counterfact import CounterFactDataModule
from litfeed.datamodules.editing.editor import EditorDataModule
from litfeed.datamodules.editing.scone import SconeDataModule
from litfeed.datamodules.editing.wikipedia import WikipediaEditorDataModule

__all__ = ["CounterFactDataModule", "EditorDataModule", "SconeDataModule", "WikipediaEditorDataModule"]

"""Classification, tagging and seq2seq: tasks whose rows have a label or target, or lack one to be predicted."""

from litfeed.datamodules.supervised.classification import ClassificationDataModule
from litfeed.datamodules.supervised.seq2seq import Seq2SeqDataModule
from litfeed.datamodules.supervised.token_classification import TokenClassificationDataModule

__all__ = ["ClassificationDataModule", "Seq2SeqDataModule", "TokenClassificationDataModule"]

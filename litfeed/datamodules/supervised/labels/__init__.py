"""Classes and tags.

The cache holds each label's name. Names get their numbers at setup, so that all splits and ranks agree on them.
"""

from litfeed.datamodules.supervised.labels.reading import Label, read_label, read_list, read_tags
from litfeed.datamodules.supervised.labels.stored import label_columns
from litfeed.datamodules.supervised.labels.vocabulary import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Labels

__all__ = [
    "MULTI_LABEL",
    "REGRESSION",
    "SINGLE_LABEL",
    "Label",
    "Labels",
    "label_columns",
    "read_label",
    "read_list",
    "read_tags",
]

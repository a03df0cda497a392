"""Defines missing values once, so that they mean the same in every task and file format."""

from typing import Any

import numpy as np

NO_LABEL_NUMBERS = ("-1", "-100")
"""What `datasets` and `transformers` write for a row or word that has no label."""
GAP_WORDS = ("nan", "<na>", "#n/a")
"""What pandas and spreadsheets write for a missing label."""
DASH = "-"
"""What SNLI and MNLI write where the annotators disagreed."""
NO_LABEL_WORDS = ("na", "n/a", "null", "none", DASH, "?")
"""These mean "no label" among numeric labels. Among class names, each is a real class in some published dataset."""

_PANDAS_NULL_TYPES = ("NAType", "NaTType")


def is_null(value: Any) -> bool:
    """Whether a value is None, NaN, or pandas' NA or NaT."""
    if value is None:
        return True
    if isinstance(value, (float, np.floating)):
        return bool(value != value)  # only NaN differs from itself
    return type(value).__name__ in _PANDAS_NULL_TYPES


def is_missing(value: Any) -> bool:
    """Whether a value is null, or text that is empty or blank."""
    if isinstance(value, str):
        return not value or value.isspace()
    return is_null(value)


def is_empty(value: Any) -> bool:
    """Whether a value is missing or is an empty list or dict. The texts "[]" and "{}" of a CSV file count too."""
    if isinstance(value, str):
        return not value or value.isspace() or value in ("[]", "{}")
    if isinstance(value, (list, tuple, dict)):
        return not value
    return is_null(value)

"""What counts as no value. Every task asks here, so a gap means the same in every file format."""

from typing import Any

import numpy as np

NO_LABEL_NUMBERS = ("-1", "-100")
"""What `datasets` and `transformers` write for a row or word that has no label."""
GAP_WORDS = ("nan", "<na>", "#n/a")
"""What pandas and spreadsheets write for a missing label."""
DASH = "-"
"""What SNLI and MNLI write where the annotators disagreed."""
NO_LABEL_WORDS = ("na", "n/a", "null", "none", DASH, "?")
"""The same among numbers. Among names, each of these is a class of some published dataset."""

_PANDAS_GAPS = ("NAType", "NaTType")


def is_null(value: Any) -> bool:
    """Null, NaN, or one of pandas' own forms of them."""
    if value is None:
        return True
    if isinstance(value, (float, np.floating)):
        return bool(value != value)
    return type(value).__name__ in _PANDAS_GAPS


def is_missing(value: Any) -> bool:
    """Null, or text that is empty or blank."""
    if isinstance(value, str):
        return not value or value.isspace()
    return is_null(value)


def is_empty(value: Any) -> bool:
    """Missing, or a list or mapping with nothing in it, also as a table spells one."""
    if isinstance(value, str):
        return not value or value.isspace() or value in ("[]", "{}")
    if isinstance(value, (list, tuple, dict)):
        return not value
    return is_null(value)

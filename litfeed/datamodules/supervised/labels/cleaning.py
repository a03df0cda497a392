"""Telling the classes in a label column from "no label" markers, variant spellings and typos.

A value cannot be judged alone: -1 is a class beside 1, and means "no label" beside 0, 1 and 2.
"""

import math
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping

from litfeed.datamodules.supervised.labels.reading import FLAG_NAMES
from litfeed.datamodules.supervised.labels.stored import number_of
from litfeed.errors import DataError, excerpt
from litfeed.layouts.missing import DASH, GAP_WORDS, NO_LABEL_NUMBERS, NO_LABEL_WORDS


def spelling_key(name: str) -> str:
    """Return a key that ignores letter case, Unicode form and a final full stop, and is the same for true and 1."""
    key = unicodedata.normalize("NFKC", name).casefold()
    if key in FLAG_NAMES:
        return str(FLAG_NAMES[key])
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def is_number(name: str) -> bool:
    return math.isfinite(number_of(name))


def may_mean_no_label(name: str) -> bool:
    return name in NO_LABEL_NUMBERS or name.lower() in (*GAP_WORDS, *NO_LABEL_WORDS)


def no_label_values(values: Collection[str]) -> set[str]:
    """Return those of a column's distinct values that mean "no label", judging by the other values."""
    classes = [name for name in values if not may_mean_no_label(name)]
    numbers = [number_of(name) for name in classes if is_number(name)]
    has_names = any(not is_number(name) and name not in ("true", "false") for name in classes)
    marker_words = GAP_WORDS if has_names else (*GAP_WORDS, *NO_LABEL_WORDS)  # among names, "none" can be a class
    markers = {name for name in values if name.lower() in marker_words}
    if has_names and all(len(name) > 1 for name in classes):  # beside "+", or among punctuation tags, "-" is a class
        markers.add(DASH)
    if not any(number < 0 for number in numbers):  # on a scale that runs below zero, they are ordinary values
        markers.add("-100")
        only_zero_to_one = bool(numbers) and len(numbers) == len(classes) and max(numbers) <= 1
        if not only_zero_to_one:
            markers.add("-1")
    return markers & set(values)


def merged_spellings(counts: Mapping[str, int]) -> list[str]:
    """Return one name for each class: its most frequent spelling."""
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(spelling_key(name), name)
    return list(chosen.values())


def refuse_ambiguous_minus_one(source: str, classes: Collection[str]) -> None:
    """Raise if the labels are -1, 0 and perhaps 1, since -1 could then be a class or mean "no label"."""
    if {"-1", "0"} <= set(classes) <= {"-1", "0", "1"}:
        everything = sorted(map(int, classes))
        raise DataError(
            f"{source}: the label -1 may be a class, or mark the rows that have no label. "
            f"Say which with label_names={everything} or label_names=[0, 1]."
        )


def stray_text(counts: Mapping[str, int]) -> str | None:
    """Return the rarest text in a column that mostly holds numbers, or None if it is no such column."""
    texts = Counter({name: count for name, count in counts.items() if not is_number(spelling_key(name))})
    if not texts or 2 * texts.total() >= sum(counts.values()):
        return None
    return min(texts, key=lambda name: (texts[name], name))


def stray_text_error(place: str, name: str, remedy: str) -> DataError:
    return DataError(
        f"{place}: the label is {excerpt(name)}, while most are numbers. Fix the row, or if it is a class, {remedy}."
    )

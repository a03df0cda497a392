"""Which of the values in a label column are classes at all. That shows only in the column as a whole."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping

from litfeed.datamodules.supervised.labels.reading import FLAG_NAMES
from litfeed.datamodules.supervised.labels.stored import number_of
from litfeed.errors import DataError, excerpt
from litfeed.layouts.missing import DASH, GAP_WORDS, NO_LABEL_NUMBERS, NO_LABEL_WORDS


def spelling_key(name: str) -> str:
    """The same for true and 1, and for names that differ only in letter case, Unicode form or a final full stop."""
    key = unicodedata.normalize("NFKC", name).casefold()
    if key in FLAG_NAMES:
        return str(FLAG_NAMES[key])
    return key.removesuffix(".") if key[-2:-1].isalpha() else key


def is_number(name: str) -> bool:
    return abs(number_of(name)) < float("inf")


def may_mean_no_label(name: str) -> bool:
    return name in NO_LABEL_NUMBERS or name.lower() in (*GAP_WORDS, *NO_LABEL_WORDS)


def no_label_values(held: Collection[str]) -> set[str]:
    """Those of a column's values that stand for "no label", going by the others."""
    others = [name for name in held if not may_mean_no_label(name)]
    numbers = [number_of(name) for name in others if is_number(name)]
    has_names = any(not is_number(name) and name not in ("true", "false") for name in others)
    found = {name for name in held if name.lower() in (GAP_WORDS if has_names else (*GAP_WORDS, *NO_LABEL_WORDS))}
    if has_names and all(len(name) > 1 for name in others):  # beside "+", or as a punctuation tag, it is a class
        found |= {DASH} & set(held)
    if any(number < 0 for number in numbers):  # a scale that runs below zero
        return found
    found.add("-100")
    if len(numbers) < len(others) or not numbers or max(numbers) > 1:
        found.add("-1")
    return found & set(held)


def merged_spellings(counts: Mapping[str, int]) -> list[str]:
    """One name for each class: its most frequent spelling."""
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(spelling_key(name), name)
    return list(chosen.values())


def refuse_doubtful_minus_one(source: str, classes: Collection[str]) -> None:
    """Beside 1 alone it is a class, and beside 2 it is none. Beside 0 it could be either."""
    if {"-1", "0"} <= set(classes) <= {"-1", "0", "1"}:
        everything = sorted(map(int, classes))
        raise DataError(
            f"{source}: the label -1 may be a class, or mark the rows that have no label. "
            f"Say which with label_names={everything} or label_names=[0, 1]."
        )


def stray_text(counts: Mapping[str, int]) -> str | None:
    """The rarest text in a column that mostly holds numbers."""
    texts = Counter({name: count for name, count in counts.items() if not is_number(spelling_key(name))})
    if not texts or 2 * texts.total() >= sum(counts.values()):
        return None
    return min(texts, key=lambda name: (texts[name], name))


def stray_error(place: str, name: str, remedy: str) -> DataError:
    return DataError(
        f"{place}: the label is {excerpt(name)}, while most are numbers. Fix the row, or if it is a class, {remedy}."
    )

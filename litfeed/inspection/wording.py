"""Numbers, places and the data's own text, as a report prints them."""

import re
from collections.abc import Sequence

from litfeed.errors import printable
from litfeed.inspection.facts import Place, Sample

_PLACES_SHOWN = 4
# Marks that reorder the text around them, and halves of surrogate pairs, which no encoding can write.
_UNRULY = re.compile("[\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    return _UNRULY.sub(lambda found: f"\\u{ord(found[0]):04x}", printable(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def percent(share: float) -> str:
    """Never 0% for something."""
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def listed(places: Sequence[Place]) -> str:
    """The first few, each file named once: `chats.jsonl, line 5, 9, 12, …`"""
    numbers: dict[str, list[str]] = {}
    for place in places[:_PLACES_SHOWN]:
        file, _, number = place.where.rpartition(" ")
        numbers.setdefault(file, []).append(number)
    text = "; ".join(f"{file}{'s' * (len(own) > 1)} {', '.join(own)}" for file, own in numbers.items())
    return text + ", …" * (len(places) > _PLACES_SHOWN)


def caption(sample: Sample) -> str:
    size = [counted(sample.tokens, "token")] if sample.columns else []
    return " · ".join([f"row {sample.place.row}", sample.place.where, sample.split or "not used", *size])

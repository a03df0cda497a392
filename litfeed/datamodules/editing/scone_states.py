"""SCONE's world states, written out."""

import re
from collections import Counter
from functools import lru_cache
from itertools import repeat

from litfeed.errors import DataError, excerpt

DOMAINS = ("alchemy", "scene", "tangrams")

_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_COLOURS = {"g": "green", "r": "red", "y": "yellow", "p": "purple", "o": "orange"}
_LIQUIDS = _COLOURS | {"b": "brown"}
_CLOTHES = _COLOURS | {"b": "blue", "_": "no"}
_SLOTS = {"alchemy": "_|[grypob]+", "scene": "[grypob_]{2}", "tangrams": "[0-9A-Z]+"}
_EXAMPLES = {"alchemy": "1:_ 2:bbg", "scene": "1:__ 2:b_", "tangrams": "1:0 2:3"}


def describe(domain: str, state: str) -> str:
    slots = list(map(_slot, repeat(domain), state.split()))
    if not all(slots) or not (slots or domain == "tangrams"):
        raise DataError(
            f'{excerpt(state)} is no state of {domain}; expected up to ten slots, as in "{_EXAMPLES[domain]}".'
        )
    return ", ".join(slots) or "no tangrams present"


@lru_cache(maxsize=1 << 14)
def _slot(domain: str, slot: str) -> str:
    """Empty for a slot that is not well formed."""
    if not (found := re.fullmatch(rf"([1-9]|10):({_SLOTS[domain]})", slot)):
        return ""
    ordinal, content = _ORDINALS[int(found[1]) - 1], found[2]
    if domain == "tangrams":
        return f"{ordinal} object id={content}"
    return (
        f"the {ordinal} beaker {_beaker(content)}"
        if domain == "alchemy"
        else f"the {ordinal} position {_spot(content)}"
    )


def _beaker(content: str) -> str:
    if content == "_":
        return "is empty"
    amounts = [f"{count} {_LIQUIDS[colour]}" for colour, count in Counter(content).items()]
    return f"has {amounts[0]}" if len(amounts) == 1 else f"has {{{', '.join(amounts)}}}"


def _spot(content: str) -> str:
    if content == "__":
        return "is empty"
    shirt, hat = (_CLOTHES[colour] for colour in content)
    return f"is occupied by a person with {'' if shirt == 'no' else 'a '}{shirt} shirt and {hat} hat"

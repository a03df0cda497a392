"""Interprets single values: numbers and flags, text, chats, and lists or dicts that a CSV file holds as text."""

import ast
import contextlib
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.layouts.messages import CALLS_KEYS, CHAT_COLUMNS, CONTENT_KEYS, ROLE_KEYS, ROLES, WRAPPER_KEYS
from litfeed.layouts.missing import is_missing

MAX_DEPTH = 100
"""How deeply a row may nest lists and dicts."""

_FLAG_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SEPARATORS = re.compile(r"[\s-]+")
_MAX_LITERAL_EVAL_CHARACTERS = 4 << 20
"""Python's parser takes about a hundred bytes of memory for each character."""
_STARTS_LIKE_MESSAGES = re.compile(r"""\s*(?:\[\s*)?\{\s*["']\w+["']\s*:""")
# The differences between NumPy's notation and Python's: a `gap` between items where Python needs a comma, `nan`, and
# the `array(..., dtype=...)` wrapper. A quoted `text` is matched as a whole, so that nothing inside it is changed.
_NUMPY_NOTATION = re.compile(
    r"""(?P<text>'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)"""
    r"""|(?P<gap>(?<=[\]})'"\d.en])\s++(?=[\[{'"\d\-anTFN]))|(?P<nan>nan)|array(?=\()|,\s*+dtype=[\w<']++"""
)
_NAMES_A_ROLE = re.compile(rf"""["'](?:role|from|type)["']\s*:\s*["'](?:{"|".join(ROLES)})["']""", re.IGNORECASE)
# Four words, or a run of a script that is written without spaces.
_PROSE = re.compile(r"(?:[^\W\d_]\S{0,30}\s+){3}[^\W\d_]|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{6}")
_PROSE_SEARCH_CHARACTERS = 400


def normalize_name(name: Any) -> str:
    """Normalize a column's or key's name for comparison: "System Prompt " → "system_prompt"."""
    return _folded(str(name))


@functools.lru_cache(1 << 12)
def _folded(name: str) -> str:
    return _SEPARATORS.sub("_", name.strip().lower())


def as_number(value: Any) -> float | None:
    """Convert a number or flag to a float, or else return None. 0, "0", False and "No" all give 0.0."""
    if isinstance(value, int | float | np.number | np.bool_):
        too_large_for_float = isinstance(value, int) and abs(value) > 2**1000
        return np.inf if too_large_for_float else float(value)
    if not isinstance(value, str):
        return None
    try:
        return float(value)
    except ValueError:
        return _FLAG_WORDS.get(value.strip().lower())


def as_text(value: Any, name: Any, *, lists: bool = False) -> str:
    """Return a value as text, or raise a `DataError`.

    Args:
        value: A missing value gives "", and a number gives the text that a CSV file would have held.
        name: The value's column, for the error.
        lists: Join a list of texts, with empty lines between them.
    """
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    if lists and isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    raise DataError(f"{excerpt(str(name))} is {excerpt(value)}; expected text.")


def is_prose(value: Any) -> bool:
    """Whether a value holds running text, as opposed to an id, a date, a URL or the name of a class."""
    return any(_PROSE.search(text, 0, _PROSE_SEARCH_CHARACTERS) for text in texts_in(value))


def texts_in(value: Any) -> Iterator[str]:
    """Yield every string in a value, however deeply nested, except the roles of messages."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in ROLE_KEYS:
                yield from texts_in(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from texts_in(item)


def too_deep(value: Any) -> bool:
    """Whether lists and mappings are nested past `MAX_DEPTH`."""
    level: Iterable[Any] = [value]
    for _ in range(MAX_DEPTH):
        # Keyed on identity, or a row that holds itself twice would double at every level.
        level = {
            id(child): child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list, tuple))
        }.values()
        if not level:
            return False
    return True


def parse_structure(value: Any, subject: str) -> Any:
    """Parse a list or dict that is written as text, or raise a `DataError`.

    Args:
        value: Text in JSON, Python or NumPy notation. An array becomes a list, and any other value stays as it is.
        subject: What the value is, for the error.
    """
    if not isinstance(value, str):
        return value.tolist() if isinstance(value, np.ndarray) else value
    depth_message = f"{subject} is nested deeper than the limit of {MAX_DEPTH} levels."
    try:
        parsed = msgspec.json.decode(value)
    except RecursionError:
        raise DataError(depth_message) from None
    except (ValueError, msgspec.DecodeError) as error:
        if (parsed := _parse_leniently(value)) is None:
            raise DataError(f"{subject} could not be read as JSON: {excerpt(value)} ({error}).") from None
    if isinstance(parsed, list | dict) and value.count("{") + value.count("[") > MAX_DEPTH and too_deep(parsed):
        raise DataError(depth_message)
    return parsed


def parse_if_structure(value: Any) -> Any:
    """Return the list or dict that a text spells out. Unlike `parse_structure`, leave other text as it is."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        with contextlib.suppress(DataError):
            return parse_structure(value, "the value")
    return value


def is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, str) for item in value)


def _parse_leniently(text: str) -> list[Any] | dict[Any, Any] | None:
    """Parse JSON that has NaN in it, or the notation of Python or NumPy. Return None if it is none of those."""
    parsed = None
    with contextlib.suppress(ValueError, RecursionError):
        parsed = json.loads(text)
    if parsed is None and len(text) <= _MAX_LITERAL_EVAL_CHARACTERS:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            parsed = ast.literal_eval(_NUMPY_NOTATION.sub(_as_python_notation, text.strip()))
    return parsed if isinstance(parsed, list | dict) else None


def _as_python_notation(found: re.Match[str]) -> str:
    replacements = {"text": found[0], "gap": ",", "nan": "None"}
    return replacements.get(found.lastgroup or "", "")  # the array wrapper has no group, and is removed


def is_plain_text(value: Any) -> bool:
    """Whether a value is non-blank text that cannot be a chat. It is a fast path that most values take."""
    return type(value) is str and value != "" and not value.isspace() and "{" not in value


def is_chat(value: Any) -> bool:
    """Whether a value is a message or a list of them, perhaps written as text. Other JSON is not a chat."""
    if not isinstance(value, str):
        return value is not None and _holds_messages(value)
    if not (_STARTS_LIKE_MESSAGES.match(value) and _NAMES_A_ROLE.search(value)):
        return False
    try:
        return _holds_messages(parse_structure(value, "the chat"))
    except DataError:
        # Count a broken chat as a chat, so that reading it reports the error and it is not trained on as text.
        return value.rstrip().endswith(("}", "]")) or value.lstrip().startswith("[")


def _holds_messages(value: Any) -> bool:
    """Whether a value is a message, a list that starts with one, or a dict with a key like "messages"."""
    if isinstance(value, list | tuple | np.ndarray):
        return len(value) > 0 and _holds_messages(value[0])
    if not isinstance(value, dict):
        return False
    if "role" in value and "content" in value:
        return True
    if str(value.get("type")) in ("function_call", "reasoning"):  # the items of OpenAI's Responses
        return "call_id" in value or "summary" in value
    keys = set(map(normalize_name, value))
    if not keys.isdisjoint(CHAT_COLUMNS):
        return True
    return not keys.isdisjoint(ROLE_KEYS) and not keys.isdisjoint((*CONTENT_KEYS, *CALLS_KEYS, *WRAPPER_KEYS))

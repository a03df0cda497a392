"""Reading single values: flags, structures that a table holds as text, and the texts inside a structure."""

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

_FLAG_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_SEPARATORS = re.compile(r"[\s-]+")
_MOST_PYTHON_CHARACTERS = 4 << 20
"""Python's parser takes about a hundred bytes of memory for each character."""
_STARTS_LIKE_MESSAGES = re.compile(r"""\s*(?:\[\s*)?\{\s*["']\w+["']\s*:""")
# NumPy writes no commas between items, and Python would join two texts that follow each other into one.
_NUMPY_NOTATION = re.compile(
    r"""(?P<text>'(?:[^'\\]++|\\.)*+'?|"(?:[^"\\]++|\\.)*+"?)"""
    r"""|(?P<gap>(?<=[\]})'"\d.en])\s++(?=[\[{'"\d\-anTFN]))|(?P<nan>nan)|array(?=\()|,\s*+dtype=[\w<']++"""
)
_NAMES_A_ROLE = re.compile(rf"""["'](?:role|from|type)["']\s*:\s*["'](?:{"|".join(ROLES)})["']""", re.IGNORECASE)
# Four words, or a run of a script that is written without spaces.
_PROSE = re.compile(r"(?:[^\W\d_]\S{0,30}\s+){3}[^\W\d_]|[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{6}")
_PROSE_SEARCHED = 400


def folded(name: Any) -> str:
    """A column's or key's name as it is compared: "System Prompt " is "system_prompt"."""
    return _folded(str(name))


@functools.lru_cache(1 << 12)
def _folded(name: str) -> str:
    return _SEPARATORS.sub("_", name.strip().lower())


def as_number(value: Any) -> float | None:
    """A number or flag, however it is spelt: 0, 0.0, "0", false and "No" are all 0. None for anything else."""
    if isinstance(value, int | float | np.number | np.bool_):
        return np.inf if isinstance(value, int) and abs(value) > 2**1000 else float(value)
    if not isinstance(value, str):
        return None
    try:
        return float(value)
    except ValueError:
        return _FLAG_WORDS.get(value.strip().lower())


def as_text(value: Any, name: Any, *, lists: bool = False) -> str:
    """A value that must be text; empty if it is missing. A number is the text that a CSV file would have given.

    Args:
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
    return any(_PROSE.search(text, 0, _PROSE_SEARCHED) for text in texts_in(value))


def texts_in(value: Any) -> Iterator[str]:
    """The texts of a value of any shape. The roles of messages are not among them."""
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
    """A list or mapping, also one that is held as JSON text or as pandas writes it to a table.

    Args:
        subject: What the value is, for the error.
    """
    if not isinstance(value, str):
        return value.tolist() if isinstance(value, np.ndarray) else value
    too_nested = f"{subject} is nested deeper than the limit of {MAX_DEPTH} levels."
    try:
        parsed = msgspec.json.decode(value)
    except RecursionError:
        raise DataError(too_nested) from None
    except (ValueError, msgspec.DecodeError) as error:
        if (parsed := _parse_leniently(value)) is None:
            raise DataError(f"{subject} could not be read as JSON: {excerpt(value)} ({error}).") from None
    if isinstance(parsed, list | dict) and value.count("{") + value.count("[") > MAX_DEPTH and too_deep(parsed):
        raise DataError(too_nested)
    return parsed


def spelt_structure(value: Any) -> Any:
    """The list or mapping that a text spells out. Any other value stays as it is."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        with contextlib.suppress(DataError):
            return parse_structure(value, "the value")
    return value


def is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, str) for item in value)


def _parse_leniently(text: str) -> list[Any] | dict[Any, Any] | None:
    """JSON with NaN in it, or the notation of Python or NumPy."""
    parsed = None
    with contextlib.suppress(ValueError, RecursionError):
        parsed = json.loads(text)
    if parsed is None and len(text) <= _MOST_PYTHON_CHARACTERS:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            parsed = ast.literal_eval(_NUMPY_NOTATION.sub(_as_python_notation, text.strip()))
    return parsed if isinstance(parsed, list | dict) else None


def _as_python_notation(found: re.Match[str]) -> str:
    return {"text": found[0], "gap": ",", "nan": "None"}.get(found.lastgroup or "", "")


def is_plain_text(value: Any) -> bool:
    """A quick check that most values pass: text that is not missing, and cannot be a chat."""
    return type(value) is str and value != "" and not value.isspace() and "{" not in value


def is_chat(value: Any) -> bool:
    """Whether a value is a message or several, also as text. Other JSON, as an answer may well be, is not."""
    if not isinstance(value, str):
        return value is not None and _holds_messages(value)
    if not (_STARTS_LIKE_MESSAGES.match(value) and _NAMES_A_ROLE.search(value)):
        return False
    try:
        return _holds_messages(parse_structure(value, "the chat"))
    except DataError:
        return value.rstrip().endswith(("}", "]")) or value.lstrip().startswith("[")  # reading it names the fault


def _holds_messages(value: Any) -> bool:
    """A message, a list that starts with one, or such a list under a key like "messages"."""
    if isinstance(value, list | tuple | np.ndarray):
        return len(value) > 0 and _holds_messages(value[0])
    if not isinstance(value, dict):
        return False
    if "role" in value and "content" in value:
        return True
    if str(value.get("type")) in ("function_call", "reasoning"):  # the items of OpenAI's Responses
        return "call_id" in value or "summary" in value
    keys = set(map(folded, value))
    if not keys.isdisjoint(CHAT_COLUMNS):
        return True
    return not keys.isdisjoint(ROLE_KEYS) and not keys.isdisjoint((*CONTENT_KEYS, *CALLS_KEYS, *WRAPPER_KEYS))

"""The one error that bad data or settings raise."""

import re
from numbers import Integral

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


class DataError(ValueError):
    """Data, or a setting about it, that cannot be used.

    Args:
        message: The place, the cause and the remedy.
        code: The kind of fault, for code that reacts to some kinds. Messages may change; codes do not.
    """

    def __init__(self, message: str, code: str = "other") -> None:
        self.code = code
        # Messages quote users' data and end up in terminals, where an escape code would be obeyed.
        super().__init__(printable(message))


def printable(text: str) -> str:
    """Return the text with its control characters, line feeds apart, written out as escapes."""
    return _CONTROL_CHARACTERS.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def excerpt(value: object, width: int = 60) -> str:
    """Return a value as an error message quotes it."""
    text = f'"{value}"' if isinstance(value, str) else repr(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def check_choice(option: str, value: object, *choices: object) -> None:
    if value not in choices:
        raise DataError(f"{option} is {excerpt(value)}; expected one of {', '.join(map(excerpt, choices))}.")


def check_count(option: str, value: object, least: int = 1, *, required: bool = False) -> None:
    """Refuse anything but a whole number from `least` up, or None if the option is not `required`."""
    if value is None and not required:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{option} is {excerpt(value)}; expected a whole number of at least {least}.")

"""The errors that several readers raise. None shows a password or a URL's signature."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from litfeed.errors import DataError
from litfeed.sources.rows import TOO_LARGE

_WEB_ADDRESS = re.compile(r"(?P<scheme>https?://)([^/]*@)?(?P<rest>[^?#]*)")


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    """Turn any exception into a `DataError`, since decompressors, network clients and Arrow each raise their own."""
    try:
        yield
    except DataError:
        raise
    except Exception as error:
        raise DataError(
            f"{name} could not be read ({describe_error(error)}). "
            "Check that it can be reached, is complete and is in the format that its name or `format` says."
        ) from error


def describe_error(error: BaseException) -> str:
    """Return the error's type and the start of its message, with URLs redacted."""
    message = re.sub(r"https?://[^\s'\"]+", lambda found: redact_url(found[0]), str(error).strip())
    return f"{type(error).__name__}: {message[:300]}"


def redact_url(location: str) -> str:
    """Remove the user, password and query from a web address. Any other location is returned as it is."""
    found = _WEB_ADDRESS.match(location)
    return found["scheme"] + found["rest"] if found else location


def undecodable(name: str, first_line: int, error: UnicodeDecodeError) -> DataError:
    """Return the error for a bad byte in data that starts on `first_line`."""
    # In UTF-16 and UTF-32 a byte 0x0a need not be a line feed, so those are decoded properly before counting.
    encoding = error.encoding if error.encoding.startswith("utf") else "latin-1"
    line = first_line + error.object[: error.start].decode(encoding, "replace").count("\n")
    return DataError(
        f"{name}, line {line}: byte 0x{error.object[error.start]:02x} cannot be decoded as {error.encoding}. "
        'Set `encoding` to the one the file was saved in, such as "cp1252", "latin-1" or "utf-16".'
    )


def oversized(name: str, line: int) -> DataError:
    """Return the error for a row that has not ended within the size limit."""
    return DataError(f"{name}, line {line}: {TOO_LARGE}. Close its quotes and brackets, or split it into smaller rows.")

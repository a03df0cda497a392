"""The errors that several readers raise. None shows a password or a URL's signature."""

from collections.abc import Iterator
from contextlib import contextmanager

from litfeed.errors import DataError, excerpt
from litfeed.sources.rows import TOO_LARGE
from litfeed.sources.urls import redact_url, redact_urls_in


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
    message = redact_urls_in(" ".join(str(error).split()))
    return f"{type(error).__name__}: {message[:300]}"


def excerpt_without_secrets(value: object) -> str:
    """Like `excerpt`, but URLs are redacted first, since one that has been cut short may not look like one."""
    text = redact_urls_in(f'"{value}"' if isinstance(value, str) else repr(value))
    return excerpt(text, 62)[1:].removesuffix('"')


def not_on_server(url: str) -> DataError:
    return DataError(f"{redact_url(url)} was not found on the server. Check the URL and your credentials.")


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

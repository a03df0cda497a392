"""Answers from the network, kept for the other ranks and for runs without one."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from litfeed.digests import read_record, write_record
from litfeed.errors import DataError
from litfeed.sources.file import describe

log = logging.getLogger(__name__)


def remembered(name: str, record: Path, ask: Callable[[Any], Any], *, refresh: bool) -> Any:
    """What `ask`, given the last answer or None, says now. A `DataError` is an answer; other errors are outages."""
    known = read_record(record)
    if known is not None and not refresh:
        return known
    try:
        answer = ask(known)
    except DataError:
        raise
    except Exception as error:
        cause = describe(error.__cause__ or error)
        if known is None:
            raise DataError(
                f"{name} could not be reached ({cause}), and no earlier run left a record of it. "
                "Check the name, the connection and your credentials."
            ) from error
        log.warning("%s could not be reached (%s); going on with what it held at the last run.", name, cause)
        return known
    if answer != known:
        with contextlib.suppress(OSError):  # without a record, each rank asks for itself
            write_record(record, answer)
    return answer

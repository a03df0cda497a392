"""Keeps answers from the network on disk, for the other ranks and for offline runs."""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from litfeed.digests import read_record, write_record
from litfeed.errors import DataError
from litfeed.sources.errors import describe_error

log = logging.getLogger(__name__)


class Unreachable(DataError):
    """There is no answer from the network, and no record of one."""


def ask_or_recall(name: str, record: Path, ask: Callable[[Any], Any], *, refresh: bool) -> Any:
    """Return the answer of `ask`, or the recorded answer if that will do or the network is down.

    Args:
        name: What is being asked about, for messages.
        record: The file that keeps the answer.
        ask: Gets the recorded answer or None, and returns the current one as plain JSON data. A `DataError` from
            it is passed on. Any other error counts as an outage.
        refresh: Ask even if there is a recorded answer.
    """
    recorded = read_record(record)
    if recorded is not None and not refresh:
        return recorded
    try:
        answer = ask(recorded)
    except DataError:
        raise
    except Exception as error:
        cause = describe_error(error.__cause__ or error)
        if recorded is None:
            raise Unreachable(
                f"{name} could not be reached ({cause}), and no earlier run left a record of it. "
                "Check the name, the connection and your credentials."
            ) from error
        log.warning("%s could not be reached (%s); going on with what it held at the last run.", name, cause)
        return recorded
    if answer != recorded:
        with contextlib.suppress(OSError):  # without a record, each rank asks for itself
            write_record(record, answer)
    return answer

"""Tries a request again while its failure may be a brief outage."""

import logging
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from litfeed.errors import DataError, excerpt
from litfeed.sources.errors import describe_error

T = TypeVar("T")

log = logging.getLogger(__name__)

_DEFAULT_SECONDS = "30"
_SECONDS_WITH_FALLBACK = 1
_LEAST_ATTEMPTS = 3
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504, *range(520, 525))
# The base classes of broken connections in aiohttp, httpx and botocore, by name so that none has to be imported.
_CONNECTION_ERRORS = {
    *("ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError"),
    *("TransportError", "HTTPClientError", "IncompleteReadError"),
}


class RequestFailed(Exception):
    """A request that a server refused, or that could not be made.

    Args:
        message: The cause. It holds no secret.
        status: The HTTP status, if there was an answer.
        retry_after: The seconds that the server asked us to wait.
    """

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


def with_retries(name: str, request: Callable[[], T], *, has_fallback: bool = False) -> T:
    """Return the result of `request`, trying for $LITFEED_RETRY_SECONDS, or only briefly if there is a fallback."""
    import tenacity

    seconds = min(_patience(), _SECONDS_WITH_FALLBACK) if has_fallback else _patience()
    backoff = tenacity.wait_exponential(multiplier=0.25, max=8)

    def wait(state: Any) -> float:
        return min(max(backoff(state), getattr(state.outcome.exception(), "retry_after", 0)), seconds)

    def report(state: Any) -> None:
        cause = describe_error(state.outcome.exception())
        log.warning("%s: %s. Trying again in %.2g s.", name, cause, state.upcoming_sleep)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_outage),
        stop=tenacity.stop_after_attempt(_LEAST_ATTEMPTS) & tenacity.stop_after_delay(seconds),
        wait=wait,
        before_sleep=report,
        reraise=True,
    )
    return retrying(request)


def download_with_retries(name: str, request: Callable[[], T]) -> T:
    """Like `with_retries`, but a failure is a `DataError` that says how to go on."""
    try:
        return with_retries(name, request)
    except Exception as error:
        if is_outage(error):
            remedy = "Run again once the server is back, or raise LITFEED_RETRY_SECONDS to wait longer"
        elif not isinstance(error, DataError) and (status_of(error) or isinstance(error, RequestFailed)):
            remedy = "Check the address and your credentials, which may have expired, and run again"
        else:
            raise
        cause = describe_error(error)
        raise DataError(
            f"{name} could not be read ({cause}). {remedy}; finished shards are kept.", "download"
        ) from None


def is_outage(error: BaseException) -> bool:
    """Whether trying again may help."""
    if isinstance(error, DataError):
        return False
    if status := status_of(error):
        return status in _PASSING_STATUSES
    if isinstance(error, RequestFailed):
        return False
    causes = list(_causes(error))
    if any(map(_is_lasting, causes)):
        return False
    return any(base.__name__ in _CONNECTION_ERRORS for cause in causes for base in type(cause).__mro__)


def status_of(error: BaseException) -> int | None:
    """Return the HTTP status behind an error of ours, aiohttp, httpx or botocore."""
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(response, dict):
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        else:
            status = getattr(response, "status_code", None) or getattr(cause, "status", None)
        if isinstance(status, int) and status >= 400:
            return status
    return None


def _is_lasting(error: BaseException) -> bool:
    is_unknown_host = isinstance(error, socket.gaierror) and error.errno == socket.EAI_NONAME
    is_offline_mode = type(error).__name__ == "OfflineModeIsEnabled"
    return is_unknown_host or is_offline_mode or isinstance(error, ssl.SSLCertVerificationError)


def _causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = cause.__cause__ or (None if cause.__suppress_context__ else cause.__context__)


def _patience() -> float:
    seconds = os.environ.get("LITFEED_RETRY_SECONDS") or _DEFAULT_SECONDS
    if not seconds.replace(".", "", 1).isdecimal():
        raise DataError(f"LITFEED_RETRY_SECONDS is {excerpt(seconds)}; expected a number of seconds, such as 300.")
    return float(seconds)

"""Requests for a file at an http(s) URL.

They go through fsspec's session, and so follow its configuration. Its own methods are not used: they re-quote a signed
URL, report any failure as "not found", and do not show the headers of a download.
"""

import re
import string
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

from litfeed.sources.download import Response, Version
from litfeed.sources.errors import describe_error
from litfeed.sources.part import CHUNK_BYTES
from litfeed.sources.retry import RequestFailed, is_outage, status_of
from litfeed.sources.urls import redact_url

T = TypeVar("T")

_CONNECT_SECONDS = 20
_STALL_SECONDS = 60
_CONTENT_RANGE = re.compile(r"bytes (?P<start>\d+)-\d+/(?P<size>\d+)?")
_ASKS_TO_WAIT = (429, 503)


class WebServer:
    """The `Server` of one URL.

    Args:
        url: Sent as it is given.
        answers_head: Whether HEAD works and tells the size. Many signed URLs allow only GET.
    """

    def __init__(self, url: str, answers_head: bool = True) -> None:
        self.url = url
        self.answers_head = answers_head

    def describe(self, known: Version | None = None) -> tuple[Version, Response | None]:
        """Return the file's version. If asking for it started a download of the whole file, return that too."""
        try:
            version = self._head()
            if known and version.matches(known):
                return known, None
            if version.size is not None or version.content_encoding:
                return version, None
        except (RequestFailed, ConnectionError) as error:
            if status_of(error) in _ASKS_TO_WAIT:
                raise
        self.answers_head = False
        if_changed = {"If-None-Match": known.tags["ETag"]} if known and "ETag" in known.tags else {}
        try:
            response = self.get(0, 1, if_changed)
        except RequestFailed as error:
            if known and error.status == 304:
                return known, None
            if error.status == 416:  # the file is empty
                return Version(size=0), None
            raise
        if not response.is_range:
            return response.version, response
        response.close()
        return response.version, None

    def current_version(self) -> Version | None:
        try:
            return self._head() if self.answers_head else None
        except RequestFailed as error:
            if error.status in (401, 403):  # the signature may have expired during a long download
                return None
            raise

    def get(self, start: int, stop: int | None, headers: Mapping[str, str] | None = None) -> Response:
        answer = self._request("GET", {**range_header(start, stop), **(headers or {})})
        loop = _file_system().loop

        def blocks() -> Iterator[bytes]:
            while block := _run(lambda: answer.content.read(CHUNK_BYTES)):
                yield block

        return as_response(
            answer.status, answer.headers, start, blocks(), lambda: loop.call_soon_threadsafe(answer.close)
        )

    def _head(self) -> Version:
        answer = self._request("HEAD", {})
        response = as_response(answer.status, answer.headers, 0, iter(()), lambda: None)
        version = response.version
        # Some servers give the length of the empty answer to HEAD, and not the file's.
        return Version(version.tags, version.size or None, version.content_encoding)

    def _request(self, method: str, headers: Mapping[str, str]) -> Any:
        import yarl

        file_system = _file_system()
        # A server that stores a file as gzip would unpack it for a client that does not accept that.
        accepted = "gzip" if redact_url(self.url).endswith(".gz") else "identity"
        options = dict(file_system.kwargs)
        options["headers"] = {**options.get("headers", {}), "Accept-Encoding": accepted, **headers}

        async def request() -> Any:
            # Only what cannot be sent at all is quoted, such as a space.
            url = yarl.URL(quote(self.url, safe=string.punctuation), encoded=True)
            if not (host := yarl.URL(self.url).raw_host or "").isascii() or host.startswith("xn--"):
                url = url.with_host(host)
            return await (await file_system.set_session()).request(method, url, **options)

        return _run(request)


def range_header(start: int, stop: int | None) -> dict[str, str]:
    if stop is None:
        return {"Range": f"bytes={start}-"} if start else {}
    return {"Range": f"bytes={start}-{stop - 1}"}


def as_response(
    status: int, headers: Mapping[str, str], start: int, blocks: Iterator[bytes], close: Callable[[], Any]
) -> Response:
    """Interpret the answer to a request for the bytes from `start`. Raise `RequestFailed` if it does not hold them."""
    if status not in (200, 203, 206):
        close()
        wait = headers.get("Retry-After", "")
        raise RequestFailed(f"the server answered HTTP {status}", status, int(wait) if wait.isdecimal() else 0)
    length = headers.get("Content-Length", "")
    size = int(length) if length.isdecimal() else None
    marks_its_end = size is not None or "chunked" in headers.get("Transfer-Encoding", "").lower()
    if status == 206:
        span = _CONTENT_RANGE.match(headers.get("Content-Range", ""))
        if span is None or int(span["start"]) != start:
            close()
            raise RequestFailed("the server sent another range than was asked for")
        size = int(span["size"]) if span["size"] else None
    content_encoding = headers.get("Content-Encoding", "").lower().replace("identity", "")
    return Response(Version.of(headers, size, content_encoding), blocks, close, status == 206, marks_its_end)


def _file_system() -> Any:
    import aiohttp
    import fsspec

    options = {
        # aiohttp's default gives up on any download after five minutes, however well it is going.
        "timeout": aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_STALL_SECONDS),
        "trust_env": True,
        "auto_decompress": False,  # sizes and ranges count the bytes as they are sent
        "requote_redirect_url": False,
    }
    return fsspec.filesystem("http", client_kwargs=options)


def _run(step: Callable[[], Awaitable[T]]) -> T:
    """Run a step of a request. aiohttp's own errors are not passed on, since they quote the URL."""
    from fsspec.asyn import sync

    try:
        return sync(_file_system().loop, step)
    except Exception as error:
        kind = ConnectionError if is_outage(error) else RequestFailed
        raise kind(describe_error(error)) from None

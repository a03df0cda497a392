"""Keeps the secrets of a URL out of messages, saved settings and cache keys.

URLs are taken apart with a pattern, since `urlsplit` shows half of a password that holds a "/" as the host.
"""

import re
from typing import NamedTuple

from litfeed.errors import DataError

MASK = "REDACTED"

_SCHEME = r"[A-Za-z][A-Za-z0-9+]*://"
# The second form of `login` has a password with a character that should have been percent-encoded.
_URL = re.compile(rf"(?P<scheme>{_SCHEME})(?P<login>[^/?#]*@|[^/:?#\[]*:(?!\d*(?:[/?#]|$)).*@)?(?P<rest>.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(rf"{_SCHEME}\S*[^\s'\".,:;)\]}}]")

# Parameters that prove the right to read a file, and never choose one.
_SIGNATURE = re.compile(r"x-(amz|goog|oss)-.*|signature|sig|key-pair-id|\w*access(key)?id", re.IGNORECASE)
# These belong to a signature too, but only beside one: Azure's, then CloudFront's and Google's.
_BESIDE_SIGNATURE = re.compile(r"s[veprts]|spr|sip|srt|sdd|sk(oid|tid|[tesv])|policy|keyname|expires", re.IGNORECASE)
# Parameters that usually hold a credential, though a server may also choose the file by them.
_TOKEN = re.compile(
    r".*(token|secret|password|api[-_]?key|access[-_]?key|credentials?)|auth|jwt|key|hmac|md5|exp|expires|expiry",
    re.IGNORECASE,
)
# Saved settings keep these, so that they run again. Any other parameter may be a secret.
_HARMLESS = re.compile(
    r"(alt|config|dl|download|export|file|filename|format|gid|inline|lang|name|output|page|part|raw|ref|revision"
    r"|shard|split|subset|version|versionid)(=.*)?|[^=]*=(true|false|\d{0,2})",
    re.IGNORECASE,
)


class _Pieces(NamedTuple):
    scheme: str
    """With its "://"."""
    login: str
    """With its "@", or empty."""
    address: str
    """The host and the path."""
    parameters: list[str]

    def joined(self) -> str:
        query = "?" + "&".join(self.parameters) if self.parameters else ""
        return self.scheme + self.login + self.address + query


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def redact_url(location: str) -> str:
    """Return a URL with no user, password or query, for messages. Any other location is returned as it is."""
    if not is_url(location):
        return location
    pieces = _split(location)
    return pieces.scheme + pieces.address


def redact_urls_in(text: str) -> str:
    return _URL_IN_TEXT.sub(lambda found: redact_url(found[0]), text)


def mask_url(location: str) -> str:
    """Return a URL with `MASK` in place of all that may be secret, for settings that are saved."""
    if not is_url(location):
        return location
    pieces = _split(location)
    masked = pieces._replace(login=pieces.login and f"{MASK}@", parameters=list(map(_mask, pieces.parameters)))
    return location if masked == pieces else masked.joined()


def check_url(url: str) -> None:
    """Raise a `DataError` for a URL whose credentials cannot be used."""
    pieces = _split(url)
    if pieces.login == f"{MASK}@" or any(each.rpartition("=")[2] == MASK for each in pieces.parameters):
        raise DataError(
            f"{redact_url(url)}: its password or token was replaced with {MASK} when these settings were saved. "
            "Give the whole URL again, for example with --data.source URL after --config."
        )
    if pieces.login and not is_web(url):
        raise DataError(
            f"{redact_url(url)}: only an http(s) URL can hold a password. Remove it, and give the credentials in "
            "the environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in fsspec's configuration."
        )
    if set(pieces.login) & set("/?#"):
        raise DataError(f'{redact_url(url)}: the password holds "/", "?" or "#". Write them as %2F, %3F and %23.')


def without_signature(url: str) -> str:
    """Return a URL with no password or signature. URLs that are equal after this name the same file."""
    pieces = _split(url)
    is_signed = any(_name(each).lower().endswith(("sig", "signature")) for each in pieces.parameters)
    kept = [
        each
        for each in pieces.parameters
        if not (_SIGNATURE.fullmatch(_name(each)) or (is_signed and _BESIDE_SIGNATURE.fullmatch(_name(each))))
    ]
    return pieces._replace(login=re.sub(":.*@", "@", pieces.login), parameters=kept).joined()


def without_credentials(url: str) -> str:
    """Return a URL with no user or token either. URLs that are equal after this most likely name the same file."""
    pieces = _split(without_signature(url))
    kept = [each for each in pieces.parameters if not _TOKEN.fullmatch(_name(each))]
    return pieces._replace(login="", parameters=kept).joined()


def url_under(folder: str, name: str) -> str:
    """Return the URL of a file in a folder on the web, with the folder's credentials and query."""
    pieces = _split(folder)
    return pieces._replace(address=f"{pieces.address.rstrip('/')}/{name}").joined()


def _split(url: str) -> _Pieces:
    found = _URL.fullmatch(url)
    assert found is not None
    scheme, login, rest = found["scheme"], found["login"] or "", found["rest"]
    if is_web(url):
        rest = rest.partition("#")[0]
    elif ":" not in login:  # as in abfs://container@account
        login, rest = "", login + rest
    address, _, query = rest.partition("?")
    if not is_web(url) and "=" not in query:  # in a bucket, "?" is a wildcard
        return _Pieces(scheme, login, rest, [])
    return _Pieces(scheme, login, address, query.split("&") if query else [])


def _name(parameter: str) -> str:
    return parameter.partition("=")[0]


def _mask(parameter: str) -> str:
    if _HARMLESS.fullmatch(parameter) and not is_url(parameter.partition("=")[2]):
        return parameter
    name, _, value = parameter.partition("=")
    return f"{name}={MASK}" if value.strip("=") else MASK  # a bare token may end in base64's padding

"""Content hashes of files, remembered so that a warm start reads no file twice."""

import contextlib
import hashlib
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import xxhash

# File times move in clock ticks, so a write within the tick of the last one would leave the stamp as it was.
_TICK_NS = 10_000_000


def digest(*values: Any) -> str:
    """A hash of plain values: strings, bytes, numbers (numpy's too), and lists and dicts of them."""
    return xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode(values, enc_hook=lambda value: value.tolist()))


def stamp(path: Path) -> list[int]:
    """What changes whenever a file does. The ctime is there because, unlike the mtime, no program can set it back."""
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def hash_file(path: Path) -> Any:
    """Return an XXH3 hasher that has read the file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128)


def file_digests(paths: Sequence[Path], memo: Path) -> list[str]:
    """The content hash of each file. Only files whose stamp differs from the one in `memo` are read."""
    known = read_record(memo) or {}
    current = {}
    for path in paths:
        now = stamp(path)
        if (seen := known.get(str(path))) is None or seen[0] != now:
            _wait_for_tick(now[-1])
            seen = [now, hash_file(path).hexdigest()]
        current[str(path)] = seen
    if current != known:
        with contextlib.suppress(OSError):  # a read-only cache still serves; it only hashes again
            write_record(memo, current)
    return [current[str(path)][1] for path in paths]


def remember_digests(paths: Sequence[Path], digests: Sequence[str], memo: Path) -> None:
    """Note the hashes of files that have just been written, so that `file_digests` need not read them."""
    stamps = list(map(stamp, paths))
    _wait_for_tick(max((own[-1] for own in stamps), default=0))
    write_record(memo, {str(path): seen for path, *seen in zip(paths, stamps, digests, strict=True)})


def _wait_for_tick(changed_ns: int) -> None:
    age = time.time_ns() - changed_ns
    if 0 <= age < _TICK_NS:
        time.sleep((_TICK_NS - age) / 1e9)


def write_record(path: Path, record: Any) -> None:
    """Write JSON with its own checksum, by rename, so that a reader finds the old record or the new one."""
    body = msgspec.json.encode(record)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex}")
    write_new_file(draft, b'{"checksum":"%s","record":%s}' % (digest(body).encode(), body))
    draft.replace(path)


def write_new_file(path: Path, data: bytes) -> None:
    """Write a file that is no more readable than its folder."""
    path.touch(path.parent.stat().st_mode & 0o666)
    path.write_bytes(data)


def read_record(path: Path) -> Any:
    """What `write_record` wrote, or None if the file is missing, damaged or another user's."""
    try:
        sealed = msgspec.json.decode(path.read_bytes(), type=_Sealed)
    except (FileNotFoundError, NotADirectoryError, PermissionError, UnicodeDecodeError, msgspec.DecodeError):
        return None
    return msgspec.json.decode(sealed.record) if digest(bytes(sealed.record)) == sealed.checksum else None


class _Sealed(msgspec.Struct):
    checksum: str
    record: msgspec.Raw

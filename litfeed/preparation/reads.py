"""Noticing which files and environment variables a user's code reads, and whether they have changed since.

Files are seen through Python's audit events, so one that a C or Rust library opens by itself is missed.
"""

import functools
import hashlib
import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from litfeed.digests import digest, hash_file, stamp
from litfeed.fingerprint import LIBRARY_FOLDERS, is_users_module

_FILE_EVENTS = frozenset(["open", "os.listdir", "os.scandir", "sqlite3.connect"])
_NOT_DATA = ("/proc/", "/sys/", "/dev/", *LIBRARY_FOLDERS)
# These modules read files for Python's own purposes: imports, tracebacks and clearing up.
_MACHINERY = ("importlib._", "_frozen_importlib", "importlib.metadata", "linecache", "tempfile")
# The ranks of one job must find the same entry, although these differ among them.
_PER_RANK = re.compile(r"(.*_)?RANK|SLURM_(PROC|LOCAL|NODE)ID|CUDA_VISIBLE_DEVICES")
_MOST_HASHED_BYTES = 256 << 20
# File times are coarse, so a file as young as this could be written again and keep its stamp.
_YOUNG_NS = 2 * 10**9
_MOST_CARRIED_FILES = 64
_MISSING = "missing"

_watching: "Reads | None" = None


class FileState(NamedTuple):
    """A file or folder as it was when it was read. It is unchanged if either field is."""

    stamp: list[int] | None
    digest: str | None
    """Of a file's bytes or of the names in a folder. None for a file that is too large to hash."""


class Reads:
    """Gathers what is read inside `watch()`.

    Code often loads a table at its first call, and keeps it. So the variables, and the first files, count for all that
    is encoded later too.
    """

    def __init__(self) -> None:
        self._variables: set[str] = set()
        self._recent_files: dict[str, FileState | None] = {}
        self._first_files: dict[str, FileState] = {}
        self._written_files: set[str] = set()
        self._written_variables: set[str] = set()
        self._other_threads: set[int | None] = set()
        self._copies_environment = False

    @contextmanager
    def watch(self) -> Iterator[None]:
        global _watching
        _install_audit_hook()
        self._other_threads = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        self._copies_environment = False
        outer, environ_class = _watching, type(os.environ)
        _watching, os.environ.__class__ = self, _WatchedEnviron  # reading a variable raises no audit event
        try:
            yield
        finally:
            _watching, os.environ.__class__ = outer, environ_class

    def variables(self) -> dict[str, str]:
        return variable_hashes(self._variables - self._written_variables)

    def take_files(self) -> dict[str, FileState]:
        """Return the files that were read since the last call, without those that the code itself writes."""
        files = {}
        for path, state in self._recent_files.items():
            if state is None or path in self._written_files:
                continue
            is_temporary = state.digest != _MISSING and not os.path.lexists(path)
            if not is_temporary:
                files[path] = state
                if path in self._first_files or len(self._first_files) < _MOST_CARRIED_FILES:
                    self._first_files[path] = state
        self._recent_files = {}
        return files

    def first_files(self) -> dict[str, FileState]:
        return {path: state for path, state in self._first_files.items() if path not in self._written_files}

    def _note_file(self, path: str, is_written: bool) -> None:
        if is_written:
            self._written_files.add(path)
        if path in self._recent_files or path in self._written_files or threading.get_ident() in self._other_threads:
            return
        if str(Path(path).absolute()).startswith(_NOT_DATA) or any(name.startswith(_MACHINERY) for name in _callers()):
            return
        self._recent_files[path] = None  # hashing the file opens it, which leads here again
        self._recent_files[path] = _state_of(path, self._first_files.get(path))

    def _note_variable(self, name: str) -> None:
        """What libraries read, such as a number of threads, differs between machines and seldom bears on examples."""
        if name in self._variables or self._copies_environment or threading.get_ident() in self._other_threads:
            return
        reader = next((each for each in _callers() if each.partition(".")[0] not in sys.stdlib_module_names), None)
        if reader is not None and is_users_module(reader) and not _PER_RANK.fullmatch(name):
            self._variables.add(name)


def variable_hashes(names: Iterable[str]) -> dict[str, str]:
    """Return a one-way hash of each variable's present value, which may be a secret."""
    return {name: hashlib.sha256(repr(os.environ.get(name)).encode()).hexdigest() for name in sorted(names)}


def has_changed(path: str, then: FileState) -> bool:
    now = _state_of(path, then)
    return now is not then and (now is None or now.digest is None or now.digest != then.digest)


def _state_of(name: str, known: FileState | None) -> FileState | None:
    """Return None for a pipe or a device, which cannot be read twice."""
    path = Path(name)
    try:
        now = stamp(path)
        if known is not None and known.stamp == now:
            return known
        trusted_stamp = now if time.time_ns() - now[-1] > _YOUNG_NS else None
        if path.is_dir():
            return FileState(trusted_stamp, digest(sorted(os.fsencode(each.name) for each in path.iterdir())))
        if not path.is_file():
            return None
        if now[0] > _MOST_HASHED_BYTES:
            return FileState(now, None)
        return FileState(trusted_stamp, hash_file(path).hexdigest())
    except (OSError, ValueError):
        return FileState(None, _MISSING)


def _callers() -> Iterator[str]:
    """Yield the module of each calling frame, from the innermost up to where litfeed called the user's code."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module == "litfeed.preparation.tracing":
            return
        if module != __name__:
            yield module
        frame = frame.f_back


@functools.cache
def _install_audit_hook() -> None:
    """A hook cannot be removed, so there is one, and only in a process that runs a user's code."""
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if _watching is None or event not in _FILE_EVENTS or isinstance(arguments[0], int):
        return
    path = os.fsdecode(arguments[0] or ".")
    if event == "sqlite3.connect":
        path = path.removeprefix("file:").partition("?")[0]
    _watching._note_file(path, is_written=event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))


class _WatchedEnviron(os._Environ):
    def __getitem__(self, name: str) -> Any:
        if _watching is not None:
            _watching._note_variable(name)
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        if _watching is not None:
            _watching._written_variables.add(name)
        super().__setitem__(name, value)

    def __iter__(self) -> Iterator[str]:
        """A copy of the environment, as for a subprocess, reads every variable and shows nothing about any."""
        if _watching is not None:
            _watching._copies_environment = True
        return super().__iter__()

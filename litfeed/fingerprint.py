"""Hashing a user's code and settings for cache keys, with the same result in every process."""

import contextlib
import dis
import functools
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from litfeed.digests import digest

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(value: Any) -> str:
    """Return a hash that changes with the value's code, its settings, and the helpers and constants that it uses.

    Moving the code or editing its comments changes nothing. Code from an installed library is hashed by its name
    only, unless the value itself comes from that library.
    """
    inner = value.func if isinstance(value, functools.partial) else value
    return digest(_Describer(home=_package(inner)).describe(value))


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


class _Describer:
    """Turns a value into nested lists of strings and bytes that can be hashed.

    Args:
        home: The package that the value comes from. Its code is read even if it is an installed library.
    """

    def __init__(self, home: str) -> None:
        self.home = home
        self.seen: dict[int, Any] = {}

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | complex | str | Enum | PurePath | range):
            return repr(value)
        if isinstance(value, bytes):
            return value
        if isinstance(value, tuple):
            return [self.describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(item)) for item in value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if id(value) in self.seen:
            return ["seen", self.seen[id(value)][0]]
        self.seen[id(value)] = len(self.seen), value  # keep it alive, or a later value could reuse its id
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, list):
            return self.describe(tuple(value))
        if isinstance(value, Mapping):
            return self.describe(tuple(value.items()))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, self.describe(value.co_consts)]
        if isinstance(value, functools.partial):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, functools.cached_property):
            return self.describe(value.func)
        if isinstance(value, FunctionType) and self._is_users(value):
            return self._describe_function(value)
        if isinstance(value, type) and self._is_users(value):
            members = {name: member for name, member in vars(value).items() if _is_behaviour(name)}
            return self.describe((value.__bases__, members))
        if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            return self.describe(getattr(value, "__wrapped__", wrapped))
        if isinstance(value, ModuleType | type) or inspect.isroutine(value):
            owner = getattr(value, "__self__", None)  # for a bound builtin, such as "{}!".format
            name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
            return [_package(value), name, self.describe(None if isinstance(owner, ModuleType) else owner)]
        return [self.describe(type(value)), self.describe(self._state(value))]

    def _describe_function(self, function: FunctionType) -> Any:
        """Describe the bytecode, the defaults, and every global, closure variable and import that it uses."""
        names = sorted(set(_names(function.__code__, "LOAD_GLOBAL", "LOAD_NAME")))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        used += [cell.cell_contents for cell in function.__closure__ or ()]
        used += [*_imported(function), getattr(function, "registry", None)]  # the overloads of a singledispatch
        attributes = sorted(set(_names(function.__code__, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")))
        visited = set()
        for module in used:  # the list grows in the loop, which follows `package.module.helper` to its end
            if isinstance(module, ModuleType) and module not in visited and self._is_users(module):
                visited.add(module)
                used += [vars(module)[name] for name in attributes if name in vars(module)]
        return self.describe((function.__code__, function.__defaults__, function.__kwdefaults__, tuple(used)))

    def _state(self, value: Any) -> Any:
        """Return the settings that an instance holds."""
        if hasattr(value, "__dict__") and (self._is_users(type(value)) or _package(type(value)) == "litfeed"):
            return vars(value)
        if hasattr(value, "backend_tokenizer"):  # a tokenizer, whose other state changes as it is used
            return [sorted(value.get_vocab().items()), value.chat_template]
        if _package(type(value)) == "torch" and hasattr(value, "tolist"):  # a tensor's pickle has its address
            return value.detach().cpu().double().numpy().tobytes()
        try:
            reduced = value.__reduce_ex__(2)
        except (TypeError, RuntimeError):  # unpicklable, such as a lock or an open file, which holds no settings
            return None
        return reduced if isinstance(reduced, str) else [*reduced[1:3], *(list(more or ()) for more in reduced[3:5])]

    def _is_users(self, value: Any) -> bool:
        """Return whether the value is the user's own code, which is hashed by content and not by name."""
        package = _package(value)
        if package == "litfeed" or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in (self.home, "__main__") or not file.startswith(_LIBRARY_FOLDERS)


def _imported(function: FunctionType) -> list[ModuleType]:
    """Import and return the modules that a function imports inside its body."""
    modules = []
    members = sorted(set(_names(function.__code__, "IMPORT_FROM")))
    for name in sorted(set(_names(function.__code__, "IMPORT_NAME"))):
        for level in range(3):  # try an absolute import, then `from .` and `from ..`
            with contextlib.suppress(ImportError, KeyError, ValueError):
                modules.append(__import__(name, function.__globals__, None, members or ["__name__"], level))
                break
    return modules


def _names(code: CodeType, *operations: str) -> Iterator[str]:
    """Yield the names that these bytecode operations refer to, in nested functions too."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)


def _is_behaviour(name: str) -> bool:
    """Return whether a class member can affect results, unlike bookkeeping such as `__doc__` or `__module__`."""
    return name in ("__init__", "__post_init__", "__call__") or not name.startswith(("__", "_abc_"))

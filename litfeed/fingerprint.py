"""Hashing a user's code and settings for cache keys, with the same result in every process.

No hash of code is complete, so `preparation/tracing.py` also checks what the code does.
"""

import contextlib
import copyreg
import dis
import functools
import inspect
import random
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from litfeed.digests import digest

LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())

_PLAIN_TYPES = {type(None), bool, int, float, str}
_LIGHTNING = ("lightning", "lightning_fabric", "pytorch_lightning")
# Their state is the process's, and no setting of the code that draws from them.
_GLOBAL_GENERATORS = (random.random.__self__, np.random.random.__self__)  # type: ignore[attr-defined]


class Survey(NamedTuple):
    """What a walk through a value, and through all that it refers to, has found."""

    fingerprint: str
    has_outside_code: bool
    """Whether it holds code that is neither litfeed's nor Python's."""
    has_generator: bool
    """Whether it holds a random generator of its own."""


def fingerprint(value: Any) -> str:
    """Return a hash that changes with the value's code, its settings, and the helpers and constants that it uses.

    Moving the code or editing its comments changes nothing. Code from an installed library is hashed by its name
    only, unless the value itself comes from that library.
    """
    return survey(value).fingerprint


def survey(value: Any) -> Survey:
    inner = value.func if isinstance(value, functools.partial) else value
    describer = _Describer(home=_package(inner))
    description = [describer.describe(value), describer.describe_used_members()]
    return Survey(digest(description), describer.has_outside_code, describer.has_generator)


def is_users_module(name: str) -> bool:
    """Return whether a module is the user's own, and not part of Python, litfeed or an installed library."""
    package = name.partition(".")[0]
    if _is_built_in(package):
        return False
    file = getattr(sys.modules.get(name) or sys.modules.get(package), "__file__", None) or ""
    return package == "__main__" or not file.startswith(LIBRARY_FOLDERS)


def _is_built_in(package: str) -> bool:
    return package == "litfeed" or package in sys.stdlib_module_names


def _package(value: Any) -> str:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


class _Describer:
    """Turns a value into nested lists of strings and bytes that can be hashed.

    A user's module, and an object of Lightning's such as a DataModule, hold much that has no bearing on the examples
    and differs from run to run. Of such a *namespace*, only the members that the code names are described.

    Args:
        home: The package that the value comes from. Its code is read even if it is an installed library.
    """

    def __init__(self, home: str) -> None:
        self.home = home
        self.seen: dict[int, Any] = {}
        self.namespaces: list[Any] = []
        self.attribute_names: set[str] = set()
        self.string_constants: set[str] = set()
        self.has_outside_code = self.has_generator = False

    def describe(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | complex | str | PurePath | range):
            return repr(value)
        if isinstance(value, Enum):
            return [type(value).__name__, value.name, self.describe(value.value)]
        if isinstance(value, bytes):
            return value
        if isinstance(value, tuple):
            items = repr(tuple(value)) if set(map(type, value)) <= _PLAIN_TYPES else list(map(self.describe, value))
            return items if type(value) is tuple else [self.describe(type(value)), items]
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(item)) for item in value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if id(value) in self.seen:
            return ["seen", self.seen[id(value)][0]]
        self.seen[id(value)] = len(self.seen), value  # keep it alive, or a later value could reuse its id
        return self._describe_object(value)

    def describe_used_members(self) -> list[Any]:
        """Describe the named members of the namespaces. A member can be code, which names further ones."""
        described: dict[tuple[int, str], Any] = {}
        while True:
            wanted = [
                (number, name)
                for number, namespace in enumerate(self.namespaces)
                for name in sorted(self._names_used_of(namespace))
                if (number, name) not in described
            ]
            if not wanted:
                return [[*key, description] for key, description in described.items() if description]
            for number, name in wanted:
                described[number, name] = [self.describe(each) for each in self._members(self.namespaces[number], name)]

    def _names_used_of(self, namespace: Any) -> set[str]:
        if isinstance(namespace, Mapping):  # `hparams`
            return self.attribute_names | self.string_constants
        return self.attribute_names

    def _members(self, namespace: Any, name: str) -> list[Any]:
        """Return what the name stands for in a namespace and in its classes. No property is run."""
        in_classes = [(owner, vars(owner)[name]) for owner in type(namespace).__mro__ if name in vars(owner)]
        members = [member for owner, member in in_classes if self._is_users(owner)]
        for _, member in in_classes:
            if isinstance(member, functools.cached_property):  # its value is there only once it has been used
                return members
            if isinstance(member, property) and isinstance(member.fget, FunctionType):
                self.attribute_names.update(_attribute_names(member.fget.__code__))
        own = namespace if isinstance(namespace, Mapping) else getattr(namespace, "__dict__", {})
        if name in own and name != "trainer":
            members.append(own[name])
        return members

    def _describe_object(self, value: Any) -> Any:
        if isinstance(value, type) or inspect.isroutine(value):
            self.has_outside_code |= not _is_built_in(_package(value))
        if self._is_namespace(value):
            self.namespaces.append(value)
            return "namespace"
        if type(value) is list:
            return self.describe(tuple(value))
        if type(value) is dict:
            return self.describe((tuple(value), tuple(value.values())))
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, value.co_varnames, self.describe(value.co_consts)]
        if isinstance(value, functools.partial | functools.partialmethod):
            return self.describe((value.func, value.args, value.keywords))
        if isinstance(value, MethodType):
            return self.describe((value.__func__, value.__self__))
        if isinstance(value, property):
            return self.describe(value.fget)
        if isinstance(value, functools.cached_property):
            return self.describe(value.func)
        if isinstance(value, FunctionType) and hasattr(value, "dispatch") and hasattr(value, "registry"):
            return self.describe(value.registry)  # a `singledispatch`, whose cache fills as it is called
        if isinstance(value, FunctionType) and self._is_users(value):
            return self._describe_function(value)
        if isinstance(value, type) and self._is_users(value):
            members = {name: member for name, member in vars(value).items() if _is_behaviour(name, member)}
            return self.describe((value.__bases__, members))
        if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            return self.describe(getattr(value, "__wrapped__", wrapped))
        if isinstance(value, ModuleType | type) or inspect.isroutine(value):
            owner = getattr(value, "__self__", None)  # for a bound builtin, such as "{}!".format
            name = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
            return [_package(value), name, self.describe(None if isinstance(owner, ModuleType) else owner)]
        return [self.describe(type(value)), self.describe(self._state(value))]

    def _describe_function(self, function: FunctionType) -> Any:
        """Describe the bytecode, defaults and attributes, and every global, closure variable and import in use."""
        code = function.__code__
        names = sorted(set(_names(code, "LOAD_GLOBAL", "LOAD_NAME")))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # the variable has no value yet
                used.append(cell.cell_contents)
        used += _imported(function)
        strings = {constant for constant in _names(code, "LOAD_CONST") if isinstance(constant, str)}
        self.string_constants |= strings
        self.attribute_names.update(_attribute_names(code), strings if "getattr" in names else ())
        return self.describe((code, function.__defaults__, function.__kwdefaults__, vars(function), tuple(used)))

    def _state(self, value: Any) -> Any:
        """Return the settings that an instance holds."""
        if any(value is generator for generator in _GLOBAL_GENERATORS) or _package(value) == "logging":
            return None
        if _package(type(value)) == "os":  # `environ`, of which only the variables that are read count
            return None
        self.has_generator |= type(value).__name__ in ("Random", "SystemRandom", "RandomState", "Generator")
        is_own = self._is_users(type(value)) or _package(type(value)) == "litfeed"
        attributes = getattr(value, "__dict__", None) if is_own else None
        if isinstance(value, Mapping) and (attributes is None or isinstance(value, dict)):
            return dict(value.items()), getattr(value, "default_factory", None), attributes
        if isinstance(value, list):
            return list(value), attributes
        if hasattr(type(value), "backend_tokenizer"):  # a tokenizer, whose other state changes as it is used
            return [dict(sorted(value.get_vocab().items())), value.chat_template]
        if attributes is not None:
            return attributes
        if _package(type(value)) == "torch" and hasattr(value, "tolist"):  # a tensor's pickle has its address
            return value.detach().cpu().double().numpy().tobytes()
        try:
            reduce = copyreg.dispatch_table.get(type(value))  # where a `regex` pattern says how it is pickled
            reduced: Any = reduce(value) if reduce else value.__reduce_ex__(2)
        except (TypeError, RuntimeError):  # unpicklable, such as a lock or an open file, which holds no settings
            return None
        return reduced if isinstance(reduced, str) else [*reduced[1:3], *(list(more or ()) for more in reduced[3:5])]

    def _is_namespace(self, value: Any) -> bool:
        if isinstance(value, ModuleType):
            return self._is_users(value)
        return any(_package(base) in _LIGHTNING for base in type(value).__mro__)

    def _is_users(self, value: Any) -> bool:
        """Return whether the value is the user's own code, which is hashed by content and not by name."""
        package = _package(value)
        return not _is_built_in(package) and (package == self.home or is_users_module(package))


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


def _attribute_names(code: CodeType) -> Iterator[str]:
    names = _names(code, "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
    return (name for name in names if name not in ("__init__", "__dict__", "__class__"))


def _names(code: CodeType, *operations: str) -> Iterator[Any]:
    """Yield what these bytecode operations refer to, in nested functions too."""
    yield from (step.argval for step in dis.get_instructions(code) if step.opname in operations)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant, *operations)


def _is_behaviour(name: str, member: Any) -> bool:
    """Return whether a class member can affect results, unlike bookkeeping such as `__doc__` or `__module__`."""
    if name.startswith("__"):
        return isinstance(member, FunctionType) and not name.startswith("__annotate")
    return not name.startswith("_abc_")

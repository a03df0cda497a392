"""Lets a class declare keyword options as annotated attributes, and documents the inherited ones in its docstring."""

import dataclasses
import inspect
import operator
import re
from typing import Any, ClassVar, dataclass_transform, get_origin

_MOST_SOURCES = 1000
_ARGS_SECTION = re.compile(r"^Args:\n((?:(?: {4}.*)?(?:\n|$))+)", re.MULTILINE)
_ARG = re.compile(r"^ {4}(\w+): .*(?:\n {8}.*)*", re.MULTILINE)


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class HasOptions:
    """Makes every subclass a keyword-only dataclass, with no decorator.

    A subclass describes its own options under `Args:`. Those of its bases are added there, because `help()` and
    LightningCLI's `--help` read only the docstring of the class itself.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _has_own_init: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        doc = cls.__doc__ or next(base.__doc__ for base in cls.__mro__ if base.__doc__)
        cls._has_own_init = cls._has_own_init or "__init__" in vars(cls)
        if not cls._has_own_init:
            _adopt_new_defaults(cls)
            declared = {name: value for name, value in vars(cls).items() if isinstance(value, dataclasses.Field)}
            dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)
            for name, field in declared.items():  # for a `@dataclass` line on the subclass, which reads them again
                if field.default is dataclasses.MISSING:
                    setattr(cls, name, field)
        cls.__doc__ = _with_inherited_args(inspect.cleandoc(doc), cls)


class ContentsOfOptions:
    """Remembers what the lists and dicts among an object's options hold, to notice when one is changed in place."""

    def __init__(self, owner: HasOptions) -> None:
        options = {name: vars(owner).get(name) for name in owner.__dataclass_fields__}
        self.options = {name: value for name, value in options.items() if isinstance(value, list | dict)}
        self.contents = {name: _contents(value) for name, value in self.options.items()}

    def changed(self) -> dict[str, Any]:
        """Return the options that have been changed since, with their values."""
        return {
            name: value
            for name, value in self.options.items()
            if len(now := _contents(value)) != len(self.contents[name])
            or any(map(operator.is_not, now, self.contents[name]))
        }


def _contents(value: list[Any] | dict[Any, Any]) -> list[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    sources = [item for item in value[:_MOST_SOURCES] if isinstance(item, dict)]  # a longer list holds rows
    return [*value, *(setting for source in sources for setting in source.values())]


def _adopt_new_defaults(cls: type[HasOptions]) -> None:
    """Let `max_length = 64` in a subclass change that option's default. A dataclass would pass over it in silence."""
    annotations = inspect.get_annotations(cls)
    for name, inherited in getattr(cls, "__dataclass_fields__", {}).items():
        value = vars(cls).get(name, dataclasses.MISSING)
        is_option = get_origin(inherited.type) is not ClassVar
        if not is_option or value is dataclasses.MISSING or isinstance(value, dataclasses.Field | property):
            continue
        annotations.setdefault(name, inherited.type)
        if isinstance(value, list | dict):
            setattr(cls, name, dataclasses.field(default_factory=value.copy, kw_only=inherited.kw_only))
        elif not inherited.kw_only:
            setattr(cls, name, dataclasses.field(default=value, kw_only=False))
    cls.__annotations__ = annotations


def _with_inherited_args(doc: str, cls: type) -> str:
    described = _described_args(doc)
    for base in cls.__mro__[1:]:
        if dataclasses.is_dataclass(base):
            for name, text in _described_args(inspect.cleandoc(base.__doc__ or "")).items():
                described.setdefault(name, text)
    # Every DataModule is given these two first.
    names = sorted(described, key=lambda name: name not in ("source", "tokenizer"))
    section = "Args:\n" + "\n".join(described[name] for name in names) + "\n\n"
    if found := _ARGS_SECTION.search(doc):
        return (doc[: found.start()] + section + doc[found.end() :]).strip()
    return f"{doc}\n\n{section}".strip()


def _described_args(doc: str) -> dict[str, str]:
    section = _ARGS_SECTION.search(doc)
    return {found[1]: found[0] for found in _ARG.finditer(section[1])} if section else {}

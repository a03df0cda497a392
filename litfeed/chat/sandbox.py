"""Compiles a chat template in the Jinja sandbox of `transformers`. A template is a program that a stranger wrote."""

from types import BuiltinFunctionType
from typing import Any

import jinja2
from jinja2.runtime import LoopContext
from jinja2.utils import Namespace
from transformers.utils.chat_template_utils import _compile_jinja_template

from litfeed.errors import DataError

_DICT_ATTRIBUTES = frozenset(dir(dict))


def compile_template(source: str) -> jinja2.Template:
    """Compile a template with the filters, globals and sandbox that `apply_chat_template` uses."""
    try:
        # An overlay is a copy, so the environment that transformers caches is left as it was.
        environment = _compile_jinja_template(source).environment.overlay()
    except jinja2.TemplateSyntaxError as error:
        raise DataError(f"chat template, line {error.lineno}: {error.message} Fix the template.") from error
    _remember_verdicts(environment)
    return environment.from_string(source)


def _remember_verdicts(environment: Any) -> None:
    """Most of a render goes on the sandbox judging the same attributes again. Its verdict depends on type and name."""
    judged_getattr, judged_call, undefined = environment.getattr, environment.call, environment.undefined
    allowed: set[tuple[type, str]] = set()

    def get_attribute(value: Any, name: str) -> Any:
        kind = type(value)
        if kind is dict and name not in _DICT_ATTRIBUTES:
            return value[name] if name in value else undefined(obj=value, name=name)
        if (kind, name) in allowed:
            try:
                return getattr(value, name)
            except AttributeError:
                pass
        found = judged_getattr(value, name)
        is_plain = kind in (str, dict, LoopContext) or issubclass(kind, Namespace)
        # The sandbox wraps str.format instead of allowing it, so it never comes back as the attribute itself.
        if is_plain and not isinstance(found, jinja2.Undefined) and found == getattr(value, name, undefined):
            allowed.add((kind, name))
        return found

    def call(context: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(function) is BuiltinFunctionType and kwargs.keys() <= {"_loop_vars", "_block_vars"}:
            return function(*args)
        return judged_call(context, function, *args, **kwargs)

    environment.getattr, environment.call = get_attribute, call

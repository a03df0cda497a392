"""Rendering a chat as `apply_chat_template` does, without its cost per call."""

import datetime
from types import BuiltinFunctionType
from typing import Any

import jinja2
from jinja2.runtime import LoopContext
from jinja2.utils import Namespace
from transformers.utils.chat_template_utils import _compile_jinja_template

from litfeed.chat.messages import Message
from litfeed.errors import DataError

_DICT_ATTRIBUTES = frozenset(dir(dict))


class Template:
    def __init__(self, source: str, variables: dict[str, Any], date: str) -> None:
        self.source = source
        try:
            environment = _compile_jinja_template(source).environment.overlay()
        except jinja2.TemplateSyntaxError as error:
            raise DataError(f"chat template, line {error.lineno}: {error.message} Fix the template.") from error
        _remember_verdicts(environment)
        self._compiled = environment.from_string(source)
        today = {"strftime_now": datetime.datetime.fromisoformat(date).strftime}
        self._variables = {**self._compiled.globals, "documents": None, "tools": None, **today, **variables}

    def render(self, messages: list[Message], tools: Any, generation_prompt: bool) -> str:
        variables = self._variables.copy()
        variables["messages"] = messages
        variables["add_generation_prompt"] = generation_prompt
        if tools:
            variables["tools"] = tools
        compiled = self._compiled
        try:
            context = compiled.environment.context_class(compiled.environment, variables, None, compiled.blocks)
            return "".join(compiled.root_render_func(context))
        except Exception as error:  # a template is a program, and may raise anything
            raise DataError(f"the chat template rejects this chat: {error}") from error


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

"""Compiles a chat template in the Jinja sandbox of `transformers`. A template is a program that a stranger wrote."""

from collections.abc import Callable
from typing import Any

import jinja2
from jinja2.runtime import LoopContext
from transformers.utils.chat_template_utils import _compile_jinja_template

from litfeed.errors import DataError

ALWAYS_ALLOWED: dict[type, frozenset[str]] = {
    str: frozenset({"startswith", "endswith", "strip", "lstrip", "rstrip", "split", "replace"}),
    dict: frozenset({"get", "items", "keys", "values"}),
    LoopContext: frozenset({"first", "last", "index", "index0", "length"}),
}
"""By exact type, read-only attributes that the sandbox allows on every instance."""

_DICT_ATTRIBUTES = frozenset(dir(dict))
_SCALAR_TYPES = frozenset({bool, int, str})


def compile_template(source: str) -> jinja2.Template:
    """Compile a template with the filters, globals and sandbox that `apply_chat_template` uses."""
    try:
        # An overlay is a copy, so the environment that transformers caches is left as it was.
        environment = _compile_jinja_template(source).environment.overlay()
    except jinja2.TemplateSyntaxError as error:
        raise DataError(f"chat template, line {error.lineno}: {error.message} Fix the template.") from error
    environment.getattr = _faster_getattr(environment)
    return environment.from_string(source)


def _faster_getattr(environment: jinja2.Environment) -> Callable[[Any, str], Any]:
    """Return the sandbox's attribute lookup, with a shortcut for three cases that take about half of a render.

    The shortcut cannot let more through than the sandbox does. It keeps no state, so no template can teach it anything;
    it matches exact types; and in each case the sandbox returns the same value whatever the data:

    - `message.role`, a key of a dict. The sandbox makes no check on keys.
    - `loop.first` or `text.strip`, from the fixed table above.
    - `ns.count`, a number or text that the template stored under a public name in its own namespace.

    Every other attribute, and every call, goes to the sandbox.
    """
    sandboxed_getattr = environment.getattr
    undefined = environment.undefined
    namespace_type = environment.globals["namespace"]

    def get_attribute(value: Any, name: str) -> Any:
        kind = type(value)
        if kind is dict and name not in _DICT_ATTRIBUTES:
            return value[name] if name in value else undefined(obj=value, name=name)
        if kind is namespace_type:
            if not name.startswith("_") and type(stored := getattr(value, name, None)) in _SCALAR_TYPES:
                return stored
        elif name in ALWAYS_ALLOWED.get(kind, ()):
            return getattr(value, name)
        return sandboxed_getattr(value, name)

    return get_attribute

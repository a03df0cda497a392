"""A template gets exactly what the sandbox of `transformers` gives it."""

import jinja2
import pytest
from jinja2.runtime import LoopContext
from transformers.utils.chat_template_utils import _compile_jinja_template

from litfeed import DataError
from litfeed.chat.sandbox import ALWAYS_ALLOWED, compile_template
from litfeed.chat.template import Template
from tests.helpers import chat


@pytest.mark.parametrize(
    "source",
    [
        "{{ messages.pop() }}",
        "{{ messages[0].clear() }}",
        "{{ messages[0].__class__.__mro__ }}",
        "{{ ''.__class__.__mro__ }}",
        "{{ '{0.__class__.__mro__}'.format('') }}",
        "{{ messages[0].content.strip.__self__.upper() }}",
        "{% for m in messages %}{{ loop._iterator.x }}{% endfor %}",
        "{{ namespace()._Namespace__attrs.x }}",
    ],
)
def test_a_template_stays_in_its_sandbox(source):
    template = Template(source, {}, "2025-01-01")
    for _ in range(2):
        with pytest.raises(DataError, match="unsafe"):
            template.render(chat("a"), None, False)


def test_every_attribute_is_what_the_stock_sandbox_returns():
    stock, ours = _compile_jinja_template("").environment, compile_template("").environment
    assert "getattr" not in vars(stock)
    namespace = stock.globals["namespace"]
    loop = LoopContext([1, 2], jinja2.Undefined)
    next(loop)
    stored = {"role": "user", "items": 1, "count": 0, "empty": None, "list": [1], "method": "{0}".format}
    values = ["text", stored, [1], loop, namespace(stored), namespace(method="text")]
    assert set(ALWAYS_ALLOWED) <= set(map(type, values))

    def outcome(environment, value, name):
        found = environment.getattr(value, name)
        if isinstance(found, jinja2.Undefined):
            return found._undefined_message
        return type(found), getattr(found, "__name__", found)  # each lookup wraps `str.format` anew

    for value in values * 2:  # the second round would show a verdict that had been remembered
        for name in {*dir(type(value)), *stored, "missing", "_Namespace__attrs"}:
            assert outcome(ours, value, name) == outcome(stock, value, name), (value, name)

"""The form in which a template wants its messages, found by trying the forms."""

import json
from dataclasses import dataclass, replace
from itertools import count, product
from typing import Any, Literal

from litfeed.chat.messages import NO_CONTENT, Message
from litfeed.chat.template import Template
from litfeed.errors import DataError

# Stand-ins for a chat's texts, which no template holds.
SYSTEM, QUESTION, ANSWER, FOLLOW_UP, THOUGHT = "Zq0system", "Zq1question", "Zq2answer", "Zq3followup", "Zq4thought"
FUNCTION, ARGUMENT, OTHER_ARGUMENT, RESULT = "zq5function", "Zq6argument", "Zq7argument", "Zq8result"

_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "A city"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": FUNCTION, "description": "Looks a city up", "parameters": _CITY}}]


def says(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def calls(*arguments: str) -> Message:
    made = [{"type": "function", "function": {"name": FUNCTION, "arguments": {"city": city}}} for city in arguments]
    return says("assistant", "") | {"tool_calls": made}


@dataclass(frozen=True)
class Dialect:
    content_as_parts: bool = False
    arguments_as_text: bool = False
    needs_call_ids: bool = False
    omits: Literal["nothing", "absent content", "empty content"] = "nothing"
    """Whether a tool call without text has a `content` key."""

    @classmethod
    def of(cls, template: Template) -> "Dialect":
        """The plainest form in which the template shows most of a chat."""
        chat = [says("user", QUESTION), says("assistant", ANSWER)]
        parts = max((False, True), key=lambda parts: len(cls(parts).shown(template, chat, None, QUESTION, ANSWER)))
        chat = [says("user", QUESTION), calls(ARGUMENT), says("tool", RESULT), says("assistant", ANSWER)]
        choices = product(("nothing", "empty content"), (False, True), (False, True))
        forms = [cls(parts, text, ids, omits) for omits, ids, text in choices]  # type: ignore[arg-type]
        best = max(forms, key=lambda form: len(form.shown(template, chat, TOOLS, ARGUMENT, RESULT)))
        as_given = replace(best, omits="absent content")
        chat[1]["content"] = NO_CONTENT
        rendered = as_given.try_render(template, chat, TOOLS)
        return as_given if ARGUMENT in rendered and rendered != best.try_render(template, chat, TOOLS) else best

    def try_render(self, template: Template, messages: list[Message], tools: Any) -> str:
        try:
            return template.render(self.adapt(messages), tools, False)
        except DataError:
            return ""

    def shown(self, template: Template, messages: list[Message], tools: Any, *texts: str) -> list[str]:
        """Those of the texts that the template writes out for this chat."""
        rendered = self.try_render(template, messages, tools)
        return [text for text in texts if text in rendered]

    def adapt(self, messages: list[Message]) -> list[Message]:
        if self.needs_call_ids:
            messages = _with_call_ids(messages)
        if self.content_as_parts or self.arguments_as_text or self.omits != "nothing":
            messages = [self._adapt(dict(message)) for message in messages]
        return messages

    def _adapt(self, message: Message) -> Message:
        if self.arguments_as_text and "tool_calls" in message:
            message["tool_calls"] = [_with_text_arguments(call) for call in message["tool_calls"]]
        is_empty = self.omits == "empty content" and "tool_calls" in message and not message["content"]
        if is_empty or (self.omits == "absent content" and message["content"] is NO_CONTENT):
            del message["content"]
        elif self.content_as_parts and isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
        return message


def _with_text_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return call | {"function": function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}}


def _with_call_ids(messages: list[Message]) -> list[Message]:
    """Calls that have no id get one of nine characters, as some templates demand, and results answer them in order."""
    numbers, adapted = count(1), []
    waiting: list[dict[str, Any]] = []
    for message in messages:
        if "tool_calls" in message:
            waiting = [{"id": f"call{next(numbers):05}"} | call for call in message["tool_calls"]]
            message = message | {"tool_calls": list(waiting)}
        elif message["role"] == "tool" and waiting:
            call = next((call for call in waiting if call["id"] == message.get("tool_call_id")), waiting[0])
            waiting.remove(call)
            message = {"tool_call_id": call["id"], "name": call["function"]["name"]} | message
        adapted.append(message)
    return adapted

"""Renders messages to text as `apply_chat_template` does, without its cost per call."""

import datetime
import json
from dataclasses import dataclass
from itertools import count
from typing import Any, Literal

from litfeed.chat.messages import NO_CONTENT, Message, Tools
from litfeed.chat.sandbox import compile_template
from litfeed.errors import DataError

OmitContent = Literal["never", "if absent", "if empty"]


class Template:
    """A compiled chat template.

    Args:
        source: The template, in Jinja.
        variables: What it may read beside the chat, such as `bos_token`.
        date: The date that it prints as today's, in ISO format.
    """

    def __init__(self, source: str, variables: dict[str, Any], date: str) -> None:
        self.source = source
        self._compiled = compile_template(source)
        today = {"strftime_now": datetime.datetime.fromisoformat(date).strftime}
        self._variables = {**self._compiled.globals, "documents": None, "tools": None, **today, **variables}

    def render(self, messages: list[Message], tools: Tools, generation_prompt: bool) -> str:
        variables = self._variables.copy()
        variables["messages"] = messages
        variables["add_generation_prompt"] = generation_prompt
        if tools:
            variables["tools"] = tools
        compiled = self._compiled
        try:
            # Jinja's own `render` would merge the globals into the variables again on each call.
            context = compiled.environment.context_class(compiled.environment, variables, None, compiled.blocks)
            return "".join(compiled.root_render_func(context))
        except Exception as error:  # a template is a program, and may raise anything
            raise DataError(f"the chat template rejects this chat: {error}") from error


@dataclass(frozen=True)
class MessageFormat:
    """The form in which one template wants its messages. `probe.detect_format` finds it.

    Args:
        content_as_parts: Whether text must be given as `[{"type": "text", "text": ...}]`.
        arguments_as_text: Whether the arguments of a tool call must be JSON text, and not a dict.
        needs_call_ids: Whether every tool call and result must have an id.
        omit_content: When a tool call without text is given no `content` key: never, if the data had no such key, or
            also if the data had empty text.
    """

    content_as_parts: bool = False
    arguments_as_text: bool = False
    needs_call_ids: bool = False
    omit_content: OmitContent = "never"

    def convert(self, messages: list[Message]) -> list[Message]:
        """Return the messages in this form. Those given are not changed."""
        if self.needs_call_ids:
            messages = _with_call_ids(messages)
        if self.content_as_parts or self.arguments_as_text or self.omit_content != "never":
            messages = [self._convert_message(message) for message in messages]
        return messages

    def _convert_message(self, message: Message) -> Message:
        message = dict(message)
        content, has_calls = message["content"], "tool_calls" in message
        if self.arguments_as_text and has_calls:
            message["tool_calls"] = [_with_text_arguments(call) for call in message["tool_calls"]]
        omit_as_empty = self.omit_content == "if empty" and has_calls and not content
        omit_as_absent = self.omit_content == "if absent" and content is NO_CONTENT
        if omit_as_empty or omit_as_absent:
            del message["content"]
        elif self.content_as_parts and isinstance(content, str):
            message["content"] = [{"type": "text", "text": content}]
        return message


def _with_text_arguments(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"]
    return call | {"function": function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}}


def _with_call_ids(messages: list[Message]) -> list[Message]:
    """Give an id to each call that has none, and pair results with calls: by id, or else in order."""
    numbers = count(1)
    converted = []
    unanswered: list[dict[str, Any]] = []
    for message in messages:
        if "tool_calls" in message:
            # Some templates demand ids of exactly nine characters.
            unanswered = [{"id": f"call{next(numbers):05}"} | call for call in message["tool_calls"]]
            message = message | {"tool_calls": list(unanswered)}
        elif message["role"] == "tool" and unanswered:
            call = next((call for call in unanswered if call["id"] == message.get("tool_call_id")), unanswered[0])
            unanswered.remove(call)
            message = {"tool_call_id": call["id"], "name": call["function"]["name"]} | message
        converted.append(message)
    return converted

"""A chat in the shape that chat templates take."""

from typing import Any, NamedTuple

from litfeed.layouts.messages import REASONING_KEYS

Message = dict[str, Any]


class _Absent(str):
    pass


NO_CONTENT = _Absent()
"""The content of a tool call that has none. It reads as empty, though a template may tell the two apart."""


class Chat(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None


def with_reasoning(message: Message, reasoning: str) -> Message:
    """Under both of the names that `apply_chat_template` hands to a template."""
    return message | {"reasoning_content": reasoning, "thinking": reasoning}


def without_reasoning(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in REASONING_KEYS}


def is_blank(message: Message) -> bool:
    """Whether a message has no text, image, reasoning or tool call."""
    content = message["content"]
    if not isinstance(content, str) or (content and not content.isspace()):
        return False
    return "tool_calls" not in message and "reasoning_content" not in message

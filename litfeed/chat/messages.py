"""A chat in the shape that chat templates take."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from litfeed.layouts.messages import REASONING_KEYS

Message = dict[str, Any]
"""Has `role` and `content`. It may have `tool_calls`, `reasoning_content`, and `weight: 0` if it is not trained."""
Tools = list[dict[str, Any]] | None
"""The JSON schemas of the functions that the assistant may call."""


class _NoContent(str):
    """An empty string that `is` can tell from `""`."""


NO_CONTENT = _NoContent()
"""The content of a tool call that has no `content` key. Some templates render that differently from empty text."""


class Chat(NamedTuple):
    """A conversation, as `ChatReader` returns it. Splits hash this tuple, so a new field would move rows between them.

    Args:
        messages: The messages, in order.
        tools: The tools on offer, or None.
    """

    messages: list[Message]
    tools: Tools = None


def with_reasoning(message: Message, reasoning: str) -> Message:
    """Return the message with reasoning under both of the keys that `apply_chat_template` gives a template."""
    return message | {"reasoning_content": reasoning, "thinking": reasoning}


def without_reasoning(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in REASONING_KEYS}


def is_blank(message: Message) -> bool:
    """Return whether a message has no text, image, reasoning or tool call."""
    content = message["content"]
    if not isinstance(content, str) or (content and not content.isspace()):
        return False
    return "tool_calls" not in message and "reasoning_content" not in message


def stripped_texts(messages: Iterable[Message]) -> Iterator[str]:
    """Yield each message's text and reasoning, without the outer white space that a template may trim."""
    for message in messages:
        for key in ("content", "reasoning_content"):
            if isinstance(text := message.get(key), str):
                yield text.strip()

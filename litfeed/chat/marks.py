"""Named spans as text: how messages carry them, and where a template puts them."""

import re
from collections.abc import Callable, Collection
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from litfeed.chat.messages import Chat
from litfeed.chat.threads import Thread, text_of
from litfeed.errors import DataError, excerpt

RESPONSE = "response"
"""The span that is trained."""
HAS_SPANS = "__spans__"
"""Set in a row by the ready transforms, so that their spans are never passed over in silence."""

Part = tuple[str, str | None]
"""A stretch of a message's content, and the name of the span that it is."""
Parts = dict[int, list[Part]]
"""By position, the parts of the messages that hold a span."""
Render = Callable[[Chat], list[Thread]]

# Letters and digits, which no filter respells. An even number opens a span, and the next one closes it.
_MARK = re.compile(r"Zq8span(\d+)x")


class Span(NamedTuple):
    name: str
    start: int
    stop: int


def check_name(name: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w-]*", name) or name.endswith("attention"):
        raise DataError(f'{excerpt(name)} cannot name a span. Use a word such as "suffix", other than "attention".')


def separate(messages: Any) -> tuple[Any, Parts]:
    """The messages with plain text in place of parts that name a span, and those parts."""
    if isinstance(messages, str) and '"span"' in messages:
        try:
            messages = msgspec.json.decode(messages)
        except (ValueError, msgspec.DecodeError):
            return messages, {}  # reading the chat reports it
    if not isinstance(messages, list | tuple):
        return messages, {}
    plain, parts = list(messages), {}
    for index, message in enumerate(plain):
        content = message.get("content") if isinstance(message, dict) else None
        if isinstance(content, list) and any(isinstance(part, dict) and part.get("span") for part in content):
            parts[index] = [_read_part(part, index) for part in content]
            plain[index] = message | {"content": "".join([text for text, _ in parts[index]])}
    return plain, parts


def _read_part(part: Any, index: int) -> Part:
    text, name = (part.get("text"), part.get("span") or None) if isinstance(part, dict) else (part, None)
    if not isinstance(text, str) or not isinstance(name, str | None):
        raise DataError(f"message {index + 1} has spans and the part {excerpt(part)}; expected parts of text alone.")
    return text, name


def locate(render: Render, chat: Chat, parts: Parts) -> tuple[list[Thread], list[list[Span]]]:
    """The chat's threads, and the spans in each one's text.

    The threads come from the chat as it is. A copy with marks shows where the spans are, and counts only if it gives
    the same text. A mark in a message's outer white space would keep a template from trimming it, so it moves inside
    wherever that makes a difference.
    """
    threads = render(chat)
    if not parts:
        return threads, [[] for _ in threads]
    texts = list(map(text_of, threads))
    names = [name for text, name in chain(*parts.values()) if name and text]

    def spans_with(trimmed: Collection[tuple[int, str]]) -> list[list[Span]] | None:
        found = [_unmarked(text_of(thread), names) for thread in render(_marked(chat, parts, trimmed))]
        return [spans for _, spans in found] if [text for text, _ in found] == texts else None

    if (spans := spans_with(())) is not None:
        return threads, spans
    contents = {index: chat.messages[index]["content"] for index in parts}
    trimmed = {(index, "left") for index, content in contents.items() if content[:1].isspace()}
    trimmed |= {(index, "right") for index, content in contents.items() if content[-1:].isspace()}
    if (spans := spans_with(trimmed)) is None:
        raise DataError("the chat template rewrites the text at the edge of a span, or an edge cuts a control token.")
    for side in sorted(trimmed) if len(trimmed) > 1 else ():
        if (wider := spans_with(trimmed - {side})) is not None:
            spans, trimmed = wider, trimmed - {side}
    return threads, spans


def _marked(chat: Chat, parts: Parts, trimmed: Collection[tuple[int, str]]) -> Chat:
    messages, number = list(chat.messages), 0
    for index, own in parts.items():
        content = messages[index]["content"]
        low = len(content) - len(content.lstrip()) if (index, "left") in trimmed else 0
        high = max(len(content.rstrip()), low) if (index, "right") in trimmed else len(content)
        marked, done, start = "", 0, 0
        for text, name in own:
            for edge in (start, start + len(text)) if name and text else ():
                edge = min(max(edge, low), high)
                marked += f"{content[done:edge]}Zq8span{number}x"
                done, number = edge, number + 1
            start += len(text)
        messages[index] = messages[index] | {"content": marked + content[done:]}
    return Chat(messages, chat.tools)


def _unmarked(text: str, names: list[str]) -> tuple[str | None, list[Span]]:
    """The text without its marks, or None if the template has parted a pair of them."""
    pieces = _MARK.split(text)
    numbers = list(map(int, pieces[1::2]))
    spans, position = [], 0
    for at in range(0, len(numbers), 2):
        if numbers[at : at + 2] != [numbers[at] & ~1, numbers[at] | 1] or numbers[at] // 2 >= len(names):
            return None, []
        start = position + len(pieces[2 * at])
        position = start + len(pieces[2 * at + 2])
        spans.append(Span(names[numbers[at] // 2], start, position))
    return "".join(pieces[::2]), spans

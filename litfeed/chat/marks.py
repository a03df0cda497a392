"""Named spans as text: how messages carry them, and where a template puts them."""

import re
from collections.abc import Callable, Collection
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from litfeed.chat.messages import Chat, Message
from litfeed.errors import DataError, excerpt
from litfeed.layouts.values import parse_structure

RESPONSE = "response"
"""The span that is trained."""
HAS_SPANS = "__spans__"
"""Set in a row by the ready transforms, so that their spans are never passed over in silence."""
_PARTS = "__parts__"

Part = tuple[str, str | None]
"""A stretch of a message's content, and the name of the span that it is."""
Parts = dict[int, list[Part]]
"""By position, the parts of the messages that hold a span."""
Render = Callable[[Chat], list[str]]

# Letters and digits, which no filter respells. An even number opens a span, and the next one closes it.
_MARK = re.compile(r"Zq8span(\d+)x")
_text_of, _name_of = itemgetter(0), itemgetter(1)


class Span(NamedTuple):
    name: str
    start: int
    stop: int


def check_name(name: Any) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w-]*", name) or name.endswith("attention"):
        raise DataError(f'{excerpt(name)} cannot name a span. Use a word such as "suffix", other than "attention".')


def with_parts_aside(messages: Any) -> Any:
    """The messages with plain text in place of parts that name a span. `take_parts` gives those back.

    They travel with their message, since reading a chat may add, split or merge messages.
    """
    if isinstance(messages, str) and '"span"' in messages:
        messages = parse_structure(messages, "the chat")
    if not isinstance(messages, list | tuple):
        return messages
    plain = list(messages)
    for index, message in enumerate(plain):
        if not isinstance(message, dict) or not isinstance(content := message.get("content"), list):
            continue
        own: list[Any] = [(p.get("text"), p.get("span")) if isinstance(p, dict) else (p, None) for p in content]
        if any(map(_name_of, own)):
            try:
                plain[index] = message | {"content": "".join(map(_text_of, own)), _PARTS: own}
            except TypeError:
                raise DataError(f"message {index + 1} has spans, so all its parts must be text.") from None
    return plain


def take_parts(messages: list[Message]) -> Parts:
    """Remove from messages that have been read the parts that `with_parts_aside` left in them."""
    return {index: message.pop(_PARTS) for index, message in enumerate(messages) if _PARTS in message}


def find(text: str, chat: Chat, parts: Parts) -> list[Span] | None:
    """The spans, if the text holds each of their messages just once and in order, with nothing to trim."""
    spans, position = [], 0
    for index, own in parts.items():
        content = chat.messages[index]["content"]
        start = text.find(content)
        if start < position or text.find(content, start + 1) >= 0 or content != content.strip():
            return None
        position = start
        for piece, name in own:
            start, position = position, position + len(piece)
            if name:
                spans.append(Span(name, start, position))
    return spans


def locate(texts: list[str], chat: Chat, parts: Parts, render: Render) -> list[list[Span]]:
    """The spans in each of the texts that `render` made of the chat, whatever the template did to its messages.

    A copy with marks shows where the spans are, and counts only if it gives the same texts. A mark in a message's outer
    white space would keep a template from trimming it, so it moves inside wherever that makes a difference.
    """
    names = [name for text, name in chain(*parts.values()) if name and text]

    def spans_with(trimmed: Collection[tuple[int, str]]) -> list[list[Span]] | None:
        found = [_unmarked(text, names) for text in render(_marked(chat, parts, trimmed))]
        return [spans for _, spans in found] if [text for text, _ in found] == texts else None

    if (spans := spans_with(())) is not None:
        return spans
    contents = {index: chat.messages[index]["content"] for index in parts}
    trimmed = {(index, "left") for index, content in contents.items() if content[:1].isspace()}
    trimmed |= {(index, "right") for index, content in contents.items() if content[-1:].isspace()}
    if (spans := spans_with(trimmed)) is None:
        raise DataError("the chat template rewrites the text at the edge of a span, or an edge cuts a control token.")
    for side in sorted(trimmed) if len(trimmed) > 1 else ():
        if (wider := spans_with(trimmed - {side})) is not None:
            spans, trimmed = wider, trimmed - {side}
    return spans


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

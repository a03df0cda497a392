"""Named spans as text: how messages carry them, and where they are in a rendered chat.

`spans.py` turns those character positions into token masks.
"""

import re
from collections.abc import Callable, Collection
from itertools import chain
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from litfeed.chat.messages import Chat, Message
from litfeed.errors import DataError, excerpt
from litfeed.layouts.values import parse_structure

RESPONSE = "response"
"""The name of the span that is trained."""
HAS_SPANS = "__spans__"
"""A key that the built-in transforms add to a row, so that a task that does not expect spans can refuse it."""
_PARTS = "__parts__"

TextPart = tuple[str, str | None]
"""A piece of a message's content, and its span's name, or None if it is in no span."""
PartsByMessage = dict[int, list[TextPart]]
"""The parts of each message that holds a span, by the message's index."""
_MessageEnd = tuple[int, Literal["left", "right"]]

# Span n is opened by sentinel 2n and closed by sentinel 2n + 1. No Jinja filter escapes letters and digits.
_SENTINEL = re.compile(r"Zq8span(\d+)x")
_text_of, _name_of = itemgetter(0), itemgetter(1)


class CharSpan(NamedTuple):
    """A named range of characters in a rendered chat."""

    name: str
    start: int
    stop: int


def check_span_name(name: object) -> None:
    """Refuse a name that would not give a usable `<name>_mask` column."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\W_][\w-]*", name) or name.endswith("attention"):
        raise DataError(f'{excerpt(name)} cannot name a span. Use a word such as "suffix", other than "attention".')


def stash_span_parts(messages: Any) -> Any:
    """Return a row's messages with each content that names a span joined into plain text.

    The parts are kept under a private key of their message, because reading a chat may add, split or merge messages.
    `pop_span_parts` collects them afterwards.
    """
    if isinstance(messages, str) and '"span"' in messages:
        messages = parse_structure(messages, "the chat")
    if not isinstance(messages, list | tuple):
        return messages
    plain = list(messages)
    for index, message in enumerate(plain):
        if not isinstance(message, dict) or not isinstance(content := message.get("content"), list):
            continue
        parts: list[Any] = [
            (part.get("text"), part.get("span")) if isinstance(part, dict) else (part, None) for part in content
        ]
        if any(map(_name_of, parts)):
            try:
                plain[index] = message | {"content": "".join(map(_text_of, parts)), _PARTS: parts}
            except TypeError:
                raise DataError(f"message {index + 1} has spans, so all its parts must be text.") from None
    return plain


def pop_span_parts(messages: list[Message]) -> PartsByMessage:
    """Remove and return the parts that `stash_span_parts` left in the messages."""
    return {index: message.pop(_PARTS) for index, message in enumerate(messages) if _PARTS in message}


def find_by_search(text: str, chat: Chat, parts: PartsByMessage) -> list[CharSpan] | None:
    """Find the spans in a rendered chat by searching for their messages, which costs no render.

    Return None unless each message is there once, in order, and has no white space that a template could trim.
    """
    spans, position = [], 0
    for index, message_parts in parts.items():
        content = chat.messages[index]["content"]
        start = text.find(content)
        if start < position or text.find(content, start + 1) >= 0 or content != content.strip():
            return None
        position = start
        for piece, name in message_parts:
            if name:
                spans.append(CharSpan(name, position, position + len(piece)))
            position += len(piece)
    return spans


def find_by_render(
    texts: list[str], chat: Chat, parts: PartsByMessage, render: Callable[[Chat], list[str]]
) -> list[list[CharSpan]]:
    """Find the spans in each of the `texts` that `render` made of the chat, whatever the template did to them.

    A copy of the chat is rendered with sentinels around the spans. It counts only if, without them, it gives the same
    texts. A sentinel in a message's outer white space would keep a template from trimming that, so it is moved inside
    at those ends of a message where it makes a difference.
    """
    names = [name for text, name in chain(*parts.values()) if name and text]

    def attempt(strip_bos_eos: Collection[_MessageEnd]) -> list[list[CharSpan]] | None:
        found = [_remove_sentinels(text, names) for text in render(_add_sentinels(chat, parts, strip_bos_eos))]
        return [spans for _, spans in found] if [text for text, _ in found] == texts else None

    if (spans := attempt(())) is not None:
        return spans
    contents = {index: chat.messages[index]["content"] for index in parts}
    strip_bos_eos: set[_MessageEnd] = {(index, "left") for index, content in contents.items() if content[:1].isspace()}
    strip_bos_eos |= {(index, "right") for index, content in contents.items() if content[-1:].isspace()}
    if (spans := attempt(strip_bos_eos)) is None:
        raise DataError("the chat template rewrites the text at the edge of a span, or an edge cuts a control token.")
    if len(strip_bos_eos) > 1:  # the template may trim only some of these ends
        for end in sorted(strip_bos_eos):
            if (wider_spans := attempt(strip_bos_eos - {end})) is not None:
                spans = wider_spans
                strip_bos_eos.remove(end)
    return spans


def _add_sentinels(chat: Chat, parts: PartsByMessage, strip_bos_eos: Collection[_MessageEnd]) -> Chat:
    """Return the chat with sentinels around each span. At the `strip_bos_eos` ends they stay inside the white space."""
    messages = list(chat.messages)
    number = 0
    for index, message_parts in parts.items():
        content = messages[index]["content"]
        lowest = len(content) - len(content.lstrip()) if (index, "left") in strip_bos_eos else 0
        highest = max(len(content.rstrip()), lowest) if (index, "right") in strip_bos_eos else len(content)
        result = ""
        copied_to = part_start = 0
        for text, name in message_parts:
            if name and text:
                for edge in (part_start, part_start + len(text)):
                    edge = min(max(edge, lowest), highest)
                    result += f"{content[copied_to:edge]}Zq8span{number}x"
                    copied_to = edge
                    number += 1
            part_start += len(text)
        messages[index] = messages[index] | {"content": result + content[copied_to:]}
    return Chat(messages, chat.tools)


def _remove_sentinels(text: str, names: list[str]) -> tuple[str | None, list[CharSpan]]:
    """Return the text without sentinels, and its spans. The text is None if the template broke a pair of them up."""
    pieces = _SENTINEL.split(text)
    texts, numbers = pieces[::2], list(map(int, pieces[1::2]))
    spans, position = [], 0
    for opening in range(0, len(numbers), 2):
        span = numbers[opening] // 2
        if numbers[opening : opening + 2] != [2 * span, 2 * span + 1] or span >= len(names):
            return None, []
        start = position + len(texts[opening])
        position = start + len(texts[opening + 1])
        spans.append(CharSpan(names[span], start, position))
    return "".join(texts), spans

"""Chats that hold images."""

import re
from collections.abc import Callable, Iterator
from typing import Any, cast

from litfeed.chat.messages import Chat, Message
from litfeed.chat.options import ChatOptions
from litfeed.chat.threads import Thread, text_of
from litfeed.chat.tokenizer import ChatTokenizer
from litfeed.errors import DataError, excerpt
from litfeed.images import Image, expansions, image_token_id, source_of
from litfeed.layouts.missing import is_empty
from litfeed.tokenization import Engine

_MARKER = re.compile("(<image>)")
_KINDS = ("image", "image_url", "input_image")

Sizes = tuple[tuple[int, int], ...]


def place_images(chat: Chat, listed: Any, read: Callable[[Any], Image]) -> tuple[Chat, list[Image]]:
    """The chat with a part for each image that gives only its size, and the images in order.

    The row's `listed` images go to the image parts that hold none, or else to the `<image>` markers in the text, or
    else before the first user message.
    """
    listed = [] if is_empty(listed) else list(listed) if isinstance(listed, list | tuple) else [listed]
    messages = chat.messages
    if not any(_media(messages)):
        messages = [m if m["role"] == "assistant" else m | {"content": _parts(m["content"])} for m in messages]
    if not any(_media(messages)) and listed and "user" in (roles := [message["role"] for message in messages]):
        first = roles.index("user")
        opening = [{"type": "image"} for _ in listed]
        messages[first] = messages[first] | {
            "content": [*opening, {"type": "text", "text": messages[first]["content"]}]
        }
    parts = list(_media(messages))
    if any(_media([message for message in messages if message["role"] == "assistant"])):
        raise DataError("an assistant message holds an image or other media; a model writes only text.")
    if others := [part["type"] for part in parts if part["type"] not in _KINDS]:
        raise DataError(f"a content part has the type {excerpt(others[0])}; expected text or image.")
    places = sum(source_of(part) is None for part in parts)
    if places != len(listed) and (places or len(parts) != len(listed)):  # a column may repeat what the parts hold
        raise DataError(
            f'the chat has places for {places} images, and the row lists {len(listed)}. They are read from "images"; '
            'name another column with columns={"images": "<column>"}.'
        )
    given = iter(listed)
    images = [read(next(given) if source_of(part) is None else part) for part in parts]
    sized = ({"type": "image", "size": image.size} for image in images)
    messages = [
        m
        if isinstance(m["content"], str)
        else m | {"content": [p if p["type"] == "text" else next(sized) for p in m["content"]]}
        for m in messages
    ]
    return Chat(messages, chat.tools), images


def _parts(text: str) -> Any:
    if len(pieces := _MARKER.split(text)) == 1:
        return text
    return [{"type": "image"} if n % 2 else {"type": "text", "text": piece} for n, piece in enumerate(pieces) if piece]


def _media(messages: list[Message]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if not isinstance(message["content"], str):
            yield from (part for part in message["content"] if part["type"] != "text")


def _sizes(messages: list[Message]) -> Sizes:
    return tuple(tuple(part["size"]) for part in _media(messages))


class VisionTokenizer(ChatTokenizer):
    """For chats from `place_images`. Each image's placeholder becomes the text that the processor writes for it."""

    def __init__(self, engine: Engine, options: ChatOptions, image_kwargs: dict[str, Any]) -> None:
        super().__init__(engine, options)
        self.processor = cast(Any, engine.processor)
        self.image_kwargs, self.image_id = image_kwargs, image_token_id(self.processor)
        self._placeholder = re.compile(re.escape(self.processor.image_token))
        self._image_token = engine.tokenizer.convert_ids_to_tokens(self.image_id)
        self._known: dict[Sizes, list[str]] = {(): []}

    def threads(self, chat: Chat, answers: list[int]) -> list[Thread]:
        threads = super().threads(chat, answers)
        self._check_shown(text_of(threads[-1]), chat.messages[: answers[-1]])
        expanded = []
        for thread in threads:
            texts = iter(self._expansions(chat))
            expanded.append([(self._expanded(prompt, texts), answer) for prompt, answer in thread])
        return expanded

    def prompt(self, chat: Chat) -> str:
        self._check_shown(prompt := super().prompt(chat), chat.messages)
        return self._expanded(prompt, iter(self._expansions(chat)))

    def token_counts(self, chat: Chat) -> list[int]:
        """How often the image token stands for each image."""
        return [text.count(self._image_token) for text in self._expansions(chat)]

    def _expanded(self, text: str, images: Iterator[str]) -> str:
        return self._placeholder.sub(lambda _: next(images), text)

    def _expansions(self, chat: Chat) -> list[str]:
        if (sizes := _sizes(chat.messages)) not in self._known:
            self._known[sizes] = expansions(self.processor, sizes, self.image_kwargs)
        return self._known[sizes]

    def _check_shown(self, text: str, messages: list[Message]) -> None:
        if (shown := text.count(self.processor.image_token)) != (count := len(_sizes(messages))):
            raise DataError(
                f"the chat has {count} images, and {self.processor.image_token} stands {shown} times in what the "
                "template makes of it. Set chat_template to one that writes it once for each image."
            )

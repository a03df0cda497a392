"""Chats that hold images: which message each image belongs to, and the tokens that stand for it."""

import re
from collections.abc import Callable, Iterator
from typing import Any, cast

from litfeed.chat.messages import Chat, Message
from litfeed.chat.options import ChatOptions
from litfeed.chat.segmenter import Segment, segment_text
from litfeed.chat.tokenizer import ChatTokenizer
from litfeed.errors import DataError, excerpt
from litfeed.images import Image, expanded_placeholders, image_token_id, source_of
from litfeed.layouts.missing import is_empty
from litfeed.tokenization import Engine

_IMAGE_TAG = "<image>"
_IMAGE_PART_TYPES = ("image", "image_url", "input_image")

ImageSizes = tuple[tuple[int, int], ...]


def place_images(chat: Chat, listed: Any, read: Callable[[Any], Image]) -> tuple[Chat, list[Image]]:
    """Return the chat with each image as a content part that holds only its size, and the images in order.

    Args:
        chat: A chat whose content parts may hold images of their own.
        listed: The row's image column. Its images go to the image parts that hold none, or else to the `<image>` tags
            in the text, or else before the first user message.
        read: Reads one image.
    """
    if is_empty(listed):
        listed = []
    elif not isinstance(listed, list | tuple):
        listed = [listed]
    messages = chat.messages
    if not any(_media_parts(messages)):
        messages = [_with_tags_as_parts(message) for message in messages]
        if listed and not any(_media_parts(messages)):
            _prepend_image_parts(messages, len(listed))
    parts = list(_media_parts(messages))
    if any(_media_parts([message for message in messages if message["role"] == "assistant"])):
        raise DataError("an assistant message holds an image or other media; a model writes only text.")
    if others := [part["type"] for part in parts if part["type"] not in _IMAGE_PART_TYPES]:
        raise DataError(f"a content part has the type {excerpt(others[0])}; expected text or image.")
    empty_parts = sum(source_of(part) is None for part in parts)
    column_repeats_parts = empty_parts == 0 and len(parts) == len(listed)
    if empty_parts != len(listed) and not column_repeats_parts:
        raise DataError(
            f"the chat has places for {empty_parts} images, and the row lists {len(listed)}. "
            'They are read from "images"; name another column with columns={"images": "<column>"}.'
        )
    unplaced = iter(listed)
    images = [read(next(unplaced) if source_of(part) is None else part) for part in parts]
    return Chat(_with_sizes(messages, images), chat.tools), images


def _with_tags_as_parts(message: Message) -> Message:
    """Turn each `<image>` in a message's text into an empty image part. In an answer it is just text."""
    if message["role"] == "assistant" or _IMAGE_TAG not in message["content"]:
        return message
    pieces = filter(None, re.split(f"({_IMAGE_TAG})", message["content"]))
    parts = [{"type": "image"} if piece == _IMAGE_TAG else {"type": "text", "text": piece} for piece in pieces]
    return message | {"content": parts}


def _prepend_image_parts(messages: list[Message], count: int) -> None:
    """Put empty image parts before the text of the first user message, if there is one."""
    for index, message in enumerate(messages):
        if message["role"] == "user":
            images = [{"type": "image"} for _ in range(count)]
            messages[index] = message | {"content": [*images, {"type": "text", "text": message["content"]}]}
            return


def _with_sizes(messages: list[Message], images: list[Image]) -> list[Message]:
    """Replace each image part by one that holds only the image's size, which is all that decides its tokens."""
    sized_parts = ({"type": "image", "size": image.size} for image in images)
    result = []
    for message in messages:
        if not isinstance(message["content"], str):
            parts = [part if part["type"] == "text" else next(sized_parts) for part in message["content"]]
            message = message | {"content": parts}
        result.append(message)
    return result


def _media_parts(messages: list[Message]) -> Iterator[dict[str, Any]]:
    for message in messages:
        if not isinstance(message["content"], str):
            yield from (part for part in message["content"] if part["type"] != "text")


def _image_sizes(messages: list[Message]) -> ImageSizes:
    return tuple(tuple(part["size"]) for part in _media_parts(messages))


class VisionTokenizer(ChatTokenizer):
    """Encodes chats from `place_images`. The template's one placeholder for an image is expanded to many tokens.

    Args:
        engine: The model's processor.
        options: How chats are rendered and which turns are trained.
        image_kwargs: Settings for the image processor, which decide how many tokens an image takes.
    """

    def __init__(self, engine: Engine, options: ChatOptions, image_kwargs: dict[str, Any]) -> None:
        super().__init__(engine, options)
        self.processor = cast(Any, engine.processor)
        self.image_kwargs = image_kwargs
        self.image_id = image_token_id(self.processor)
        self._placeholder = re.compile(re.escape(self.processor.image_token))
        self._image_token = engine.tokenizer.convert_ids_to_tokens(self.image_id)
        self._expansions_by_sizes: dict[ImageSizes, list[str]] = {(): []}

    def segments(self, chat: Chat, answers: list[int]) -> list[Segment]:
        segments = super().segments(chat, answers)
        self._check_placeholders(segment_text(segments[-1]), chat.messages[: answers[-1]])
        expanded = []
        for segment in segments:  # each one starts at the beginning of the chat, and so at its first image
            expansions = iter(self._expansions(chat))
            expanded.append([(self._expand(prompt, expansions), answer) for prompt, answer in segment])
        return expanded

    def prompt(self, chat: Chat) -> str:
        prompt = super().prompt(chat)
        self._check_placeholders(prompt, chat.messages)
        return self._expand(prompt, iter(self._expansions(chat)))

    def token_counts(self, chat: Chat) -> list[int]:
        """Return how many image tokens each of the chat's images takes."""
        return [text.count(self._image_token) for text in self._expansions(chat)]

    def _expand(self, text: str, expansions: Iterator[str]) -> str:
        return self._placeholder.sub(lambda _: next(expansions), text)

    def _expansions(self, chat: Chat) -> list[str]:
        """Return the text that replaces each image's placeholder."""
        sizes = _image_sizes(chat.messages)
        if sizes not in self._expansions_by_sizes:
            self._expansions_by_sizes[sizes] = expanded_placeholders(self.processor, sizes, self.image_kwargs)
        return self._expansions_by_sizes[sizes]

    def _check_placeholders(self, text: str, messages: list[Message]) -> None:
        placeholders, images = text.count(self.processor.image_token), len(_image_sizes(messages))
        if placeholders != images:
            raise DataError(
                f"the chat has {images} images, and {self.processor.image_token} stands {placeholders} times in what "
                "the template makes of it. Set chat_template to one that writes it once for each image."
            )

"""Reads a message whose content is a list of parts: text, reasoning, tool calls, tool results and images."""

from dataclasses import dataclass, field
from typing import Any

from litfeed.chat.messages import Message
from litfeed.chat.tools import as_items, as_json, pop_first, with_folded_keys
from litfeed.errors import DataError, excerpt
from litfeed.layouts.messages import CALL_ID_KEYS, CONTENT_PART_KINDS, RESULT_KEYS
from litfeed.layouts.values import normalize_name


@dataclass
class ContentParts:
    """Sorts the parts of one message by kind, as they are added.

    Args:
        media: Whether parts such as images are kept. If not, they are refused.
    """

    media: bool
    text_and_images: list[dict[str, Any]] = field(default_factory=list)
    reasoning: str = ""
    calls: list[Any] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    unread: dict[str, Any] = field(default_factory=dict)
    """The keys of the parts that were not read, with their values."""

    @property
    def content(self) -> str | list[dict[str, Any]]:
        """The message's text, or its list of parts if it has an image."""
        if all(part["type"] == "text" for part in self.text_and_images):
            return "".join(part["text"] for part in self.text_and_images)
        return self.text_and_images

    def add(self, part: Any) -> None:
        if isinstance(part, str):
            part = {"text": part}
        if not isinstance(part, dict):
            raise DataError(f'has the content part {excerpt(part)}; expected an object with a "type".')
        keys = with_folded_keys(part)
        name = _part_type(keys)
        keys.pop("type", None)
        match CONTENT_PART_KINDS.get(name):
            case "text" | "reasoning" as kind:
                # Gemini gives reasoning as a text part with `"thought": true`.
                is_reasoning = kind == "reasoning" or keys.pop("thought", None) is True
                self._add_text(part, keys, name, is_reasoning)
            case "hidden":  # encrypted reasoning, which is reported as unread
                keys = {name: "encrypted"}
            case "json":
                self.text_and_images.append({"type": "text", "text": as_json(keys.pop(name, None))})
            case "call":
                inner = pop_first(keys, (name, "text", "value", "content"))
                if inner is None:  # the part is itself the call, and `read_call` will look at its keys
                    self.calls.append(part)
                    return
                self.calls += as_items(inner, "has a tool call that")
            case "result":
                inner = keys.pop(name, None)
                if isinstance(inner, dict):
                    keys |= with_folded_keys(inner)
                self._add_result(keys)
            case kind:
                self._add_media(part, keys, name, is_image=kind == "image")
                return
        self.unread |= keys

    def result_content(self, value: Any, *, bare_parts: bool = False) -> Any:
        """Return a tool's result as content. A structure becomes JSON, unless it is a list of content parts.

        Args:
            value: What the tool returned.
            bare_parts: Whether parts may lack a `type`, as they do inside Bedrock's results.
        """
        if isinstance(value, str):
            return value
        if not isinstance(value, list) or not value or not all(_is_part(item, bare_parts) for item in value):
            return as_json(value)
        inner = ContentParts(self.media)
        for part in value:
            inner.add(part)
        self.unread |= inner.unread
        return inner.content

    def _add_text(self, part: Any, keys: dict[str, Any], name: str, is_reasoning: bool) -> None:
        text = pop_first(keys, ("text", "value", name, "content"))
        if isinstance(text, dict):  # Bedrock's reasoning lies two levels down
            text = with_folded_keys(text).get("reasoningtext", text)
            text = text.get("text") if isinstance(text, dict) else text
        if not isinstance(text, str):
            raise DataError(f"has the content part {excerpt(part)}, which holds no text.")
        if is_reasoning:
            self.reasoning += text
        else:
            self.text_and_images.append({"type": "text", "text": text})

    def _add_result(self, keys: dict[str, Any]) -> None:
        value = pop_first(keys, RESULT_KEYS)
        result = {"role": "tool", "content": "" if value is None else self.result_content(value, bare_parts=True)}
        if call_id := pop_first(keys, CALL_ID_KEYS):
            result["tool_call_id"] = call_id
        if "name" in keys:
            result["name"] = keys.pop("name")
        self.results.append(result)

    def _add_media(self, part: dict[str, Any], keys: dict[str, Any], name: str, is_image: bool) -> None:
        if not self.media:
            remedy = "for images use VisionChatDataModule" if is_image else "only text, reasoning and tools are read"
            raise DataError(f"has a content part of type {excerpt(name)}; {remedy}.")
        source = keys.get("source", keys.get(name))
        source = source.get("source", source) if isinstance(source, dict) else None
        encoded = source.get("data", source.get("bytes")) if isinstance(source, dict) else None
        if is_image and isinstance(encoded, str):  # Anthropic, Gemini and Bedrock hold an image as base64
            self.text_and_images.append({"type": "image", "url": f"data:;base64,{encoded}"})
        elif is_image and "source" in keys:
            self.text_and_images.append({"type": "image", "image": keys["source"]})
        else:
            self.text_and_images.append(part if "type" in part else part | {"type": name})


def _part_type(keys: dict[str, Any]) -> str:
    """Return a part's type. Gemini's and Bedrock's parts have no `type`; the key that holds their value names it."""
    if "type" in keys:
        return normalize_name(keys["type"])
    if "value" in keys or "content" in keys:
        return "text"
    return next((key for key in keys if key in CONTENT_PART_KINDS), next(iter(keys), "text"))


def _is_part(value: Any, bare: bool) -> bool:
    """Return whether a value is a content part, and not a tool's own data that happens to have such keys."""
    if not isinstance(value, dict):
        return False
    if "type" not in value:
        return bare and list(value) in (["text"], ["json"])
    return str(value["type"]) == "text" or (str(value["type"]) in ("image", "image_url") and len(value) <= 2)

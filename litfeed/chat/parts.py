"""A message whose content is a list of parts: text, reasoning, tool calls, their results and images."""

from dataclasses import dataclass, field
from typing import Any

from litfeed.chat.messages import Message
from litfeed.chat.tools import as_items, as_json, take, with_folded_keys
from litfeed.errors import DataError, excerpt
from litfeed.layouts.messages import CALL_ID_KEYS, PART_KINDS, RESULT_KEYS
from litfeed.layouts.values import folded


@dataclass
class ContentParts:
    """What the parts of one message hold.

    Args:
        media: Whether parts such as images are kept. If not, they are refused.
    """

    media: bool
    shown: list[dict[str, Any]] = field(default_factory=list)
    """Text and images, in order."""
    reasoning: str = ""
    calls: list[Any] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    unread: dict[str, Any] = field(default_factory=dict)

    @property
    def content(self) -> Any:
        """Text, unless there is an image."""
        if all(part["type"] == "text" for part in self.shown):
            return "".join(part["text"] for part in self.shown)
        return self.shown

    def add(self, part: Any) -> None:
        part = {"text": part} if isinstance(part, str) else part
        if not isinstance(part, dict):
            raise DataError(f'has the content part {excerpt(part)}; expected an object with a "type".')
        keys = with_folded_keys(part)
        name = _name_of(keys)
        keys.pop("type", None)
        match PART_KINDS.get(name):
            case "text" | "reasoning" as kind:
                self._add_text(part, keys, name, is_reasoning=kind == "reasoning" or keys.pop("thought", 0) is True)
            case "hidden":
                keys = {name: "encrypted"}
            case "json":
                self.shown.append({"type": "text", "text": as_json(keys.pop(name, None))})
            case "call":
                inner = take(keys, (name, "text", "value", "content"))
                self.calls += [part] if inner is None else as_items(inner, "has a tool call that")
                keys = {} if inner is None else keys
            case "result":
                inner = keys.pop(name, None)
                keys = self._add_result(keys | with_folded_keys(inner) if isinstance(inner, dict) else keys)
            case kind:
                self._add_media(part, keys, name, is_image=kind == "image")
                return
        self.unread |= keys

    def result_text(self, value: Any, *, bare_parts: bool = False) -> Any:
        """What a tool gave back. A structure becomes JSON, unless it is a list of content parts.

        Args:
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
        text = take(keys, ("text", "value", name, "content"))
        if isinstance(text, dict):  # Bedrock's reasoning lies two levels down
            text = with_folded_keys(text).get("reasoningtext", text)
            text = text.get("text") if isinstance(text, dict) else text
        if not isinstance(text, str):
            raise DataError(f"has the content part {excerpt(part)}, which holds no text.")
        if is_reasoning:
            self.reasoning += text
        else:
            self.shown.append({"type": "text", "text": text})

    def _add_result(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Returns the keys that are left."""
        value = take(keys, RESULT_KEYS)
        result = {"role": "tool", "content": "" if value is None else self.result_text(value, bare_parts=True)}
        if call_id := take(keys, CALL_ID_KEYS):
            result["tool_call_id"] = call_id
        if "name" in keys:
            result["name"] = keys.pop("name")
        self.results.append(result)
        return keys

    def _add_media(self, part: dict[str, Any], keys: dict[str, Any], name: str, is_image: bool) -> None:
        if not self.media:
            remedy = "for images use VisionChatDataModule" if is_image else "only text, reasoning and tools are read"
            raise DataError(f"has a content part of type {excerpt(name)}; {remedy}.")
        source = keys.get("source", keys.get(name))
        source = source.get("source", source) if isinstance(source, dict) else None
        encoded = source.get("data", source.get("bytes")) if isinstance(source, dict) else None
        if is_image and isinstance(encoded, str):  # Anthropic, Gemini and Bedrock hold an image as base64
            self.shown.append({"type": "image", "url": f"data:;base64,{encoded}"})
        elif is_image and "source" in keys:
            self.shown.append({"type": "image", "image": keys["source"]})
        else:
            self.shown.append(part if "type" in part else part | {"type": name})


def _name_of(keys: dict[str, Any]) -> str:
    """Gemini's and Bedrock's parts have no `type`. The key that holds the value tells it."""
    if "type" in keys:
        return folded(keys["type"])
    if "value" in keys or "content" in keys:
        return "text"
    return next((key for key in keys if key in PART_KINDS), next(iter(keys), "text"))


def _is_part(value: Any, bare: bool) -> bool:
    """As opposed to an object that a tool gave back, and that happens to have such keys."""
    if not isinstance(value, dict):
        return False
    if "type" not in value:
        return bare and list(value) in (["text"], ["json"])
    return str(value["type"]) == "text" or (str(value["type"]) in ("image", "image_url") and len(value) <= 2)

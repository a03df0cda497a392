"""Every published shape of a chat, brought to the one that chat templates take."""

from typing import Any, NamedTuple

import msgspec

from litfeed.errors import DataError, excerpt

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **dict.fromkeys(("gpt", "model", "function_call", "tool_call"), "assistant"),
    **dict.fromkeys(("observation", "function", "ipython", "tool_response"), "tool"),
    "human": "user",
}
_PLAIN_ROLES = ("user", "assistant", "system")
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")


class _Absent(str):
    pass


NO_CONTENT = _Absent()
"""The content of a tool call that has none. It reads as empty, though a template may tell the two apart."""


class Chat(NamedTuple):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None


def read_chat(messages: Any, tools: Any = None, system: Any = None, *, media: bool = False) -> Chat:
    """With `media`, a message that holds parts other than text keeps its list of parts."""
    read = read_messages(messages, media=media)
    if system and not (read and read[0]["role"] == "system"):
        read = read_messages([{"role": "system", "content": system}]) + read
    return Chat(read, _read_tools(tools) if tools else None)


def read_messages(messages: Any, *, media: bool = False) -> list[Message]:
    if type(messages) is not list and not isinstance(messages := _from_json(messages, "the chat"), list | tuple):
        raise DataError(f"the chat is {excerpt(messages)}; expected a list of messages.")
    read: list[Message] = []
    for message in messages:
        plain = type(message) is dict and len(message) == 2 and type(message.get("content")) is str
        if not plain or message.get("role") not in _PLAIN_ROLES:
            try:
                message = _read_message(message, media)
            except DataError as error:
                raise DataError(f"message {len(read) + 1} {error}") from None
        read.append(message)
    return read


def _read_message(given: Any, media: bool) -> Message:
    if not isinstance(given, dict):
        raise DataError(f'is {excerpt(given)}; expected an object with "role" and "content".')
    message = {str(key).lower(): value for key, value in given.items() if value is not None}
    said = message.pop("role", None) or message.pop("from", None)
    if (role := _ROLES.get(str(said).lower())) is None:
        raise DataError(
            f"has {f'role {excerpt(said)}' if said else 'no role'}; expected system, user, assistant or tool."
        )
    content = message.pop("content") if "content" in message else message.pop("value", None)
    reasoning = next(filter(None, [message.pop(key, None) for key in REASONING_KEYS]), "")
    calls = _as_list(message.pop("tool_calls", None) or message.pop("function_call", None) or [], "has tool calls that")
    if not isinstance(reasoning, str):
        raise DataError(f"has the reasoning {excerpt(reasoning)}; expected text.")
    if str(said).lower() in ("function_call", "tool_call") and not calls:
        content, calls = "", _as_list(content, "has a tool call that")
    elif role == "tool" and content is not None and not isinstance(content, str) and not _is_parts(content):
        content = msgspec.json.format(msgspec.json.encode(content), indent=0).decode()
    elif isinstance(content, list):
        content, thoughts, more_calls = _read_parts(content, media)
        reasoning, calls = reasoning + thoughts, calls + more_calls
    elif content is None and (calls or reasoning):
        content = NO_CONTENT if calls else ""
    elif type(content) in (int, float):
        content = str(content)
    elif not isinstance(content, str):
        raise DataError(f"has {'no content' if content is None else f'the content {excerpt(content)}'}; expected text.")
    if message.get("weight", 1) not in (0, 1):
        raise DataError(f"has the weight {excerpt(message['weight'])}; expected 0 or 1.")
    if role != "assistant" and (calls or reasoning):
        raise DataError(
            f"is a {role} message with {'tool calls' if calls else 'reasoning'}; only an assistant has those."
        )
    message = {"role": role, "content": content, **message}
    if calls:
        message["tool_calls"] = [_read_call(call) for call in calls]
    return with_reasoning(message, reasoning) if reasoning else message


def with_reasoning(message: Message, reasoning: str) -> Message:
    """Under both of the names that `apply_chat_template` hands to a template."""
    return message | {"reasoning_content": reasoning, "thinking": reasoning}


def without_reasoning(message: Message) -> Message:
    return {key: value for key, value in message.items() if key not in REASONING_KEYS}


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(p, dict) and p.get("type") == "text" for p in content or [None])


def _read_parts(parts: list[Any], media: bool) -> tuple[Any, str, list[Any]]:
    kept, reasoning, calls = [], "", []
    for part in parts:
        part = {"type": "text", "text": part} if isinstance(part, str) else part
        if not isinstance(part, dict):
            raise DataError(f'has the content part {excerpt(part)}; expected an object with a "type".')
        kind = part.get("type", "text")
        value = next((part[key] for key in ("text", "value", str(kind), "content") if part.get(key) is not None), None)
        if kind == "tool_call":
            calls += _as_list(part if value is None else value, "has a tool call that")
        elif kind not in ("text", "input_text", "output_text", *REASONING_KEYS):
            if not media:
                raise DataError(f"has a content part of type {excerpt(kind)}; for images use VisionChatDataModule.")
            kept.append(part)
        elif not isinstance(value, str):
            raise DataError(f"has the content part {excerpt(part)}, which holds no text.")
        elif kind in REASONING_KEYS:
            reasoning += value
        else:
            kept.append({"type": "text", "text": value})
    only_text = all(part["type"] == "text" for part in kept)
    return "".join(part["text"] for part in kept) if only_text else kept, reasoning, calls


def _read_call(call: Any) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise DataError(f'has the tool call {excerpt(call)}; expected an object with a "name".')
    arguments = _from_json(function.get("arguments") or function.get("parameters") or {}, "has tool arguments that")
    if not isinstance(arguments, dict):
        raise DataError(f"has the tool arguments {excerpt(arguments)}; expected an object.")
    identity = {"id": call["id"]} if call.get("id") else {}
    return identity | {"type": "function", "function": {"name": function["name"], "arguments": arguments}}


def _read_tools(tools: Any) -> list[dict[str, Any]] | None:
    read = []
    for tool in _as_list(tools, "tools"):
        if not isinstance(tool, dict):
            raise DataError(f"tools holds {excerpt(tool)}; expected the JSON schema of a function.")
        is_bare = "name" in tool and "function" not in tool and "type" not in tool
        read.append({"type": "function", "function": tool} if is_bare else tool)
    return read or None


def _as_list(value: Any, subject: str) -> list[Any]:
    value = _from_json(value, subject)
    return value if isinstance(value, list) else [value]


def _from_json(value: Any, subject: str) -> Any:
    """Tables and the OpenAI API hold structures as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DataError(f"{subject} could not be read as JSON: {excerpt(value)} ({error}).") from None

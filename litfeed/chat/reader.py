"""Normalizes messages from any published layout (OpenAI, ShareGPT, Anthropic, Gemini...) into a `Chat`."""

import functools
import re
from dataclasses import dataclass
from typing import Any

from litfeed.chat.messages import NO_CONTENT, Chat, Message, with_reasoning
from litfeed.chat.parts import ContentParts
from litfeed.chat.tools import RESULT_TAG, as_items, pop_first, read_call, read_tools, unwrap_results
from litfeed.errors import DataError, excerpt
from litfeed.layouts import messages as names
from litfeed.layouts.columns import is_internal_key
from litfeed.layouts.missing import is_empty, is_missing, is_null
from litfeed.layouts.values import as_number, normalize_name, parse_structure
from litfeed.preparation.leftovers import Leftovers, repeats

_PLAIN_ROLES = {name: role for name, role in names.ROLES.items() if role != "tool" and name not in names.CALL_ROLES}
_UNREAD = "__unread__"
"""Holds the unknown keys of a message's parts and calls when a transform reads it, until the task reads it again."""
_REASONING_ONLY = "__opens_turn__"
"""Flags a message that holds only reasoning, which belongs to the assistant message after it."""


@dataclass
class ChatReader:
    """Reads messages into the form that chat templates take. Every key is used, refused or reported.

    Args:
        leftovers: Refuses or reports unknown keys. Without it they stay in the messages, for a later reader.
        template: The source of the chat template. A key that it reads is not unknown.
        media: Whether a message that holds parts other than text keeps its list of parts.
        trains_all: Whether every token is trained, so that no turn can be left out.

    Example:
        >>> ChatReader().read_messages([{"from": "human", "value": "Hi"}])
        [{'role': 'user', 'content': 'Hi'}]
    """

    leftovers: Leftovers | None = None
    template: str = ""
    media: bool = False
    trains_all: bool = False

    def read_chat(self, messages: Any, tools: Any = None, system: Any = None) -> Chat:
        """Return the chat that a row's messages, tools and system prompt make."""
        return self.make_chat(self.read_messages(messages), tools, system)

    def make_chat(self, messages: list[Message], tools: Any, system: Any) -> Chat:
        """Like `read_chat`, for messages that have been read already."""
        if system is not None and not is_empty(system):
            keys = system if isinstance(system, dict) else {"content": system}
            opening = self.read_messages([keys | {"role": "system"}])
            if not messages or messages[0]["role"] != "system":
                messages = opening + messages
            elif self.leftovers and not repeats(opening, messages[0]):
                self.leftovers.unread('"system" (the chat has a system message of its own)', opening)
        if tools is None or not (schemas := read_tools(tools)):
            return Chat(messages)
        if messages and _lists_tools(messages[0], schemas):
            if self.leftovers:
                self.leftovers.guess("the system message lists the tools already, so they are not given again")
            return Chat(messages)
        return Chat(messages, schemas)

    def read_messages(self, given: Any) -> list[Message]:
        """Return normalized messages. `given` is a list of messages, or JSON text that holds one."""
        items = given if type(given) is list else _as_list(given)
        messages: list[Message] = []
        for number, item in enumerate(items, 1):
            follows_reasoning = messages and _REASONING_ONLY in messages[-1]
            if not follows_reasoning and type(item) is dict and len(item) == 2 and (plain := _as_plain_message(item)):
                messages.append(plain)
                continue
            try:
                for keys in _unpack_item(item):
                    for message in self._read_message(keys):
                        self._append_or_merge(messages, message)
            except DataError as error:
                raise DataError(f"message {number} {error}") from None
        return messages

    def _read_message(self, keys: dict[str, Any]) -> list[Message]:
        """Return the message, preceded by a tool message for each tool result among its parts."""
        # An ignored column may have the same name as the key of a message's role or text, which must still be read.
        ignored = self.leftovers.ignored.difference(names.ROLE_KEYS, names.CONTENT_KEYS) if self.leftovers else ()
        has_content = not keys.keys().isdisjoint(names.CONTENT_KEYS)
        keys = {key: value for key, value in keys.items() if not is_null(value) and key not in ignored}
        given_role = pop_first(keys, names.ROLE_KEYS)
        if given_role is None and "parts" in keys:  # Gemini's role is optional
            given_role = "user"
        if (role := names.ROLES.get(normalize_name(given_role))) is None:
            found = f"role {excerpt(given_role)}" if given_role is not None else "no role"
            raise DataError(f"has {found}; expected system, user, assistant or tool.")

        parts = ContentParts(self.media)
        parts.unread, unread_in_calls = keys.pop(_UNREAD, ({}, {}))
        content = self._pop_content(keys, normalize_name(given_role), parts, has_content)
        message = {"role": role, "content": content, **keys}
        if role == "tool" and "call_id" in keys:
            message["tool_call_id"] = message.pop("call_id")
        if role != "assistant" and (parts.calls or parts.reasoning):
            what = "tool calls" if parts.calls else "reasoning"
            raise DataError(f"is a {role} message with {what}; only an assistant has those.")
        calls = []
        for given_call in parts.calls:
            call, unread = read_call(given_call)
            calls.append(call)
            unread_in_calls = unread_in_calls | unread
        self._handle_other_keys(message, parts.unread, unread_in_calls)

        if calls:
            message["tool_calls"] = calls
        if parts.reasoning:
            message = with_reasoning(message, parts.reasoning)
        if not parts.results:
            return [message]
        if role == "assistant":
            raise DataError("is an assistant message with a tool's result. Make the result a message of its own.")
        return [*parts.results, message] if content else parts.results

    def _pop_content(self, keys: dict[str, Any], given_role: str, parts: ContentParts, has_content: bool) -> Any:
        """Remove the content, reasoning and calls from `keys`. Return the content, and put the rest in `parts`."""
        content = pop_first(keys, names.CONTENT_KEYS)
        if isinstance(content, str) and not content and "refusal" in keys:
            content = keys.pop("refusal")
        given = [value for key in names.REASONING_KEYS if not is_empty(value := keys.pop(key, None))]
        reasoning = given[0] if given else ""
        if not isinstance(reasoning, str):
            raise DataError(f"has the reasoning {excerpt(reasoning)}; expected text.")
        parts.reasoning = reasoning
        calls = [value for key in names.CALLS_KEYS if not is_empty(value := keys.pop(key, None))]
        for listed in calls:
            parts.calls = _join_calls(parts.calls, as_items(listed, "has tool calls that"))
        if given_role in names.CALL_ROLES and not calls:
            if content is None:  # the message is itself the call
                call_keys = [key for key in keys if key not in names.TRAIN_FLAGS]
                content = {key: keys.pop(key) for key in call_keys}
            parts.calls = as_items(content, "has a tool call that")
            return ""
        if isinstance(content, str):
            return content
        if content is None:
            if not (has_content or parts.calls or reasoning):
                raise DataError("has no content; expected text.")
            return NO_CONTENT if parts.calls else ""
        if names.ROLES[given_role] == "tool" and not _has_result_parts(content):
            return parts.result_content(content)
        if isinstance(content, list):
            given_calls = parts.calls
            parts.calls = []
            for part in content:
                parts.add(part)
            parts.calls = _join_calls(given_calls, parts.calls)
            return parts.content
        if type(content) in (int, float):
            return str(content)
        raise DataError(f"has the content {excerpt(content)}; expected text.")

    def _handle_other_keys(
        self, message: Message, unread_in_parts: dict[str, Any], unread_in_calls: dict[str, Any]
    ) -> None:
        """Turn do-not-train flags into `weight`, and refuse or report every key that was not read."""
        if self.leftovers is None:
            if unread_in_parts or unread_in_calls:
                message[_UNREAD] = unread_in_parts, unread_in_calls
            return
        if unknown := [key for key in unread_in_calls if key not in self.leftovers.ignored]:
            raise DataError(
                f"has a tool call with the unknown key {excerpt(unknown[0])}. If that holds the arguments, rename it "
                f'to "arguments" with `transform`; if not, {self.leftovers.advice(*unknown)}.'
            )
        unread = dict(unread_in_parts)
        for key, value in list(message.items())[2:]:  # after role and content
            if key in names.TRAIN_FLAGS:
                self._apply_flag(message, key, value, self.leftovers)
            elif not (key == "tool_call_id" or is_internal_key(key) or _template_reads_key(self.template, key)):
                unread[key] = value
        if unread := {key: value for key, value in unread.items() if key not in self.leftovers.ignored}:
            self.leftovers.message_keys(unread, message["content"])

    def _apply_flag(self, message: Message, key: str, value: Any, leftovers: Leftovers) -> None:
        """Set `weight` to 0 if the flag `key` says that the message is not to be trained."""
        if is_missing(value):
            del message[key]
            return
        if (number := as_number(value)) not in (0, 1):
            raise DataError(f"has the {key} {excerpt(value)}; expected 0 or 1. Mend it, or {leftovers.advice(key)}.")
        is_trained = number == names.TRAIN_FLAGS[key]
        if message["role"] != "assistant":
            if is_trained and not self.trains_all:
                leftovers.unread(f"message key {excerpt(key)} of a {message['role']} message", None)
        elif not is_trained and self.trains_all:
            raise DataError(
                f"is marked by {excerpt(key)} as not to be trained, but every token is. "
                f"Train the answers alone, or {leftovers.advice(key)}."
            )
        elif not is_trained and message.get("weight") != 0:
            message["weight"] = 0

    def _append_or_merge(self, messages: list[Message], message: Message) -> None:
        """Add a message. Some layouts give one assistant turn as several items, and those are merged."""
        last = messages[-1] if messages else {"role": "none", "content": ""}
        if last["role"] == message["role"] == "assistant":
            if "tool_calls" in message and not message["content"]:
                messages[-1] = _merge_calls(last, message)
                return
            if _REASONING_ONLY in last:
                messages[-1] = _with_reasoning_of(message, last, message)
                return
        follows_call = last["role"] == "assistant" and ("tool_calls" in last or "<tool_call>" in last["content"])
        is_result = message["role"] == "tool" or (message["role"] == "user" and follows_call)
        # A template that writes the tags itself would double those in the data.
        if is_result and RESULT_TAG in self.template and not any(map(is_internal_key, message)):
            messages += unwrap_results(message) or [message]
        else:
            messages.append(message)


def _as_plain_message(item: dict[Any, Any]) -> Message | None:
    """Read an item that is only a role and a text, as most are. Return None if it needs the full, slower reading."""
    if "role" in item:
        role, content = item["role"], item.get("content")
    else:
        role, content = item.get("from"), item.get("value")
    if type(role) is not str or type(content) is not str or role not in _PLAIN_ROLES or RESULT_TAG in content[:32]:
        return None
    return {"role": _PLAIN_ROLES[role], "content": content}


def _as_list(given: Any) -> list[Any]:
    """Return the items of a chat that is missing, JSON text, a tuple, or a dict of lists."""
    if is_missing(given):
        return []
    given = parse_structure(given, "the chat")
    if isinstance(given, list | tuple):
        return list(given)
    roles = (
        [value for key, value in given.items() if normalize_name(key) in names.ROLE_KEYS]
        if isinstance(given, dict)
        else []
    )
    if not roles or not isinstance(roles[0], list):
        raise DataError(f"the chat is {excerpt(given)}; expected a list of messages.")
    # `datasets` has stored the list of messages as a list for each key.
    if not all(isinstance(values, list) and len(values) == len(roles[0]) for values in given.values()):
        raise DataError(f"the chat is {excerpt(given)}; expected as many values under each key as there are roles.")
    return [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]


def _unpack_item(item: Any) -> list[dict[str, Any]]:
    """Return the messages in one item of a chat, with normalized keys. A question-answer pair holds several."""
    if not isinstance(item, dict):
        raise DataError(f'is {excerpt(item)}; expected an object with "role" and "content".')
    keys = {normalize_name(key): value for key, value in item.items()}
    for wrapper in names.WRAPPER_KEYS:
        if isinstance(keys.get(wrapper), dict) and "type" in keys:
            inner = {normalize_name(key): value for key, value in keys.pop(wrapper).items()}
            keys |= {key: value for key, value in inner.items() if key == "type" or is_empty(keys.get(key))}
    if "role" not in keys and str(keys.get("type")) == "reasoning":  # OpenAI's Responses
        thoughts = [part for key in ("summary", "content") for part in as_items(keys.pop(key, None) or [], "reasoning")]
        return [keys | {"role": "assistant", "content": thoughts, _REASONING_ONLY: True}]
    for question_key, answer_key in names.PAIR_KEYS:
        if question_key in keys and answer_key in keys and keys.keys().isdisjoint(names.ROLE_KEYS):
            system, question, answer = keys.pop("system", None), keys.pop(question_key), keys.pop(answer_key)
            opening = [] if is_empty(system) else [{"role": "system", "content": system}]
            return [*opening, {"role": "user", "content": question}, {"role": "assistant", "content": answer, **keys}]
    return [keys]


def _join_calls(calls: list[Any], more: list[Any]) -> list[Any]:
    """Join two lists of calls without repeats. LangChain's messages hold the same calls in two places."""
    if not calls:
        return more
    known = [read_call(call)[0]["function"] for call in calls]
    return calls + [call for call in more if read_call(call)[0]["function"] not in known]


def _has_result_parts(content: Any) -> bool:
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    return any(
        names.CONTENT_PART_KINDS.get(normalize_name(name)) == "result"
        for part in parts
        for name in (part.get("type"), *part)
    )


def _merge_calls(turn: Message, calls: Message) -> Message:
    """Add a message of tool calls to the turn before it: a model writes its text and all its calls before it stops."""
    if bool(turn.get("weight", 1)) != bool(calls.get("weight", 1)):
        raise DataError("is a tool call in the turn before it, but only one of them is trained. Mark both alike.")
    turn = {key: value for key, value in turn.items() if key != _REASONING_ONLY}
    merged = calls | turn | {"tool_calls": [*turn.get("tool_calls", ()), *calls["tool_calls"]]}
    return _with_reasoning_of(merged, turn, calls)


def _with_reasoning_of(merged: Message, first: Message, second: Message) -> Message:
    """Give a merged message the reasoning of both messages that it was made from."""
    reasoning = first.get("reasoning_content", "") + second.get("reasoning_content", "")
    return with_reasoning(merged, reasoning) if reasoning else merged


def _lists_tools(message: Message, tools: list[dict[str, Any]]) -> bool:
    """Return whether a system message already lists the tools between `<tools>` tags, as Hermes' data does."""
    text = message["content"]
    if message["role"] != "system" or "<tools>" not in text:
        return False
    functions = [tool.get("function") for tool in tools]
    return all(isinstance(function, dict) and str(function.get("name")) in text for function in functions)


@functools.lru_cache(maxsize=1024)
def _template_reads_key(template: str, key: str) -> bool:
    """Return whether a template has `message.key`, `message["key"]`, `message.get("key")` or `"key" in message`."""
    message = r"\b(?:message|msg|m|turn)\w*(?:\[[^\]]*\])?"
    name = re.escape(key)
    uses = rf"""{message}(?:\.{name}\b|\[["']{name}["']\]|\.get\(["']{name}["'])|["']{name}["'] in {message}"""
    return bool(re.search(uses, template))

"""Every published shape of a chat, brought to the one that chat templates take."""

import functools
import re
from dataclasses import dataclass
from typing import Any

from litfeed.chat.messages import NO_CONTENT, Chat, Message, with_reasoning
from litfeed.chat.parts import ContentParts
from litfeed.chat.tools import RESULT_TAG, as_items, read_call, read_tools, take, unwrapped_results
from litfeed.errors import DataError, excerpt
from litfeed.layouts import messages as names
from litfeed.layouts.columns import is_own_key
from litfeed.layouts.missing import is_empty, is_missing, is_null
from litfeed.layouts.values import as_number, folded, parse_structure
from litfeed.preparation.leftovers import Leftovers, repeats

_PLAIN_ROLES = {said: role for said, role in names.ROLES.items() if role != "tool" and said not in names.CALL_ROLES}
_UNREAD = "__unread__"
"""Carries the unknown keys of a message's parts and calls from a transform's reading to the task's."""
_OPENS_TURN = "__opens_turn__"
"""Marks an item that holds only the reasoning of the assistant's message after it."""


@dataclass
class ChatReader:
    """Reads messages, and accounts for every key of them.

    Args:
        leftovers: Judges the unknown keys. Without it they stay in the messages, for a later reading to judge.
        template: The source of the chat template. A key that it reads is not unknown.
        media: Whether a message that holds parts other than text keeps its list of parts.
        trains_all: Whether every token is trained, so that no turn can be left out.
    """

    leftovers: Leftovers | None = None
    template: str = ""
    media: bool = False
    trains_all: bool = False

    def chat(self, messages: Any, tools: Any = None, system: Any = None) -> Chat:
        return self.completed(self.messages(messages), tools, system)

    def completed(self, messages: list[Message], tools: Any, system: Any) -> Chat:
        """Messages that have been read, with a row's tools and system prompt."""
        if system is not None and not is_empty(system):
            keys = system if isinstance(system, dict) else {"content": system}
            opening = self.messages([keys | {"role": "system"}])
            if not messages or messages[0]["role"] != "system":
                messages = opening + messages
            elif self.leftovers and not repeats(opening, messages[0]):
                self.leftovers.unread('"system" (the chat has a system message of its own)', opening)
        if tools is None or not (read := read_tools(tools)):
            return Chat(messages)
        if messages and _lists_tools(messages[0], read):
            self._guess("the system message lists the tools already, so they are not given again")
            return Chat(messages)
        return Chat(messages, read)

    def messages(self, given: Any) -> list[Message]:
        read: list[Message] = []
        for number, item in enumerate(given if type(given) is list else _as_list(given), 1):
            stands_alone = not read or _OPENS_TURN not in read[-1]
            if stands_alone and type(item) is dict and len(item) == 2 and (plain := _as_plain(item)):
                read.append(plain)
                continue
            try:
                for keys in _keys_of(item):
                    for message in self._read(keys):
                        self._append(read, message)
            except DataError as error:
                raise DataError(f"message {number} {error}") from None
        return read

    def _read(self, keys: dict[str, Any]) -> list[Message]:
        """One message, after a tool message for each result among its parts."""
        # A column that is ignored may bear the name under which a message has its role or text.
        ignored = self.leftovers.ignored.difference(names.ROLE_KEYS, names.CONTENT_KEYS) if self.leftovers else ()
        has_content = not keys.keys().isdisjoint(names.CONTENT_KEYS)
        keys = {key: value for key, value in keys.items() if not is_null(value) and key not in ignored}
        said = take(keys, names.ROLE_KEYS)
        if said is None and "parts" in keys:  # Gemini's role is optional
            said = "user"
        if (role := names.ROLES.get(folded(said))) is None:
            found = f"role {excerpt(said)}" if said is not None else "no role"
            raise DataError(f"has {found}; expected system, user, assistant or tool.")
        parts = ContentParts(self.media)
        parts.unread, unread_in_calls = keys.pop(_UNREAD, ({}, {}))
        content = self._content(keys, folded(said), parts, has_content)
        message = {"role": role, "content": content, **keys}
        if role == "tool" and "call_id" in keys:
            message["tool_call_id"] = message.pop("call_id")
        if role != "assistant" and (parts.calls or parts.reasoning):
            what = "tool calls" if parts.calls else "reasoning"
            raise DataError(f"is a {role} message with {what}; only an assistant has those.")
        calls = list(map(read_call, parts.calls))
        unread_in_calls = unread_in_calls | {key: value for _, unread in calls for key, value in unread.items()}
        self._account_for(message, parts.unread, unread_in_calls)
        if calls:
            message["tool_calls"] = [call for call, _ in calls]
        if parts.reasoning:
            message = with_reasoning(message, parts.reasoning)
        if not parts.results:
            return [message]
        if role == "assistant":
            raise DataError("is an assistant message with a tool's result. Make the result a message of its own.")
        return [*parts.results, message] if content else parts.results

    def _content(self, keys: dict[str, Any], said: str, parts: ContentParts, has_content: bool) -> Any:
        """Takes the content, reasoning and calls out of `keys`. All but the content goes to `parts`."""
        content = take(keys, names.CONTENT_KEYS)
        if isinstance(content, str) and not content and "refusal" in keys:
            content = keys.pop("refusal")
        given = [value for key in names.REASONING_KEYS if not is_empty(value := keys.pop(key, None))]
        reasoning = given[0] if given else ""
        if not isinstance(reasoning, str):
            raise DataError(f"has the reasoning {excerpt(reasoning)}; expected text.")
        parts.reasoning = reasoning
        calls = [value for key in names.CALLS_KEYS if not is_empty(value := keys.pop(key, None))]
        for listed in calls:
            parts.calls = _joined_calls(parts.calls, as_items(listed, "has tool calls that"))
        if said in names.CALL_ROLES and not calls:
            if content is None:  # the message is itself the call
                own = [key for key in keys if key not in names.TRAIN_FLAGS]
                content = {key: keys.pop(key) for key in own}
            parts.calls = as_items(content, "has a tool call that")
            return ""
        if isinstance(content, str):
            return content
        if content is None:
            if not (has_content or parts.calls or reasoning):
                raise DataError("has no content; expected text.")
            return NO_CONTENT if parts.calls else ""
        if names.ROLES[said] == "tool" and not _has_result_parts(content):
            return parts.result_text(content)
        if isinstance(content, list):
            given_calls = parts.calls
            parts.calls = []
            for part in content:
                parts.add(part)
            parts.calls = _joined_calls(given_calls, parts.calls)
            return parts.content
        if type(content) in (int, float):
            return str(content)
        raise DataError(f"has the content {excerpt(content)}; expected text.")

    def _account_for(self, message: Message, unread_in_parts: dict[str, Any], unread_in_calls: dict[str, Any]) -> None:
        """Turn the flags into `weight`, and refuse or name every other key."""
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
        for key, value in list(message.items())[2:]:
            if key in names.TRAIN_FLAGS:
                self._apply_flag(message, key, value, self.leftovers)
            elif not (key == "tool_call_id" or is_own_key(key) or _is_read_by(self.template, key)):
                unread[key] = value
        if unread := {key: value for key, value in unread.items() if key not in self.leftovers.ignored}:
            self.leftovers.message_keys(unread, message["content"])

    def _apply_flag(self, message: Message, key: str, value: Any, leftovers: Leftovers) -> None:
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

    def _append(self, read: list[Message], message: Message) -> None:
        last = read[-1] if read else {"role": "none", "content": ""}
        if last["role"] == message["role"] == "assistant" and "tool_calls" in message and not message["content"]:
            read[-1] = _with_calls_of(last, message)
            return
        if last["role"] == message["role"] == "assistant" and _OPENS_TURN in last:
            reasoning = last.get("reasoning_content", "") + message.get("reasoning_content", "")
            read[-1] = with_reasoning(message, reasoning) if reasoning else message
            return
        follows_call = last["role"] == "assistant" and ("tool_calls" in last or "<tool_call>" in last["content"])
        is_result = message["role"] == "tool" or (message["role"] == "user" and follows_call)
        if is_result and RESULT_TAG in self.template and not any(map(is_own_key, message)):
            read += unwrapped_results(message) or [message]
        else:
            read.append(message)

    def _guess(self, what: str) -> None:
        if self.leftovers:
            self.leftovers.guess(what)


def _as_plain(item: dict[Any, Any]) -> Message | None:
    """Most messages are a role and a text, which need no other check."""
    said, content = (item["role"], item.get("content")) if "role" in item else (item.get("from"), item.get("value"))
    if type(said) is not str or type(content) is not str or said not in _PLAIN_ROLES or RESULT_TAG in content[:32]:
        return None
    return {"role": _PLAIN_ROLES[said], "content": content}


def _as_list(given: Any) -> list[Any]:
    if is_missing(given):
        return []
    given = parse_structure(given, "the chat")
    if isinstance(given, list | tuple):
        return list(given)
    roles = [value for key, value in given.items() if folded(key) in names.ROLE_KEYS] if isinstance(given, dict) else []
    if not roles or not isinstance(roles[0], list):
        raise DataError(f"the chat is {excerpt(given)}; expected a list of messages.")
    # `datasets` has stored the list of messages as a list for each key.
    if not all(isinstance(values, list) and len(values) == len(roles[0]) for values in given.values()):
        raise DataError(f"the chat is {excerpt(given)}; expected as many values under each key as there are roles.")
    return [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]


def _keys_of(item: Any) -> list[dict[str, Any]]:
    """The keys of each message that an item of the list holds."""
    if not isinstance(item, dict):
        raise DataError(f'is {excerpt(item)}; expected an object with "role" and "content".')
    keys = {folded(key): value for key, value in item.items()}
    for wrapper in names.WRAPPER_KEYS:
        if isinstance(keys.get(wrapper), dict) and "type" in keys:
            inner = {folded(key): value for key, value in keys.pop(wrapper).items()}
            keys |= {key: value for key, value in inner.items() if key == "type" or is_empty(keys.get(key))}
    if "role" not in keys and str(keys.get("type")) == "reasoning":  # OpenAI's Responses
        thoughts = [part for key in ("summary", "content") for part in as_items(keys.pop(key, None) or [], "reasoning")]
        return [keys | {"role": "assistant", "content": thoughts, _OPENS_TURN: True}]
    for asks, answers in names.PAIR_KEYS:
        if asks in keys and answers in keys and keys.keys().isdisjoint(names.ROLE_KEYS):
            system, question, answer = keys.pop("system", None), keys.pop(asks), keys.pop(answers)
            opening = [] if is_empty(system) else [{"role": "system", "content": system}]
            return [*opening, {"role": "user", "content": question}, {"role": "assistant", "content": answer, **keys}]
    return [keys]


def _joined_calls(calls: list[Any], more: list[Any]) -> list[Any]:
    """A message may hold the same calls in two places, as LangChain's do."""
    if not calls:
        return more
    known = [read_call(call)[0]["function"] for call in calls]
    return calls + [call for call in more if read_call(call)[0]["function"] not in known]


def _has_result_parts(content: Any) -> bool:
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    return any(names.PART_KINDS.get(folded(name)) == "result" for part in parts for name in (part.get("type"), *part))


def _with_calls_of(turn: Message, calls: Message) -> Message:
    """A model writes its text and all its calls before it stops, so they are one turn."""
    if bool(turn.get("weight", 1)) != bool(calls.get("weight", 1)):
        raise DataError("is a tool call in the turn before it, but only one of them is trained. Mark both alike.")
    turn = {key: value for key, value in turn.items() if key != _OPENS_TURN}
    merged = calls | turn | {"tool_calls": [*turn.get("tool_calls", ()), *calls["tool_calls"]]}
    reasoning = turn.get("reasoning_content", "") + calls.get("reasoning_content", "")
    return with_reasoning(merged, reasoning) if reasoning else merged


def _lists_tools(message: Message, tools: list[dict[str, Any]]) -> bool:
    """As Hermes' data does, between `<tools>` tags."""
    text = message["content"]
    if message["role"] != "system" or "<tools>" not in text:
        return False
    functions = [tool.get("function") for tool in tools]
    return all(isinstance(function, dict) and str(function.get("name")) in text for function in functions)


@functools.lru_cache(1 << 10)
def _is_read_by(template: str, key: str) -> bool:
    message, name = r"\b(?:message|msg|m|turn)\w*(?:\[[^\]]*\])?", re.escape(key)
    uses = rf"""{message}(?:\.{name}\b|\[["']{name}["']\]|\.get\(["']{name}["'])|["']{name}["'] in {message}"""
    return bool(re.search(uses, template))

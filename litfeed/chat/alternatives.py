"""A row's answers, each as a whole chat in which only the answer is trained."""

import re
from typing import Any

from litfeed.chat.messages import Chat, Message, read_chat, read_messages
from litfeed.errors import DataError
from litfeed.preparation import Drop
from litfeed.preparation.encoder import missing_field
from litfeed.sources import Row

SAME = "chosen and rejected are the same"

_JSON_MESSAGES = re.compile(r'\s*\[\s*\{\s*"(role|content|from|value)"\s*:')


def is_chat(value: Any) -> bool:
    """A table holds messages as JSON text."""
    return bool(_JSON_MESSAGES.match(value)) if isinstance(value, str) else isinstance(value, list | tuple | dict)


def _messages(value: Any, role: str) -> list[Message]:
    if not is_chat(value):
        value = {"role": role, "content": value}
    return read_messages([value] if isinstance(value, dict) else value)


def read_alternatives(row: Row, answers: list[Any]) -> list[Chat]:
    """Each answer is a text, the messages that follow the row's prompt, or a conversation that holds its prompt."""
    sides = [_messages(answer, "assistant") for answer in answers]
    if not all(sides):
        raise Drop("empty answer")
    prompt = _prompt(row, answers, sides[0])
    sides = [prompt + side for side in sides]
    if len(sides) == 2 and sides[0] == sides[1]:
        raise Drop(SAME)
    pairs = enumerate(zip(sides[0], sides[-1], strict=False))
    start = next((index for index, (ours, theirs) in pairs if ours != theirs), min(map(len, sides)) - 1)
    if prompt and sides[0][len(prompt)]["role"] == "assistant":
        start = len(prompt)
    if not start or any(side[start]["role"] != "assistant" for side in sides):
        raise DataError(f"the answer would be message {start + 1}; expected a shared prompt, then the assistant.")
    if not all(any(m["content"].strip() or "tool_calls" in m for m in side[start:]) for side in sides):
        raise Drop("empty answer")
    context = [m | {"weight": 0} if m["role"] == "assistant" else m for m in sides[0][:start]]
    opening = read_chat(context, row.get("tools"), row.get("system"))
    return [Chat(opening.messages + side[start:], opening.tools) for side in sides]


def _prompt(row: Row, answers: list[Any], first: list[Message]) -> list[Message]:
    """The messages that go before the answers: none where a column only repeats how they open."""
    given, question = row.get("prompt"), row.get("input")
    if first[0]["role"] != "assistant" or (len(first) > 1 and not (given or question or row.get("messages"))):
        prompt = _messages(given, "user") if is_chat(given) else []
        return [] if first[: len(prompt)] == prompt else prompt
    if given and question and not is_chat(given):
        given = f"{given}\n\nInput:\n{question}"
    if not (given := given or row.get("messages") or question):
        raise missing_field(row, "prompt")
    if given is answers[0]:
        return []
    prompt = _messages(given, "user")
    if prompt and first[: len(prompt)] == prompt:
        return []
    if prompt and prompt[-1]["role"] == "assistant":
        raise DataError("the prompt ends with the assistant's message, so the answer would be a second one.")
    return prompt

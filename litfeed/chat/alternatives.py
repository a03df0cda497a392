"""A row's answers, each as a whole chat in which only the answer is trained."""

from typing import Any

from litfeed.chat.messages import Chat, Message, is_blank
from litfeed.chat.reading import ChatReader
from litfeed.chat.rows import (
    ANSWERED_ALREADY,
    QUESTION_FIELDS,
    as_context,
    found_as,
    read_answer,
    read_history,
    read_prompt,
)
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop
from litfeed.layouts.missing import is_empty
from litfeed.layouts.values import is_chat
from litfeed.preparation import MissingField
from litfeed.preparation.leftovers import repeats
from litfeed.sources import Row

SAME = "chosen and rejected are the same"


def read_alternatives(reader: ChatReader, row: Row, answers: list[Any]) -> list[Chat]:
    """Each answer is a text, the messages that follow the row's prompt, or a conversation that holds its prompt."""
    if any(map(is_empty, answers)):
        raise Drop("empty answer", "empty")
    sides = [read_answer(reader, row, answer) for answer in answers]
    prompt, sides = _with_prompt(reader, row, sides)
    if len(sides) == 2 and _through_last_answer(sides[0]) == _through_last_answer(sides[1]):
        raise Drop(SAME, "same_answers")
    pairs = enumerate(zip(sides[0], sides[-1], strict=False))
    start = next((index for index, (ours, theirs) in pairs if ours != theirs), min(map(len, sides)) - 1)
    if prompt and sides[0][len(prompt)]["role"] == "assistant":
        start = len(prompt)
    if not start or any(side[start]["role"] != "assistant" for side in sides):
        raise DataError(f"the answer would be message {start + 1}; expected a shared prompt, then the assistant.")
    if not all(any(m["content"].strip() or "tool_calls" in m for m in side[start:]) for side in sides):
        raise Drop("empty answer", "empty")
    context = as_context(read_history(reader, row, sides[0][:start]) + sides[0][:start])
    if all(map(is_blank, context)):
        raise Drop("empty prompt", "empty")
    opening = reader.completed(context, row.get("tools"), row.get("system"))
    return [Chat(opening.messages + side[start:], opening.tools) for side in sides]


def _through_last_answer(side: list[Message]) -> list[Message]:
    """What follows the last answer is cut, so it cannot tell two sides apart."""
    ends = [index + 1 for index, message in enumerate(side) if message["role"] == "assistant"]
    return side[: max(ends, default=len(side))]


def _with_prompt(reader: ChatReader, row: Row, sides: list[list[Message]]) -> tuple[list[Message], list[list[Message]]]:
    """The messages that were put before the answers, and each side as a whole conversation."""
    first = sides[0]
    has_prompt = any(not is_empty(row.get(field)) for field in (*QUESTION_FIELDS, "messages"))
    if first[0]["role"] == "assistant" and (len(first) == 1 or has_prompt):
        if row.keys().isdisjoint((*QUESTION_FIELDS, "messages")):
            raise MissingField("prompt")
        prompt = read_prompt(reader, row)
        if first[: len(prompt)] != prompt and prompt[-1]["role"] == "assistant":
            raise DataError(ANSWERED_ALREADY)
    else:
        prompt = read_prompt(reader, row) if is_chat(row.get("prompt")) else []
        _account_for_repeats(reader, row, sides, prompt)
    if prompt and first[: len(prompt)] != prompt:
        return prompt, [prompt + side for side in sides]
    # In ms-swift's rows, the rejected side is only the last answer of the chosen conversation.
    if len(first) > 1 and sides[-1][0]["role"] == "assistant" != first[0]["role"]:
        before = _through_last_answer(first)[:-1]
        return [], [first, before + sides[-1]]
    return [], sides


def _account_for_repeats(reader: ChatReader, row: Row, sides: list[list[Message]], prompt: list[Message]) -> None:
    """The sides hold their own prompt, so other columns can only repeat it."""
    leftovers = reader.leftovers
    for field in ("messages",) if prompt else (*QUESTION_FIELDS, "messages"):
        if leftovers is None or is_empty(value := row.get(field)):
            continue
        if field == "context" and not repeats(value, sides):
            raise DataError(
                "the row has a context that its messages do not hold, which would be left out. Write it into them "
                f"with `transform`, or {leftovers.advice(found_as(row, field))}."
            )
        leftovers.unread(excerpt(found_as(row, field)), value, sides)

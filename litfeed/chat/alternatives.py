"""Reads the alternative answers of a preference row, each as a whole chat in which only that answer is trained.

A *side* is the messages of one alternative, such as the chosen or the rejected one.
"""

from typing import Any

from litfeed.chat.messages import Chat, Message, is_blank
from litfeed.chat.reader import ChatReader
from litfeed.chat.rows import (
    ANSWERED_ALREADY,
    QUESTION_FIELDS,
    as_context,
    column_name_of,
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

SAME_ANSWERS = "chosen and rejected are the same"

_PROMPT_FIELDS = (*QUESTION_FIELDS, "messages")


def read_alternatives(reader: ChatReader, row: Row, answers: list[Any]) -> list[Chat]:
    """Return a chat for each of one or two answers.

    An answer is a text, the messages that follow the row's prompt, or a conversation that holds its own prompt.
    """
    if any(map(is_empty, answers)):
        raise Drop("empty answer", "empty")
    prompt, sides = _prepend_prompt(reader, row, [read_answer(reader, row, answer) for answer in answers])
    if len(sides) == 2 and _through_last_answer(sides[0]) == _through_last_answer(sides[1]):
        raise Drop(SAME_ANSWERS, "same_answers")
    start = _answer_start(prompt, sides)
    if start == 0 or any(side[start]["role"] != "assistant" for side in sides):
        raise DataError(f"the answer would be message {start + 1}; expected a shared prompt, then the assistant.")
    for side in sides:
        if not any(message["content"].strip() or "tool_calls" in message for message in side[start:]):
            raise Drop("empty answer", "empty")
    shared = sides[0][:start]
    context = as_context(read_history(reader, row, shared) + shared)
    if all(map(is_blank, context)):
        raise Drop("empty prompt", "empty")
    opening = reader.make_chat(context, row.get("tools"), row.get("system"))
    return [Chat(opening.messages + side[start:], opening.tools) for side in sides]


def _answer_start(prompt: list[Message], sides: list[list[Message]]) -> int:
    """Return the index at which the answers start: after the prompt, or where the sides differ, or else the last."""
    if prompt and sides[0][len(prompt)]["role"] == "assistant":
        return len(prompt)
    for index, (first, last) in enumerate(zip(sides[0], sides[-1], strict=False)):
        if first != last:
            return index
    return min(map(len, sides)) - 1


def _through_last_answer(side: list[Message]) -> list[Message]:
    """Drop the messages after the last answer. They are never trained, so they cannot tell two sides apart."""
    ends = [index + 1 for index, message in enumerate(side) if message["role"] == "assistant"]
    return side[: max(ends, default=len(side))]


def _prepend_prompt(
    reader: ChatReader, row: Row, sides: list[list[Message]]
) -> tuple[list[Message], list[list[Message]]]:
    """Make each side a whole conversation. Return the prompt that was added to them, if any, and the new sides."""
    first = sides[0]
    has_prompt = any(not is_empty(row.get(field)) for field in _PROMPT_FIELDS)
    if first[0]["role"] == "assistant" and (len(first) == 1 or has_prompt):
        if row.keys().isdisjoint(_PROMPT_FIELDS):
            raise MissingField("prompt")
        prompt = read_prompt(reader, row)
        if first[: len(prompt)] != prompt and prompt[-1]["role"] == "assistant":
            raise DataError(ANSWERED_ALREADY)
    else:
        prompt = read_prompt(reader, row) if is_chat(row.get("prompt")) else []
        _report_unread_prompts(reader, row, sides, prompt)
    if prompt and first[: len(prompt)] != prompt:
        return prompt, [prompt + side for side in sides]
    # In ms-swift's rows, the rejected side is only the last answer of the chosen conversation.
    if len(first) > 1 and first[0]["role"] != "assistant" and sides[-1][0]["role"] == "assistant":
        before_answer = _through_last_answer(first)[:-1]
        return [], [first, before_answer + sides[-1]]
    return [], sides


def _report_unread_prompts(reader: ChatReader, row: Row, sides: list[list[Message]], prompt: list[Message]) -> None:
    """Report the prompt columns that go unread because the sides hold their own prompt, unless they only repeat it."""
    leftovers = reader.leftovers
    if leftovers is None:
        return
    unread_fields = ("messages",) if prompt else _PROMPT_FIELDS
    for field in unread_fields:
        if is_empty(value := row.get(field)):
            continue
        if field == "context" and not repeats(value, sides):
            raise DataError(
                "the row has a context that its messages do not hold, which would be left out. Write it into them "
                f"with `transform`, or {leftovers.advice(column_name_of(row, field))}."
            )
        leftovers.unread(excerpt(column_name_of(row, field)), value, sides)

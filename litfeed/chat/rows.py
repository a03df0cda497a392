"""Reads a row as a chat, whether it holds a list of messages or a prompt and an answer."""

from typing import Any

from litfeed.chat.messages import Chat, Message
from litfeed.chat.reader import ChatReader
from litfeed.chat.tools import holds_calls
from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import CHAT
from litfeed.layouts.messages import CHAT_COLUMNS
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import (
    as_text,
    is_chat,
    is_list_of_texts,
    normalize_name,
    parse_if_structure,
    parse_structure,
)
from litfeed.preparation import MissingField
from litfeed.preparation.leftovers import repeats
from litfeed.sources import Row

QUESTION_FIELDS = ("prompt", "input", "context")
CHAT_FIELDS = ("messages", "prompt", "input", "context", "completion", "chosen", "rejected")
"""The fields that may hold messages."""
ANSWERED_ALREADY = "the prompt ends with the assistant's message, so the answer would be a second one."

_FIELD_BY_ALIAS = {name: field for field in ("system", "tools") for name in (field, *CHAT.fields[field])}
"""Maps each name that data uses for a system prompt or for tools to our name for it."""


def read_row(reader: ChatReader, row: Row, needs_answer: bool = True) -> Chat:
    """Return the row's chat. Answers inside a prompt are context; the completion and those in `history` are trained."""
    if type(row.get("messages")) is not list or "completion" in row:
        row = unwrap_requests(reader, row)
    if "messages" in row and "completion" not in row:
        return reader.read_chat(row["messages"], row.get("tools"), row.get("system"))
    if row.keys().isdisjoint(("messages", *QUESTION_FIELDS)):
        raise MissingField("messages")
    if needs_answer and "completion" not in row:
        raise MissingField("completion")
    prompt, answer = read_prompt(reader, row), read_answer(reader, row, row.get("completion"))
    if prompt and answer[: len(prompt)] == prompt:  # the completion is the whole conversation
        answer = answer[len(prompt) :]
    if prompt and answer and prompt[-1]["role"] == answer[0]["role"] == "assistant":
        raise DataError(ANSWERED_ALREADY)
    messages = [*read_history(reader, row, prompt), *as_context(prompt), *answer]
    return reader.make_chat(messages, row.get("tools"), row.get("system"))


def column_name_of(row: Row, field: str) -> str:
    """Return the name of the row's column that holds a field, for use in messages."""
    return next((alias for alias in CHAT.fields[field] if alias in row), field)


def as_context(messages: list[Message]) -> list[Message]:
    """Return the messages with every answer marked as not trained."""
    return [message | {"weight": 0} if message["role"] == "assistant" else message for message in messages]


def read_question(row: Row) -> tuple[str, str]:
    """Return a row's question and the input that goes with it. A context becomes part of the input."""
    if "prompt" in row:
        question, given = row["prompt"], row.get("input")
        question = question if type(question) is str else as_text(question, "prompt")
        input_ = "" if given is None else as_text(given, "input")
    else:
        question, input_ = as_text(row.get("input"), "input"), ""
    if "context" not in row:
        return question, input_
    context = read_context(row, [question, input_])
    if "prompt" not in row and "input" not in row:
        return context, ""
    return question, "\n\n".join(text for text in (input_, context) if not is_missing(text))


def read_context(row: Row, read: Any) -> str:
    """Return the row's context as text, or "" if `read`, the texts or messages read so far, holds it already."""
    if is_empty(value := row.get("context")):
        return ""
    parsed = parse_if_structure(value)
    if is_chat(parsed):
        raise DataError('the context holds messages. If they are earlier turns, name it "history" in `columns`.')
    context = as_text(parsed if is_list_of_texts(parsed) else value, "context", lists=True)
    return "" if _is_repeated_in(context, read) else context


def _is_repeated_in(text: Any, read: Any) -> bool:
    """Return whether `read` holds the text. Up to three words do not count, since they may be there by chance."""
    return isinstance(text, str) and len(text.split(maxsplit=3)) > 3 and repeats(text, read)


def with_input(question: str, input_: str) -> str:
    """Return a question and its input as the text of one user message."""
    return f"{question}\n\nInput:\n{input_}" if input_.strip() else question


def read_prompt(reader: ChatReader, row: Row) -> list[Message]:
    """Return the messages that the row's answer follows, with any input or context added to the last one."""
    field = next((name for name in ("prompt", "messages", "input", "context") if not is_empty(row.get(name))), "prompt")
    if field == "prompt" and reader.leftovers and not is_empty(row.get("messages")):
        reader.leftovers.unread(excerpt(column_name_of(row, "messages")), row["messages"], row["prompt"])
    if field != "messages" and not is_chat(row.get(field)):
        return [{"role": "user", "content": with_input(*read_question(row))}]
    messages = _read_one_or_more(reader, row[field])
    given = "" if field == "input" else as_text(row.get("input"), "input")
    context = "" if field == "context" else read_context(row, messages)
    texts = [text for text in (given, context) if text.strip() and not _is_repeated_in(text, messages)]
    if not texts:
        return messages
    if not messages or messages[-1]["role"] != "user" or not isinstance(messages[-1]["content"], str):
        raise DataError("the row has an input or context, but its prompt does not end with a user's text to add it to.")
    return [*messages[:-1], messages[-1] | {"content": with_input(messages[-1]["content"], "\n\n".join(texts))}]


def read_answer(reader: ChatReader, row: Row, value: Any) -> list[Message]:
    """Return an answer as messages. It may be a text, messages, or a list of tool calls as in xLAM's `answers`."""
    if is_chat(value):
        return _read_one_or_more(reader, value)
    if "answers" in row and "tools" in row and holds_calls(value):
        return reader.read_messages([{"role": "tool_call", "content": value}])
    return [{"role": "assistant", "content": answer_text(reader, row, value)}]


def answer_text(reader: ChatReader, row: Row, value: Any) -> str:
    """Return an answer as text. If the row accepts several, as in SQuAD's `answers`, return the first."""
    if "answers" not in row:
        return as_text(value, "completion")
    texts = accepted_answers(value)
    if len(set(texts)) > 1 and reader.leftovers:
        reader.leftovers.guess('of several "answers", the first is trained')
    return texts[0] if texts else ""


def accepted_answers(value: Any) -> list[str]:
    """Return the texts in an `answers` column: a text, a list of texts, `{"text": [...]}` or `[{"text": ...}]`."""
    if is_empty(value):
        return []
    value = parse_if_structure(value)
    if isinstance(value, dict):
        value = value.get("text", value)
    items = value if isinstance(value, list | tuple) else [value]
    return [as_text(item.get("text", item) if isinstance(item, dict) else item, "answers") for item in items]


def read_history(reader: ChatReader, row: Row, prompt: Any) -> list[Message]:
    """Return the earlier turns in the row's `history`, or no messages if the prompt holds them already."""
    if is_empty(given := row.get("history")):
        return []
    given = parse_structure(given, '"history"')
    if is_chat(given):
        messages = reader.read_messages(given)
    elif isinstance(given, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given):
        messages = reader.read_messages([{"user": question, "assistant": answer} for question, answer in given])
    else:
        raise DataError(f'"history" is {excerpt(given)}; expected a list of [question, answer] pairs, or of messages.')
    if prompt[: len(messages)] == messages or all(_is_repeated_in(message["content"], prompt) for message in messages):
        return []
    return messages


def unwrap_requests(reader: ChatReader, row: Row) -> Row:
    """Unwrap each field that holds a whole request, such as `{"messages": [...], "tools": [...]}` or that as JSON text.

    The field keeps the messages. The tools and the system prompt become fields of the row.
    """
    for field in CHAT_FIELDS:
        if not isinstance(value := row.get(field), str | dict) or not is_chat(value):
            continue
        value = parse_structure(value, excerpt(field))
        row = row | {field: value}
        if not isinstance(value, dict) or set(map(normalize_name, value)).isdisjoint(CHAT_COLUMNS):
            continue
        for key, inner in value.items():
            if normalize_name(key) in CHAT_COLUMNS:
                row[field] = parse_structure(inner, "the chat")
            elif (setting := _FIELD_BY_ALIAS.get(normalize_name(key))) and not is_empty(inner):
                if not is_empty(row.get(setting)) and row[setting] != inner:
                    raise DataError(f'"{field}" has other {setting} than the rest of the row. Give the row one.')
                row[setting] = inner
            elif reader.leftovers and normalize_name(key) not in reader.leftovers.ignored:
                reader.leftovers.refuse_meaningful(f'"{field}" ', normalize_name(key), inner)
                reader.leftovers.unread(excerpt(f"{field}.{key}"), inner)
    return row


def _read_one_or_more(reader: ChatReader, value: Any) -> list[Message]:
    """Read a list of messages, or a single message."""
    is_one = isinstance(value, dict) and not any(isinstance(value.get(key), list) for key in ("role", "from"))
    return reader.read_messages([value] if is_one else value)

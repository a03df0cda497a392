"""A row as a chat, whether it holds a list of messages or a prompt and an answer."""

from typing import Any

from litfeed.chat.messages import Chat, Message
from litfeed.chat.reading import ChatReader
from litfeed.chat.tools import holds_calls
from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import CHAT
from litfeed.layouts.messages import CHAT_COLUMNS
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import as_text, folded, is_chat, is_list_of_texts, parse_structure, spelt_structure
from litfeed.preparation import MissingField
from litfeed.preparation.leftovers import repeats
from litfeed.sources import Row

QUESTION_FIELDS = ("prompt", "input", "context")
CHAT_FIELDS = ("messages", "prompt", "input", "context", "completion", "chosen", "rejected")
"""Those that may hold messages."""
ANSWERED_ALREADY = "the prompt ends with the assistant's message, so the answer would be a second one."

_SETTING_OF = {name: field for field in ("system", "tools") for name in (field, *CHAT.fields[field])}


def read_row(reader: ChatReader, row: Row, needs_answer: bool = True) -> Chat:
    """Of a prompt and its completion, only the completion is trained, and the answers in a `history` column."""
    if type(row.get("messages")) is not list or "completion" in row:
        row = without_envelopes(reader, row)
    if "messages" in row and "completion" not in row:
        return reader.chat(row["messages"], row.get("tools"), row.get("system"))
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
    return reader.completed(messages, row.get("tools"), row.get("system"))


def found_as(row: Row, field: str) -> str:
    """The name that the data has for a field."""
    return next((alias for alias in CHAT.fields[field] if alias in row), field)


def as_context(messages: list[Message]) -> list[Message]:
    return [message | {"weight": 0} if message["role"] == "assistant" else message for message in messages]


def read_question(row: Row) -> tuple[str, str]:
    """A row's question, and the input that goes with it. A context is part of the input."""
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
    """Empty if what is `read` holds it already."""
    if is_empty(value := row.get("context")):
        return ""
    spelt = spelt_structure(value)
    if is_chat(spelt):
        raise DataError('the context holds messages. If they are earlier turns, name it "history" in `columns`.')
    context = as_text(spelt if is_list_of_texts(spelt) else value, "context", lists=True)
    return "" if _is_held(context, read) else context


def _is_held(text: Any, read: Any) -> bool:
    """A short text, such as one word, may stand in another by chance."""
    return isinstance(text, str) and len(text.split(maxsplit=3)) > 3 and repeats(text, read)


def with_input(question: str, input_: str) -> str:
    return f"{question}\n\nInput:\n{input_}" if input_.strip() else question


def read_prompt(reader: ChatReader, row: Row) -> list[Message]:
    """The messages that an answer follows."""
    field = next((name for name in ("prompt", "messages", "input", "context") if not is_empty(row.get(name))), "prompt")
    if field == "prompt" and reader.leftovers and not is_empty(row.get("messages")):
        reader.leftovers.unread(excerpt(found_as(row, "messages")), row["messages"], row["prompt"])
    if field != "messages" and not is_chat(row.get(field)):
        return [{"role": "user", "content": with_input(*read_question(row))}]
    messages = _messages(reader, row[field])
    given = "" if field == "input" else as_text(row.get("input"), "input")
    context = "" if field == "context" else read_context(row, messages)
    texts = [text for text in (given, context) if text.strip() and not _is_held(text, messages)]
    if not texts:
        return messages
    if not messages or messages[-1]["role"] != "user" or not isinstance(messages[-1]["content"], str):
        raise DataError("the row has an input or context, but its prompt does not end with a user's text to add it to.")
    return [*messages[:-1], messages[-1] | {"content": with_input(messages[-1]["content"], "\n\n".join(texts))}]


def read_answer(reader: ChatReader, row: Row, value: Any) -> list[Message]:
    """An answer is a text, messages, or in xLAM's `answers` a list of tool calls."""
    if is_chat(value):
        return _messages(reader, value)
    if "answers" in row and "tools" in row and holds_calls(value):
        return reader.messages([{"role": "tool_call", "content": value}])
    return [{"role": "assistant", "content": answer_text(reader, row, value)}]


def answer_text(reader: ChatReader, row: Row, value: Any) -> str:
    """Of the several that SQuAD's `answers` accepts, the first."""
    if "answers" not in row:
        return as_text(value, "completion")
    texts = accepted_answers(value)
    if len(set(texts)) > 1 and reader.leftovers:
        reader.leftovers.guess('of several "answers", the first is trained')
    return texts[0] if texts else ""


def accepted_answers(value: Any) -> list[str]:
    """A text, a list of texts, `{"text": [...]}` or `[{"text": ...}]`."""
    if is_empty(value):
        return []
    value = spelt_structure(value)
    value = value.get("text", value) if isinstance(value, dict) else value
    items = value if isinstance(value, list | tuple) else [value]
    return [as_text(item.get("text", item) if isinstance(item, dict) else item, "answers") for item in items]


def read_history(reader: ChatReader, row: Row, prompt: Any) -> list[Message]:
    """Earlier turns, as pairs or as messages. None if the prompt holds them already."""
    if is_empty(given := row.get("history")):
        return []
    given = parse_structure(given, '"history"')
    if is_chat(given):
        messages = reader.messages(given)
    elif isinstance(given, list | tuple) and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in given):
        messages = reader.messages([{"user": question, "assistant": answer} for question, answer in given])
    else:
        raise DataError(f'"history" is {excerpt(given)}; expected a list of [question, answer] pairs, or of messages.')
    is_held = prompt[: len(messages)] == messages or all(_is_held(message["content"], prompt) for message in messages)
    return [] if is_held else messages


def without_envelopes(reader: ChatReader, row: Row) -> Row:
    """A field may hold `{"messages": [...], "tools": [...]}`, also as JSON text. Its other keys become the row's."""
    for field in CHAT_FIELDS:
        if not isinstance(value := row.get(field), str | dict) or not is_chat(value):
            continue
        value = parse_structure(value, excerpt(field))
        row = row | {field: value}
        if not isinstance(value, dict) or set(map(folded, value)).isdisjoint(CHAT_COLUMNS):
            continue
        for key, inner in value.items():
            if folded(key) in CHAT_COLUMNS:
                row[field] = parse_structure(inner, "the chat")
            elif (setting := _SETTING_OF.get(folded(key))) and not is_empty(inner):
                if not is_empty(row.get(setting)) and row[setting] != inner:
                    raise DataError(f'"{field}" has other {setting} than the rest of the row. Give the row one.')
                row[setting] = inner
            elif reader.leftovers and folded(key) not in reader.leftovers.ignored:
                reader.leftovers.refuse_meaningful(f'"{field}" ', folded(key), inner)
                reader.leftovers.unread(excerpt(f"{field}.{key}"), inner)
    return row


def _messages(reader: ChatReader, value: Any) -> list[Message]:
    is_one = isinstance(value, dict) and not any(isinstance(value.get(key), list) for key in ("role", "from"))
    return reader.messages([value] if is_one else value)

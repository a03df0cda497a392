"""The columns and message keys that a task does not read. Each is refused, or is named at setup."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvent
from litfeed.layouts.columns import ANSWER, CONTEXT, FLAG, GENERATION_MEANINGS, LIKELY_CONTEXTS, MEDIA, Schema
from litfeed.layouts.messages import BOOKKEEPING_KEYS, CALL_KEY_SUFFIXES, ROLE_KEYS, ROLES, TRAINING_WORDS
from litfeed.layouts.missing import is_empty
from litfeed.layouts.values import (
    as_number,
    is_chat,
    is_list_of_texts,
    is_prose,
    normalize_name,
    parse_if_structure,
    texts_in,
)
from litfeed.preparation.advice import ignore_advice, listed
from litfeed.preparation.match import Match, Path
from litfeed.sources import Row

# Judging whether a value is prose takes far longer than reading a row, so only this many are judged a column and chunk.
_VALUES_JUDGED = 16


class Leftovers:
    """Gathers the unread columns, the unread message keys and the guesses of a chunk.

    Args:
        ignored: What the user leaves unread on purpose, in `ignore_columns`.
    """

    def __init__(self, ignored: Iterable[Any] = ()) -> None:
        self.ignored = frozenset(map(normalize_name, ignored))
        self._events: set[RowEvent] = set()
        self._judged: Counter[str] = Counter()

    def take(self) -> list[RowEvent]:
        """Return the events gathered since the last call."""
        events = sorted(self._events)
        self._events.clear()
        self._judged.clear()
        return events

    def guess(self, what: str) -> None:
        self._events.add(RowEvent("guess", "guess", what))

    def unread(self, what: str, value: Any, read: Any = ()) -> None:
        """Name something as unread, and as prose if it holds some that is not also in `read`."""
        self._events.add(RowEvent("unread", "unread", what))
        if self._judged[what] < _VALUES_JUDGED and not is_empty(value):
            self._judged[what] += 1
            if _adds_prose(value, read):
                self._events.add(RowEvent("unread prose", "unread", what))

    def message_keys(self, keys: Mapping[str, Any], content: Any) -> None:
        """Refuse the unknown keys of a message that could change what is trained, and name the others."""
        filled = [key for key, value in keys.items() if key not in BOOKKEEPING_KEYS and not is_empty(value)]
        for key in filled:
            self.refuse_meaningful("", key, keys[key])
        if flags := [key for key in filled if _is_flag(keys[key]) or _speaks_of_training(key, keys[key])]:
            raise DataError(
                f"has the unknown key {listed(flags)}, which may say what is trained. If it does, turn it into "
                f'"weight": 0 or 1 with `transform`; if not, {self.advice(*flags)}.'
            )
        if calls := [key for key in filled if key.endswith(CALL_KEY_SUFFIXES)]:
            raise DataError(
                f"has the unknown key {listed(calls)}, which may hold tools or calls to them. If it does, move them "
                f'to "tool_calls" or the row\'s "tools" with `transform`; if not, {self.advice(*calls)}.'
            )
        for key, value in keys.items():
            self.unread(f"message key {excerpt(key)}", value, content)

    def refuse_meaningful(self, subject: str, key: str, value: Any) -> None:
        """Refuse a key with a well-known meaning inside a message or other structure, where no task reads it."""
        meaning = GENERATION_MEANINGS.get(key) or (CONTEXT if key in LIKELY_CONTEXTS and is_prose(value) else None)
        if meaning and not is_empty(value) and _matters(key, meaning, value, []):
            raise DataError(
                f"{subject}has the unknown key {excerpt(key)}, which holds {meaning} and would be left out. "
                f"Move it to where it is read with `transform`, or {self.advice(key)}."
            )

    def advice(self, *names: Any) -> str:
        """Return how to lift a refusal. It repeats what is ignored already, since following it replaces that."""
        return f"leave it out on purpose with {ignore_advice(self.ignored, names)}"

    def check_row(self, schema: Schema, match: Match, row: Row) -> None:
        """Refuse a row with an unread column that would change what is trained."""
        for name in match.meaningful:
            value = row[name]
            if is_empty(value) or (match.keeps_numbers and _is_numeric(value)):
                continue
            meaning = schema.meanings.get(normalize_name(name))
            if meaning is None and is_prose(value):  # one of the likely contexts
                meaning = CONTEXT
            if meaning == ANSWER and not _awaits_answer(match, row):
                continue
            if meaning is not None and _matters(name, meaning, value, match.values(row)):
                remedy = _remedy(schema, match, name, meaning, value)
                raise DataError(
                    f"the column {excerpt(name)} holds {meaning}, which would be left out. "
                    f"{remedy}, or {self.advice(name)}."
                )

    def report_rows(self, schema: Schema, match: Match, rows: Sequence[Row]) -> None:
        """Name what is unread of rows that have the same columns."""
        for guess in match.guesses:
            self.guess(guess)
        for name in match.unread:
            if match.keeps_numbers and _is_numeric(rows[0][name]):
                continue
            if any(rows[0][name] is value for value in match.values(rows[0]) if isinstance(value, list)):
                continue  # a CoNLL column, which is there both by position and by name
            if normalize_name(name) in schema.unused:
                self.unread(excerpt(name), None)
                continue
            for row in _sample(rows, name):
                self.unread(excerpt(name), row[name], match.values(row))
        verbatim = [origin for own, origin in match.origins.items() if own in schema.verbatim]
        for column in (column for origin in verbatim if origin.name != "answers" for column in origin.columns):
            if any(_spells_structure(row.get(column)) for row in _spread(rows)):
                self.guess(f"{excerpt(column)} holds a list or a chat written as text, and is read brackets and all")
        used = [*(column for origin in match.origins.values() for column in origin.columns), *match.kept.values()]
        paths = [column for column in used if isinstance(column, Path) and column.column not in used]
        followed = {(path.column, path.steps[0]) for path in paths}
        for column in {column for column, _ in followed if isinstance(rows[0][column], dict)}:
            for key, value in rows[0][column].items():
                if (column, key) not in followed and normalize_name(f"{column}.{key}") not in self.ignored:
                    self.unread(excerpt(f"{column}.{key}"), value, match.values(rows[0]))


def repeats(value: Any, read: Any) -> bool:
    """Whether all the text of a value is also in what is read, as when a transform has copied it there."""
    texts, known = list(texts_in(value)), "\n".join(texts_in(read))
    return bool(texts) and all(text.strip() in known for text in texts)


def _adds_prose(value: Any, read: Any) -> bool:
    prose = [text for text in texts_in(value) if is_prose(text)]
    if not prose or repeats(prose, read):
        return False
    # Alpaca's `text` is the other columns, written out as a prompt.
    pieces = [text for text in texts_in(read) if text.strip()]
    return not (isinstance(value, str) and len(pieces) > 1 and repeats(pieces, value))


def _sample(rows: Sequence[Row], name: Any) -> list[Row]:
    """Return some evenly spaced rows, and that with the longest value, so that a mostly empty column is judged too."""
    longest = max(rows, key=lambda row: len(row[name]) if isinstance(row[name], str | list | dict) else 0)
    return [longest, *_spread(rows)]


def _spread(rows: Sequence[Row]) -> Sequence[Row]:
    return rows[:: len(rows) // _VALUES_JUDGED + 1]


def _spells_structure(value: Any) -> bool:
    return isinstance(value, str) and (is_chat(value) or is_list_of_texts(parse_if_structure(value)))


def _awaits_answer(match: Match, row: Row) -> bool:
    """Whether the row is a chat that does not end with the assistant's message."""
    if "messages" not in match.origins:
        return False
    messages = parse_if_structure(row.get(match.origins["messages"].columns[0]))
    if not isinstance(messages, list) or not messages or not isinstance(messages[-1], dict):
        return False
    return any(
        ROLES.get(normalize_name(value)) == "user"
        for key, value in messages[-1].items()
        if normalize_name(key) in ROLE_KEYS
    )


def _matters(name: Any, meaning: str, value: Any, read: list[Any]) -> bool:
    """Whether leaving this value out would change what is trained."""
    if meaning == FLAG:
        if (number := as_number(value)) is None:
            return normalize_name(name) != "label" and _is_flag(value)
        return number in (0, -1) if normalize_name(name) in ("label", "loss") else number != 1
    if meaning == ANSWER:
        return True
    if as_number(value) is not None:  # a count or an id
        return False
    return meaning == MEDIA or not repeats(value, read)


def _remedy(schema: Schema, match: Match, name: Any, meaning: str, value: Any) -> str:
    if meaning == MEDIA:
        return "For a chat with images use VisionChatDataModule"
    if meaning == FLAG:
        return "Drop the rows that are not to be trained with `transform`, which returns None for them"
    if meaning == ANSWER:
        return f"Read it with {match.advice({'completion': name})}"
    field = schema.context_field
    is_text = isinstance(value, str) or (meaning == CONTEXT and list(texts_in(value)) == value)
    form = next((fields for own, fields in schema.forms.items() if own in match.origins), None)
    if field is None or not is_text or (form is not None and field not in (*form, *match.origins)):
        return "Write it into the text that is read with `transform`"
    if (origin := match.origins.get(field)) is None:
        return f"Read it with {match.advice({field: name})}"
    return f"Read it with {match.advice({origin.name: [*origin.columns, name]})}"


def _speaks_of_training(key: str, value: Any) -> bool:
    """Whether a key's name suggests a training flag, also one level down, as in `"metadata": {"train": false}`."""
    inner = [normalize_name(name) for name, item in value.items() if _is_flag(item)] if isinstance(value, dict) else []
    return any(word in name for name in (key, *inner) for word in TRAINING_WORDS)


def _is_flag(value: Any) -> bool:
    """Whether the value is a number, a word like "false", or a list of numbers, as a mask is."""
    if isinstance(value, str):
        return as_number(value) in (0, 1)
    return _is_numeric(value)


def _is_numeric(value: Any) -> bool:
    value = value.tolist() if hasattr(value, "tolist") else value
    items = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(item, int | float | np.number) or hasattr(item, "item") for item in items)

"""Built-in transforms: `AddSpan` names text in user turns, `ForceAnswer` sets the answer, `Chain` runs several."""

import functools
import re
from typing import TYPE_CHECKING, Literal

from litfeed.chat.messages import Message
from litfeed.chat.reader import ChatReader
from litfeed.chat.span_text import (
    HAS_SPANS,
    RESPONSE,
    PartsByMessage,
    TextPart,
    check_span_name,
    pop_span_parts,
    stash_span_parts,
)
from litfeed.chat.turns import INLINE_REASONING
from litfeed.errors import DataError, check_choice, excerpt
from litfeed.layouts.messages import CHAT_COLUMNS
from litfeed.layouts.values import normalize_name
from litfeed.preparation.transform import Transform, apply_transform, resolve, with_tokenizer
from litfeed.sources import Row

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase, ProcessorMixin

__all__ = ["AddSpan", "Chain", "ForceAnswer"]

_TURN_SLICES = {"all": slice(None), "first": slice(1), "last": slice(-1, None)}

TurnChoice = Literal["all", "first", "last"]


class _SpanTransform:
    """Reads a row's chat, lets a subclass edit it, and writes it back with its spans as content parts."""

    span_names: list[str]
    """The spans that the transform adds. `ChatDataModule` reads this to know which masks its batches have."""

    def __init__(self, turns: TurnChoice, column: str | None, **texts: object) -> None:
        check_choice("turns", turns, *_TURN_SLICES)
        for option, text in texts.items():
            if not isinstance(text, str | None):
                raise DataError(f"{option} is {excerpt(text)}; expected text.")
        self.turns = turns
        self.column = column

    def __call__(self, row: Row) -> Row:
        column = self.column or next((name for name in row if normalize_name(name) in CHAT_COLUMNS), None)
        if column not in row:
            raise DataError(
                f"{type(self).__name__} finds no chat in the columns {excerpt(list(row), 200)}. A transform runs "
                'before `columns`, so give it column="<column>", or make the messages earlier in a Chain.'
            )
        messages = ChatReader().read_messages(stash_span_parts(row[column]))
        parts = pop_span_parts(messages)
        self.edit(messages, parts)
        for index, message_parts in parts.items():
            content = [{"type": "text", "text": text, "span": name} for text, name in message_parts]
            messages[index] = messages[index] | {"content": content}
        return {**row, column: messages, HAS_SPANS: True}

    def edit(self, messages: list[Message], parts: PartsByMessage) -> None:
        """Change `messages` and `parts` in place. A message's entry in `parts` becomes its content."""
        raise NotImplementedError

    def selected_turns(self, messages: list[Message], role: str) -> list[int]:
        """Return the indices of the messages of this role that `turns` selects."""
        return [index for index, message in enumerate(messages) if message["role"] == role][_TURN_SLICES[self.turns]]


class AddSpan(_SpanTransform):
    """Adds text to a user's turns, or replaces a pattern in them. Batches show that text in `<name>_mask`.

    Args:
        name: The span's name.
        prefix: Text to put before the turn's own, with nothing between them.
        suffix: Text to put after the turn's own.
        pattern: A regular expression. It is not looked for in the spans of earlier transforms.
        replacement: The plain text that each match becomes. By default a match stays, and is only named.
        turns: Which of the user's turns are changed: `all`, the `first` or the `last`.
        column: The column of the chat, if it has none of the usual names.

    Example:
        >>> data = ChatDataModule("chats.jsonl", tokenizer, transform=AddSpan("suffix", suffix=" ! ! !"))
    """

    def __init__(
        self,
        name: str,
        *,
        prefix: str = "",
        suffix: str = "",
        pattern: str | None = None,
        replacement: str | None = None,
        turns: TurnChoice = "all",
        column: str | None = None,
    ) -> None:
        super().__init__(turns, column, prefix=prefix, suffix=suffix, pattern=pattern, replacement=replacement)
        check_span_name(name)
        if name == RESPONSE:
            raise DataError(f'"{RESPONSE}" names the answer, which ForceAnswer sets. Give this span another name.')
        if not pattern and (replacement is not None or not (prefix or suffix)):
            raise DataError(f'The span "{name}" needs a prefix, a suffix or a pattern; a replacement needs a pattern.')
        try:
            self.pattern = re.compile(pattern) if pattern else None
        except re.error as error:
            raise DataError(f"pattern {excerpt(pattern)} is no regular expression ({error}). Escape it.") from None
        self.span_names = [name]
        self.prefix = prefix
        self.suffix = suffix
        self.replacement = replacement

    def edit(self, messages: list[Message], parts: PartsByMessage) -> None:
        [name] = self.span_names
        for index in self.selected_turns(messages, "user"):
            old_parts = parts.get(index) or [(messages[index]["content"], None)]
            new_parts: list[TextPart] = [(self.prefix, name)]
            for text, span in old_parts:
                new_parts += [(text, span)] if span else self._split_at_matches(text)
            new_parts.append((self.suffix, name))
            parts[index] = [(text, span) for text, span in new_parts if text] or [("", None)]

    def _split_at_matches(self, text: str) -> list[TextPart]:
        """Return the text as parts, in which each match of the pattern is replaced and named."""
        if self.pattern is None:
            return [(text, None)]
        parts: list[TextPart] = []
        position = 0
        for match in self.pattern.finditer(text):
            replacement = match[0] if self.replacement is None else self.replacement
            parts += [(text[position : match.start()], None), (replacement, self.span_names[0])]
            position = match.end()
        return [*parts, (text[position:], None)]


class ForceAnswer(_SpanTransform):
    """Makes a text the assistant's answer. It alone is trained, and batches show it in `response_mask`.

    Args:
        text: The answer. A chat that does not end on an answer gets one. By default each chat keeps its own.
        prefix: Goes before the answer in the same turn, and is not trained.
        suffix: Goes after it, and is not trained; `cut_after_answer` removes it from the last turn.
        turns: Which of the assistant's turns are changed: `all`, the `first` or the `last`.
        column: The column of the chat, if it has none of the usual names.

    Example:
        >>> data = ChatDataModule("chats.jsonl", tokenizer, transform=ForceAnswer("Ask the keeper"))
    """

    span_names = [RESPONSE]

    def __init__(
        self,
        text: str | None = None,
        *,
        prefix: str = "",
        suffix: str = "",
        turns: TurnChoice = "last",
        column: str | None = None,
    ) -> None:
        super().__init__(turns, column, text=text, prefix=prefix, suffix=suffix)
        if text is not None and not text.strip():
            raise DataError("The forced answer is empty. Give a text, or leave it out to keep each chat's own.")
        self.text = text
        self.prefix = prefix or ""
        self.suffix = suffix or ""

    def edit(self, messages: list[Message], parts: PartsByMessage) -> None:
        if self.text is not None and messages and messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": ""})
        for index in self.selected_turns(messages, "assistant"):
            if self.text is not None:  # the old answer's reasoning and tool calls go with it
                messages[index] = {"role": "assistant", "content": self.text}
            content = messages[index]["content"]
            # Reasoning in the text of the chat's own answer stays before the response, untrained.
            inline = INLINE_REASONING.match(content) if self.text is None else None
            start = inline.start(2) if inline else 0
            parts[index] = [(content[:start] + self.prefix, None), (content[start:], RESPONSE), (self.suffix, None)]


class Chain:
    """Runs several transforms in order. Each may return several rows or none, and may take `tokenizer` or `processor`.

    Args:
        transforms: The transforms, as callables or import paths.

    Example:
        >>> transform = Chain(["my_module.clean", AddSpan("suffix", suffix=" ! ! !"), ForceAnswer("Ask the keeper")])
    """

    def __init__(self, transforms: list[str | Transform]) -> None:
        self.transforms: list[Transform] = []
        for given in transforms:
            transform = resolve("transform", given)
            if not callable(transform):
                raise DataError(f"A Chain holds {excerpt(given)}; expected a function or its import path.")
            self.transforms.append(transform)
        self.span_names = [name for transform in self.transforms for name in getattr(transform, "span_names", ())]

    def __call__(
        self, row: Row, tokenizer: "PreTrainedTokenizerBase | None" = None, processor: "ProcessorMixin | None" = None
    ) -> list[Row]:
        rows = [row]
        for transform in _bound_transforms(self, tokenizer, processor):
            rows = [result for each in rows for result in apply_transform(transform, each)]
        return rows


# Binding reads each signature, which is too slow to do for every row. The result is not kept on the Chain, whose
# attributes are pickled for workers and are part of the cache key.
@functools.lru_cache(maxsize=8)
def _bound_transforms(chain: Chain, tokenizer: object, processor: object) -> list[Transform]:
    return [with_tokenizer(transform, tokenizer, processor) for transform in chain.transforms]

"""Conversations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from litfeed.chat import Chat, ChatOptions, ChatReader, ChatTokenizer
from litfeed.chat.rows import read_row
from litfeed.chat.span_text import HAS_SPANS, RESPONSE, check_span_name, pop_span_parts, stash_span_parts
from litfeed.chat.spans import SpanOptions, SpanTokenizer
from litfeed.datamodules.base import DataModule
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvents
from litfeed.examples import Examples
from litfeed.kinds import Kind, PerToken
from litfeed.layouts.columns import CHAT
from litfeed.preparation import Encoder, resolve
from litfeed.sources import Row
from litfeed.splits import Split


@dataclass
class TemplateEncoder(Encoder):
    """The base of every Encoder that reads chats and renders them with a chat template."""

    has_answers: ClassVar[bool] = True
    """False for an Encoder of prompts, whose rows need no answer and whose examples have no labels."""

    options: ChatOptions

    @cached_property
    def reader(self) -> ChatReader:
        return self.options.reader(self.engine, self.leftovers, untrained=not self.has_answers)

    @cached_property
    def chats(self) -> ChatTokenizer:
        return ChatTokenizer(self.engine, self.options)

    def optional_fields(self) -> tuple[str, ...]:
        return () if self.has_answers else ("completion",)

    def read_chat(self, row: Row) -> Chat:
        return read_row(self.reader, row, needs_answer=self.has_answers)

    def encode_chats(self, chats: list[Chat], events: RowEvents) -> Examples:
        return self.chats.encode(chats, events) if self.has_answers else self.chats.encode_prompts(chats, events)


class ChatEncoder(TemplateEncoder):
    """A record is a `Chat`. It gives one example, or several where the template rewrites earlier turns."""

    schema = CHAT

    def read(self, row: Row) -> Any:
        if HAS_SPANS in row:
            raise DataError("the transform marks spans that were not announced. Give their names in spans=[...].")
        return self.read_chat(row)

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        return self.encode_chats(records, events)


class ChatPromptEncoder(ChatEncoder):
    has_answers = False


@dataclass
class SpanEncoder(TemplateEncoder):
    """A record is a chat without its spans, and the parts of the messages that hold one."""

    schema = CHAT

    spans: SpanOptions = field(kw_only=True)

    @cached_property
    def outputs(self) -> Mapping[str, Kind]:  # type: ignore[override]
        return {f"{name}_mask": PerToken() for name in (*self.spans.names, RESPONSE)}

    @cached_property
    def span_tokenizer(self) -> SpanTokenizer:
        return SpanTokenizer(self.engine, self.chats, self.spans, prompts_only=not self.has_answers)

    def read(self, row: Row) -> Any:
        chat_fields = [name for name in ("messages", "prompt", "completion") if name in row]
        chat = self.read_chat(row | {name: stash_span_parts(row[name]) for name in chat_fields})
        parts = pop_span_parts(chat.messages)
        for index, message_parts in parts.items():
            is_answer = chat.messages[index]["role"] == "assistant"
            for _, name in message_parts:
                if name and name not in self.spans.names and not (is_answer and name == RESPONSE):
                    remedy = "Only an assistant gives it." if name == RESPONSE else "Add its name to spans=[...]."
                    raise DataError(f"message {index + 1} has the span {excerpt(name)}. {remedy}")
        return chat, parts

    def key(self, record: Any) -> bytes:
        chat, _ = record
        return super().key(chat)

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        return self.span_tokenizer.encode(records, events)


class SpanPromptEncoder(SpanEncoder):
    has_answers = False


class ChatDataModule(ChatOptions, DataModule):
    """Trains each assistant turn after exactly the context that the tokenizer's own template gives it at inference.

    Args:
        overflow: How to handle chats over `max_length`: `whole_turns` (the default) cuts after the last turn that
            fits; or `drop`, `truncate` or `error`.
        spans: Names of the spans that the data or your own transform marks. litfeed's transforms name their own.
        check_reencoding: With spans, treat a row as bad if its ids change when they are decoded and encoded again.
        cut_after_answer: With spans, end each example on the last token of its last answer.

    Example:
        data = ChatDataModule("chats.jsonl", "HuggingFaceTB/SmolLM2-135M-Instruct", val_size=100, max_length=2048)
        trainer.fit(module, datamodule=data)
    """

    causal = True
    overflows = ("whole_turns", "drop", "truncate", "error")

    spans: list[str] | None = None
    check_reencoding: bool = True
    cut_after_answer: bool = True

    def make_encoder(self) -> Encoder:
        spans = self.span_options()
        return ChatEncoder(self.chat_options()) if spans is None else SpanEncoder(self.chat_options(), spans=spans)

    def make_prompt_encoder(self) -> Encoder:
        options, spans = self.chat_options(), self.span_options()
        return ChatPromptEncoder(options) if spans is None else SpanPromptEncoder(options, spans=spans)

    def remarks(self, train: Split) -> Iterable[str]:
        return describe_growth(train)

    def span_options(self) -> SpanOptions | None:
        """Every example has a mask for every name, so the names are gathered before any row is read."""
        if not isinstance(self.spans, list | tuple | None):
            raise DataError(f'spans is {excerpt(self.spans)}; expected a list of names, such as ["suffix"].')
        names = list(self.spans or ())
        for each in self.sources:
            names += getattr(resolve("transform", each.source.transform or self.transform), "span_names", ())
        if self.spans is None and not names:
            return None
        for name in names:
            check_span_name(name)
        if self.train_on == "all":
            raise DataError('With spans only the answer is trained. Leave train_on="all" out.')
        return SpanOptions(sorted(set(names) - {RESPONSE}), self.check_reencoding, self.cut_after_answer)


def history_growth(split: Split) -> float:
    """Return the split's tokens as a multiple of those in each chat's last example; 1 if they are about equal.

    Where a template rewrites history, a chat's later examples repeat its earlier turns.
    """
    once = 0
    for view in split.views:
        is_last = np.append(view.rows[1:] != view.rows[:-1], True)[: len(view)]
        once += int(view.lengths[is_last].sum())
    factor = float(split.lengths.sum() / max(once, 1))
    return factor if factor > 1.005 else 1.0


def describe_growth(split: Split) -> list[str]:
    if (factor := history_growth(split)) == 1:
        return []
    return [
        f"the template rewrites history, so chats became several examples with {factor:.2f}x the tokens; "
        'history="single" keeps one example a chat'
    ]

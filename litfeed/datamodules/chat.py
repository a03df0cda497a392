"""Conversations."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from litfeed.chat import ChatOptions, ChatReader, ChatTokenizer
from litfeed.chat.marks import HAS_SPANS, RESPONSE, check_name, take_parts, with_parts_aside
from litfeed.chat.rows import read_row
from litfeed.chat.spans import SpanOptions, SpanTokenizer
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.base.summary import describe_growth
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvents
from litfeed.examples import Examples
from litfeed.layouts.columns import CHAT
from litfeed.preparation import Encoder, resolve
from litfeed.sources import Row
from litfeed.splits import Split


@dataclass
class ChatEncoder(Encoder):
    schema = CHAT

    options: ChatOptions
    prompts_only: bool = False

    @cached_property
    def chats(self) -> ChatTokenizer:
        return ChatTokenizer(self.engine, self.options)

    @cached_property
    def reader(self) -> ChatReader:
        return self.options.reader(self.engine, self.leftovers, self.prompts_only)

    def optional_fields(self) -> tuple[str, ...]:
        return ("completion",) if self.prompts_only else ()

    def read(self, row: Row) -> Any:
        if HAS_SPANS in row:
            raise DataError("the transform marks spans that were not announced. Give their names in spans=[...].")
        return read_row(self.reader, row, needs_answer=not self.prompts_only)

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        return (self.chats.encode_prompts if self.prompts_only else self.chats.encode)(records, events)


@dataclass
class SpanEncoder(ChatEncoder):
    """A record is a chat without its spans, and the parts of the messages that hold one."""

    spans: SpanOptions = field(kw_only=True)

    @cached_property
    def span_tokenizer(self) -> SpanTokenizer:
        return SpanTokenizer(self.engine, self.chats, self.spans, self.prompts_only)

    def read(self, row: Row) -> Any:
        row = row | {
            field: with_parts_aside(row[field]) for field in ("messages", "prompt", "completion") if field in row
        }
        chat = read_row(self.reader, row, needs_answer=not self.prompts_only)
        parts = take_parts(chat.messages)
        for index, own in parts.items():
            known = (*self.spans.names, chat.messages[index]["role"] == "assistant" and RESPONSE)
            if unknown := [name for _, name in own if name and name not in known]:
                remedy = "Only an assistant gives it." if unknown[0] == RESPONSE else "Add its name to spans=[...]."
                raise DataError(f"message {index + 1} has the span {excerpt(unknown[0])}. {remedy}")
        return chat, parts

    def key(self, record: Any) -> bytes:
        return super().key(record[0])

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        return self.span_tokenizer.encode(records, events)


@dataclass(kw_only=True, eq=False, repr=False)
class ChatDataModule(ChatOptions, DataModule):
    """Trains each assistant turn after exactly the context that the tokenizer's own template gives it at inference."""

    causal = True
    overflows = ("whole_turns", "drop", "truncate", "error")

    spans: list[str] | None = None
    """The names of spans that the data or your own transform marks. Those of ready transforms are known."""
    check_reencoding: bool = True
    """With spans: a row whose ids change when they are decoded and encoded again is a bad row."""
    cut_after_answer: bool = True
    """With spans: end each example on the last token of its last answer."""

    def make_encoder(self, prompts_only: bool = False) -> Encoder:
        if (spans := self.span_options()) is None:
            return ChatEncoder(self.chat_options(), prompts_only)
        return SpanEncoder(self.chat_options(), prompts_only, spans=spans)

    def make_prompt_encoder(self) -> Encoder:
        return self.make_encoder(prompts_only=True)

    def span_options(self) -> SpanOptions | None:
        """Every example has a mask for every name, so the names are gathered before any row is read."""
        if not isinstance(self.spans, list | tuple | None):
            raise DataError(f'spans is {excerpt(self.spans)}; expected a list of names, such as ["suffix"].')
        transforms = [resolve("transform", source.transform or self.transform) for source in self.catalog.sources]
        names = [*(self.spans or ()), *(name for each in transforms for name in getattr(each, "span_names", ()))]
        if self.spans is None and not names:
            return None
        for name in names:
            check_name(name)
        if self.train_on == "all":
            raise DataError('With spans only the answer is trained. Leave train_on="all" out.')
        return SpanOptions(sorted(set(names) - {RESPONSE}), self.check_reencoding, self.cut_after_answer)

    def remarks(self, train: Split) -> Iterable[str]:
        return describe_growth(train)

"""Conversations."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from litfeed.chat import Chat, ChatOptions, ChatTokenizer, read_chat
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.summary import describe_growth
from litfeed.examples import Examples
from litfeed.preparation import Encoder, Notes
from litfeed.preparation.encoder import missing_field
from litfeed.sources import Row
from litfeed.views import Split


@dataclass
class ChatEncoder(Encoder):
    fields = {"messages": ("conversations", "conversation"), "tools": ("functions",), "system": ()}

    options: ChatOptions
    prompts_only: bool = False

    @cached_property
    def chats(self) -> ChatTokenizer:
        return ChatTokenizer(self.engine, self.options)

    def read(self, row: Row) -> Chat:
        if "messages" not in row:
            raise missing_field(row, "messages")
        return read_chat(row["messages"], row.get("tools"), row.get("system"))

    def encode(self, records: list[Any], notes: Notes) -> Examples:
        return (self.chats.encode_prompts if self.prompts_only else self.chats.encode)(records, notes)


@dataclass(kw_only=True, eq=False, repr=False)
class ChatDataModule(ChatOptions, DataModule):
    """Trains each assistant turn after exactly the context that the tokenizer's own template gives it at inference."""

    causal = True
    overflows = ("whole_turns", "drop", "truncate", "error")

    def make_encoder(self) -> Encoder:
        return ChatEncoder(self.chat_options())

    def make_prompt_encoder(self) -> Encoder:
        return ChatEncoder(self.chat_options(), prompts_only=True)

    def remarks(self, train: Split) -> Iterable[str]:
        return describe_growth(train)

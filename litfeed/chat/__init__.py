"""Chats to trained tokens, through any chat template, with no knowledge of model families."""

from litfeed.chat.messages import Chat, Message
from litfeed.chat.options import ChatOptions, TemplateOptions
from litfeed.chat.reading import ChatReader
from litfeed.chat.threads import Exchange, Thread
from litfeed.chat.tokenizer import ChatTokenizer
from litfeed.chat.whole_chats import WholeChatTokenizer

__all__ = [
    "Chat",
    "ChatOptions",
    "ChatReader",
    "ChatTokenizer",
    "Exchange",
    "Message",
    "TemplateOptions",
    "Thread",
    "WholeChatTokenizer",
]

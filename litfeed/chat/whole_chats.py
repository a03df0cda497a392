"""Chats as plain token ids, with no labels."""

from collections.abc import Sequence

from litfeed.chat.messages import Chat, is_blank
from litfeed.chat.threads import text_of
from litfeed.chat.tokenizer import ChatTokenizer
from litfeed.events import Drop, RowEvents
from litfeed.examples import Examples


class WholeChatTokenizer(ChatTokenizer):
    """Encodes each chat as one example without labels, as calibration needs. It takes `ChatTokenizer`'s arguments.

    With no labels to place, one render of a chat is enough, unless the template leaves part of a finished chat out.
    """

    def encode(self, chats: Sequence[Chat], events: RowEvents) -> Examples:
        return self._encode_texts(chats, events, self._whole_text)

    def _whole_text(self, chat: Chat) -> str:
        if all(map(is_blank, chat.messages)):
            raise Drop("empty text", "empty")
        if chat.messages[-1]["role"] != "assistant" or is_blank(chat.messages[-1]):
            return self.prompt(chat)
        threads, (messages, tools) = self._ready(chat)
        text = threads.grammar.render(messages, tools, False)
        parts = (message.get(key) for message in messages for key in ("content", "reasoning_content"))
        if all(part.strip() in text for part in parts if isinstance(part, str)):
            return text
        return text_of(self.threads(chat, self.answers(chat.messages))[0])

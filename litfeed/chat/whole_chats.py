"""Chats as plain token ids, with no labels."""

from collections.abc import Sequence

from litfeed.chat.messages import Chat, is_blank, stripped_texts
from litfeed.chat.segmenter import segment_text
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
        segmenter, (messages, tools) = self._prepare(chat)
        rendered = segmenter.probe.render(messages, tools, False)
        if all(text in rendered for text in stripped_texts(messages)):
            return rendered
        return segment_text(self.segments(chat, self.answer_indices(chat.messages))[0])

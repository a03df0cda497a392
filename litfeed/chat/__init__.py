"""Turns chats into token ids and labels, through any chat template and with no knowledge of model families.

One row takes these steps. `ChatEncoder`, in `datamodules/chat.py`, calls step 1 to read it and step 2 to encode it.

1. `rows.read_row` finds the row's messages, and `reader.ChatReader` normalizes them into a `Chat`.
2. `tokenizer.ChatTokenizer.encode` picks the assistant turns to train, and runs steps 3 to 5.
3. `turns.TurnRenderer` renders the chat twice for each turn: up to the turn, which gives its context, and through the
   turn. The difference is the answer.
4. `segmenter.TurnSegmenter`, which drives step 3, joins turns into segments: runs of turns that can share an example.
5. `tokenizer.ChatTokenizer.encode_segments` tokenizes each segment and marks its answers as trained.

Those steps rely on:

- `messages`, `options`: the `Chat` tuple, and the user's options.
- `template`, `sandbox`: rendering with Jinja.
- `probe`: what a template writes around a turn, learnt once from made-up chats.

Only some rows need:

- `parts`, `tools`: content that is a list of parts; tool definitions, calls and results.
- `escaping`: control tokens that were typed into a message.
- `span_text`, `spans`: named spans.
- `vision`, `alternatives`, `whole_chats`: images, preference data and calibration.
"""

from litfeed.chat.messages import Chat, Message
from litfeed.chat.options import ChatOptions, TemplateOptions
from litfeed.chat.reader import ChatReader
from litfeed.chat.tokenizer import ChatTokenizer
from litfeed.chat.whole_chats import WholeChatTokenizer

__all__ = ["Chat", "ChatOptions", "ChatReader", "ChatTokenizer", "Message", "TemplateOptions", "WholeChatTokenizer"]

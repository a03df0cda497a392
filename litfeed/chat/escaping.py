"""Keeps a control token that someone typed into a message, such as `<|im_end|>`, from acting as that token."""

import re
from collections.abc import Iterable
from typing import Any

from litfeed.chat.messages import Chat
from litfeed.preparation.encoder import pack
from litfeed.tokenization import Engine
from litfeed.tokenization.control_tokens import PieceEncoder, pattern_for_any

# An escape is this prefix, the token's number and "x". It has only letters and digits, which no Jinja filter escapes.
_PREFIX = "Zq7f3aLit"
_ESCAPE = re.compile(rf"{_PREFIX}(\d+)x")


class ControlTokenEscaper(PieceEncoder):
    """Replaces typed control tokens with escapes before a chat is rendered, and encodes those as ordinary text.

    Args:
        engine: The tokenizer.
        control_tokens: The tokens to escape in system, user and tool messages.
        turn_delimiters: Those to escape in assistant messages too. Others, such as `<think>`, belong there.
    """

    signal = _PREFIX

    def __init__(self, engine: Engine, control_tokens: Iterable[str], turn_delimiters: Iterable[str]) -> None:
        super().__init__(engine)
        control_tokens = sorted(control_tokens)
        # The prefix is escaped too, so that text which looks like an escape comes back as it was.
        self._tokens = [_PREFIX, *control_tokens]
        self._escapes = {token: f"{_PREFIX}{index}x" for index, token in enumerate(self._tokens)}
        self._any_token = re.compile(pattern_for_any(self._tokens))
        self._any_delimiter = re.compile(pattern_for_any({_PREFIX, *turn_delimiters} & self._escapes.keys()))
        self._any_token_in_bytes = re.compile(pattern_for_any(control_tokens).encode())

    def escape(self, chat: Chat) -> Chat:
        packed = pack(chat)  # so that one search covers all of its texts
        if not self._any_token_in_bytes.search(packed) and _PREFIX.encode() not in packed:
            return chat
        messages = [
            self._escape(message, self._any_delimiter if message["role"] == "assistant" else self._any_token)
            for message in chat.messages
        ]
        return Chat(messages, self._escape(chat.tools, self._any_token))

    def unescape(self, text: str) -> str:
        return _ESCAPE.sub(lambda escape: self._tokens[int(escape[1])], text)

    def split(self, text: str) -> list[str]:
        """Unescape the text, cut around each typed token and after its first character, so no piece holds it whole."""
        pieces = _ESCAPE.split(text)
        result = [pieces[0]]
        for number, following in zip(pieces[1::2], pieces[2::2], strict=True):
            token = self._tokens[int(number)]
            result += [token[:1], token[1:], following]
        return result

    def _escape(self, value: Any, pattern: re.Pattern[str]) -> Any:
        if value and isinstance(value, str):  # NO_CONTENT is empty, and must stay the same object
            return pattern.sub(lambda token: self._escapes[token.group()], value)
        if isinstance(value, dict):
            return {self._escape(key, pattern): self._escape(item, pattern) for key, item in value.items()}
        if isinstance(value, list):
            return [self._escape(item, pattern) for item in value]
        return value

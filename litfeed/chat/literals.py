"""Control tokens that someone typed into a message, kept as the text they are."""

import re
from collections.abc import Iterable
from typing import Any

from litfeed.chat.messages import Chat
from litfeed.preparation.encoder import pack
from litfeed.tokenization import Engine
from litfeed.tokenization.literals import PieceEncoder, alternatives

# While a chat is rendered, a typed token is replaced by a code: letters and digits, which no filter respells.
_ESCAPE = "Zq7f3aLit"
_CODE = re.compile(rf"{_ESCAPE}(\d+)x")


class Literals(PieceEncoder):
    """Hides typed control tokens from the template, then encodes them as ordinary text."""

    mark = _ESCAPE

    def __init__(self, engine: Engine, control: Iterable[str], delimiters: Iterable[str]) -> None:
        super().__init__(engine)
        self._tokens = [_ESCAPE, *sorted(control)]
        self._codes = {token: f"{_ESCAPE}{index}x" for index, token in enumerate(self._tokens)}
        self._anywhere = re.compile(alternatives(self._tokens))
        self._in_answers = re.compile(alternatives({_ESCAPE, *delimiters} & self._codes.keys()))
        self._in_bytes = re.compile(alternatives(self._tokens[1:]).encode())

    def hide(self, chat: Chat) -> Chat:
        packed = pack(chat)  # one search of all its texts
        if not self._in_bytes.search(packed) and _ESCAPE.encode() not in packed:
            return chat
        patterns = {"assistant": self._in_answers}
        messages = [self._hide(message, patterns.get(message["role"], self._anywhere)) for message in chat.messages]
        return Chat(messages, self._hide(chat.tools, self._anywhere))

    def reveal(self, text: str) -> str:
        return _CODE.sub(lambda code: self._tokens[int(code[1])], text)

    def _hide(self, value: Any, pattern: re.Pattern[str]) -> Any:
        if value and isinstance(value, str):
            return pattern.sub(lambda found: self._codes[found.group()], value)
        if isinstance(value, dict):
            return {self._hide(key, pattern): self._hide(item, pattern) for key, item in value.items()}
        return [self._hide(item, pattern) for item in value] if isinstance(value, list) else value

    def pieces(self, text: str) -> list[str]:
        """The text cut around each typed token and after its first character, so that no piece holds it whole."""
        pieces: list[str] = []
        for index, piece in enumerate(_CODE.split(text)):
            token = self._tokens[int(piece)] if index % 2 else ""
            pieces += [token[:1], token[1:]] if token else [piece]
        return pieces

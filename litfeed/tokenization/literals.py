"""Control tokens that someone typed into a text, kept as the text they are."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from litfeed.ragged import Ragged
from litfeed.tokenization.engine import Engine

CUT = "\ufdd0\ufdef"
"""Stands where a text is cut before it is tokenized. Unicode reserves these two for a program's own use."""
TYPED = "a control token inside the text is kept as text"

TextKind = Literal["word", "answer", "input", "document"]

_ENDS_A_TEXT = re.compile(r"end.?of.?(text|turn|sentence)|eot|im_end", re.IGNORECASE)
_BELONGS_IN_ANSWERS = re.compile(r"think|thought|reason|tool", re.IGNORECASE)
_TEXT_END = re.compile(r"\s*+\Z")
_LINE_END = re.compile(r"[ \t\r]*+(\n|\Z)")


def alternatives(tokens: Iterable[str]) -> str:
    """A pattern for any of the tokens, the longest first."""
    return "|".join(map(re.escape, sorted(tokens, key=lambda token: (-len(token), token)))) or "(?!)"


class PieceEncoder:
    """Encodes a marked text in pieces, so that the tokenizer never sees a typed token whole."""

    mark = CUT

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def encode(self, texts: list[str]) -> Ragged:
        return self._mend(self.engine.encode(texts), texts, opens=True)

    def continuation(self, texts: list[str]) -> Ragged:
        return self._mend(self.engine.continuation(texts), texts, opens=False)

    def pieces(self, text: str) -> list[str]:
        return text.split(self.mark)

    def _mend(self, ids: Ragged, texts: list[str], opens: bool) -> Ragged:
        mark, first = self.mark, self.mark[0]
        indices = [index for index, text in enumerate(texts) if first in text and mark in text]
        if not indices:
            return ids
        split = [self.pieces(texts[index]) for index in indices]
        pieces = self.engine.continuation([piece for pieces in split for piece in pieces])
        firsts = np.cumsum([0, *map(len, split)])
        if opens:
            pieces = pieces.replace(firsts[:-1], self.engine.encode([pieces[0] for pieces in split]))
        return ids.replace(np.array(indices), Ragged(pieces.values, pieces.offsets[firsts]))


class ControlTokens(PieceEncoder):
    """Outside chats: marks the tokens that open, close or pad a text, wherever one stands in the middle of it.

    What stays a token depends on the kind of text:

    - word: nothing.
    - answer: the tokens that close it.
    - input: those too, and all of them if it opens with one, since it is then a ready-made prompt.
    - document: those that close it or end a line, as between the stories of one file. It may come in fragments, so the
      caller asks `is_ready_made` of its start.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        tokens = _structural_tokens(engine)
        self._first_characters = {token[0] for token in tokens}
        any_token = alternatives(tokens)
        self._token = re.compile(any_token)
        self._opening = re.compile(rf"\s*+(?:{any_token})")
        self._run = re.compile(rf"(?:{any_token})(?:[ \t]*+(?:{any_token}))*+")
        self._closing_run = re.compile(rf"(?:\s*+(?:{any_token}))*+")

    def holders(self, texts: Sequence[str]) -> list[int]:
        """The positions of the texts that hold a control token."""
        # Finding one character is many times quicker than searching for a pattern.
        suspects = {index for first in self._first_characters for index, text in enumerate(texts) if first in text}
        return sorted(index for index in suspects if self._token.search(texts[index]))

    def is_ready_made(self, text: str) -> bool:
        return bool(self._opening.match(text))

    def mark_all(self, texts: Sequence[str], kind: TextKind) -> tuple[list[str], list[int]]:
        """The texts to encode, and the positions of those in which a token was marked."""
        marked, holders = list(texts), self.holders(texts)
        for index in holders:
            marked[index] = self.mark_text(texts[index], kind)
        return marked, [index for index in holders if CUT in marked[index]]

    def mark_text(self, text: str, kind: TextKind) -> str:
        if kind == "word":
            return self._token.sub(_cut, text)
        if kind == "input" and self.is_ready_made(text):
            return text
        searched_to, closes_text = 0, False

        def mark_run(run: re.Match[str]) -> str:
            nonlocal searched_to, closes_text
            if run.start() >= searched_to:
                searched_to = self._closing_run.match(text, run.start()).end()  # type: ignore[union-attr]
                closes_text = bool(_TEXT_END.match(text, searched_to))
            if not closes_text and not (kind == "document" and _LINE_END.match(text, run.end())):
                return self._token.sub(_cut, run[0])
            return self._token.sub(lambda token: _cut(token) if is_html(token[0]) else token[0], run[0])

        @functools.cache
        def is_html(token: str) -> bool:
            """`</s>` is also what closes `<s>`."""
            return token.startswith("</") and token.replace("</", "<") in text

        return self._run.sub(mark_run, text)


def _cut(token: re.Match[str]) -> str:
    return token[0][0] + CUT + token[0][1:]


def _structural_tokens(engine: Engine) -> set[str]:
    """Not the mask token, sentinels or tags like `<think>`: those are typed into data on purpose."""
    tokenizer = engine.tokenizer
    template = str((engine.processor or tokenizer).chat_template or "")
    named = {getattr(tokenizer, f"{name}_token") for name in ("bos", "eos", "pad", "cls", "sep")}
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    framing = {token for token in special if token in template and not _BELONGS_IN_ANSWERS.search(token)}
    return {t for t in special if len(t) > 1 and (t in named or t in framing or _ENDS_A_TEXT.search(t))}

"""Keeps a control token that someone typed into a text, such as `</s>`, from acting as that token.

`ControlTokens` *marks* such a token by putting `CUT` inside it. The text is then encoded in pieces, cut at each mark,
so the tokenizer never sees the token whole. Chats have a rule of their own, in `chat/escaping.py`.
"""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from litfeed.ragged import Ragged
from litfeed.tokenization.engine import Engine

CUT = "\ufdd0\ufdef"
"""Marks where a text is cut before it is tokenized. Unicode reserves these two characters for a program's own use."""
TYPED_TOKEN_REMARK = "a control token inside the text is kept as text"
"""The remark on a row in which a token was marked."""

TextKind = Literal["word", "answer", "input", "document"]

_ENDS_A_TEXT = re.compile(r"end.?of.?(text|turn|sentence)|eot|im_end", re.IGNORECASE)
_BELONGS_IN_ANSWERS = re.compile(r"think|thought|reason|tool", re.IGNORECASE)
_TEXT_END = re.compile(r"\s*+\Z")
_LINE_END = re.compile(r"[ \t\r]*+(\n|\Z)")


def pattern_for_any(tokens: Iterable[str]) -> str:
    """Return a regular expression that matches any of the tokens, preferring the longest."""
    return "|".join(map(re.escape, sorted(tokens, key=lambda token: (-len(token), token)))) or "(?!)"  # no match


class PieceEncoder:
    """Encodes a marked text in pieces, so that the tokenizer never sees a typed token whole."""

    signal = CUT
    """A text that holds this is encoded in the pieces that `split` gives."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def encode(self, texts: list[str]) -> Ragged:
        return self._reencode_marked(self.engine.encode(texts), texts, at_start=True)

    def encode_continuations(self, texts: list[str]) -> Ragged:
        return self._reencode_marked(self.engine.encode_continuations(texts), texts, at_start=False)

    def split(self, text: str) -> list[str]:
        return text.split(CUT)

    def _reencode_marked(self, ids: Ragged, texts: list[str], at_start: bool) -> Ragged:
        """Replace the ids of each marked text by those of its pieces. `at_start` says that nothing precedes a text."""
        signal, first_character = self.signal, self.signal[0]  # one character is much faster to look for
        marked = [index for index, text in enumerate(texts) if first_character in text and signal in text]
        if not marked:
            return ids
        split_texts = [self.split(texts[index]) for index in marked]
        piece_ids = self.engine.encode_continuations([piece for pieces in split_texts for piece in pieces])
        first_pieces = np.cumsum([0, *map(len, split_texts)])
        if at_start:
            piece_ids = piece_ids.replace(first_pieces[:-1], self.engine.encode([pieces[0] for pieces in split_texts]))
        return ids.replace(np.array(marked), Ragged(piece_ids.values, piece_ids.offsets[first_pieces]))


class ControlTokens(PieceEncoder):
    """Marks the tokens that open, close or pad a text, such as BOS and EOS, where they stand in the middle of one.

    Which of them are left to act as tokens depends on the kind of text:

    - word: none.
    - answer: those at its end.
    - input: those at its end; or all, if it starts with one, since it is then a prompt that is formatted already.
    - document: those at its end or at the end of a line, as between the stories of one file. A document may come in
      fragments, so the caller asks `is_preformatted` about its start.

    Args:
        engine: The tokenizer.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        tokens = _structural_tokens(engine)
        self._first_characters = {token[0] for token in tokens}
        any_token = pattern_for_any(tokens)
        self._token = re.compile(any_token)
        self._leading_token = re.compile(rf"\s*+(?:{any_token})")
        self._run_in_line = re.compile(rf"(?:{any_token})(?:[ \t]*+(?:{any_token}))*+")
        self._run_across_lines = re.compile(rf"(?:\s*+(?:{any_token}))*+")

    def indices_with_tokens(self, texts: Sequence[str]) -> list[int]:
        """Return the indices of the texts that hold a control token."""
        # Finding one character is many times faster than searching for a pattern.
        suspects = {index for first in self._first_characters for index, text in enumerate(texts) if first in text}
        return sorted(index for index in suspects if self._token.search(texts[index]))

    def is_preformatted(self, text: str) -> bool:
        """Return whether the text starts with a control token, which shows that it is formatted already."""
        return bool(self._leading_token.match(text))

    def mark_all(self, texts: Sequence[str], kind: TextKind) -> tuple[list[str], list[int]]:
        """Return the texts to encode, and the indices of those in which a token was marked."""
        marked = list(texts)
        with_tokens = self.indices_with_tokens(texts)
        for index in with_tokens:
            marked[index] = self.mark_text(texts[index], kind)
        return marked, [index for index in with_tokens if CUT in marked[index]]

    def mark_text(self, text: str, kind: TextKind) -> str:
        """Return the text with a mark in each control token that must stay text."""
        if kind == "word":
            return self._token.sub(_with_cut, text)
        if kind == "input" and self.is_preformatted(text):
            return text
        # Runs on consecutive lines share one look-ahead, which keeps a text of many such lines linear.
        searched_to, closes_text = 0, False

        def mark_run(run: re.Match[str]) -> str:
            nonlocal searched_to, closes_text
            if run.start() >= searched_to:
                searched_to = self._run_across_lines.match(text, run.start()).end()  # type: ignore[union-attr]
                closes_text = bool(_TEXT_END.match(text, searched_to))
            if closes_text or (kind == "document" and _LINE_END.match(text, run.end())):
                return self._token.sub(lambda token: _with_cut(token) if is_html(token[0]) else token[0], run[0])
            return self._token.sub(_with_cut, run[0])

        @functools.cache
        def is_html(token: str) -> bool:
            """Return whether the token closes an HTML tag in the text, as `</s>` may close `<s>`."""
            return token.startswith("</") and token.replace("</", "<") in text

        return self._run_in_line.sub(mark_run, text)


def _with_cut(token: re.Match[str]) -> str:
    return token[0][0] + CUT + token[0][1:]


def _structural_tokens(engine: Engine) -> set[str]:
    """Return the tokens that open, close or pad a text. Masks and tags like `<think>` are typed in on purpose."""
    tokenizer = engine.tokenizer
    template = str((engine.processor or tokenizer).chat_template or "")
    named = {getattr(tokenizer, f"{name}_token") for name in ("bos", "eos", "pad", "cls", "sep")}
    special = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
    turn_delimiters = {token for token in special if token in template and not _BELONGS_IN_ANSWERS.search(token)}
    structural = named | turn_delimiters
    return {token for token in special if len(token) > 1 and (token in structural or _ENDS_A_TEXT.search(token))}

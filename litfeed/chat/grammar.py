"""What a template writes around a turn, learnt from how it renders a few made-up chats."""

import contextlib
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from litfeed.chat import dialect as probe
from litfeed.chat.dialect import Dialect, says
from litfeed.chat.messages import Message
from litfeed.chat.template import Template
from litfeed.errors import DataError
from litfeed.tokenization.literals import alternatives


class Grammar:
    def __init__(self, template: Template, tokens: Iterable[str], eos: str | None) -> None:
        self.template, self.eos = template, eos
        self.dialect = Dialect.of(template)
        # Brackets count too, so that a template is understood under a tokenizer that lacks its control tokens.
        self.marker = re.compile(rf"{alternatives(tokens)}|<[^<>\s]{{1,40}}>|\[/?[A-Z_]{{2,40}}\]")
        self._piece = re.compile(rf"{self.marker.pattern}|\w+|.", re.DOTALL)
        question, answer = says("user", probe.QUESTION), says("assistant", probe.ANSWER)
        self.prompt = self.render([question], None, True)
        self.finished = self.render([question, answer], None, False)
        self.continued = self.render([question, answer, says("user", probe.FOLLOW_UP)], None, True)
        if probe.QUESTION not in self.prompt or probe.ANSWER not in self.finished:
            raise DataError("The chat template leaves out the messages of a plain chat. Set chat_template to another.")
        ending = self.finished.rpartition(probe.ANSWER)[2]
        between = self.continued.rpartition(probe.ANSWER)[2].partition(probe.FOLLOW_UP)[0]
        self.closing = self._closing(ending, between)
        self.trailer = ending[len(self.closing) :]
        """What follows the end-of-turn token when a chat ends: a newline, an EOS, a prompt for the next turn."""
        self.stop = "" if self.marker.search(ending) else self._opening(between.removeprefix(ending))
        """Where turns have no closing token, the model stops by writing the token that opens the next turn."""
        self.history_stops = self.marker.findall(self._closing(between, between, first_only=True))

    def render(self, messages: list[Message], tools: Any, generation_prompt: bool) -> str:
        return self.template.render(self.dialect.adapt(messages), tools, generation_prompt)

    def shared_length(self, first: str, second: str) -> int:
        """How far two texts agree, never ending inside a marker or a word."""
        shared = 0
        for ours, theirs in zip(self._piece.finditer(first), self._piece.finditer(second), strict=False):
            if ours.group() != theirs.group():
                break
            shared = ours.end()
        return shared

    def _closing(self, ending: str, between: str, first_only: bool = False) -> str:
        """`ending` through its end-of-turn token: the last marker that also ends the turn when another follows."""
        markers = list(self.marker.finditer(ending))
        shared = self.shared_length(ending, between)
        opener = self.marker.findall(self.prompt.partition(probe.QUESTION)[0])[:2]
        closers: list[re.Match[str]] = []
        for marker in [marker for marker in markers if marker.end() <= shared] or markers:
            if closers and marker.group() in opener and marker.group() != self.eos:
                break
            closers.append(marker)
            if marker.group() == self.eos or first_only:
                break
        return ending[: closers[-1].end()] if closers else ending

    def _opening(self, text: str) -> str:
        marker = self.marker.search(text)
        return text[: marker.end()] if marker and not text[: marker.start()].strip() else ""

    @cached_property
    def after_call(self) -> str:
        """The text from the end of a tool call to its result."""
        chat = [says("user", probe.QUESTION), probe.calls(probe.ARGUMENT), says("tool", probe.RESULT)]
        try:
            called, answered = self.render(chat[:2], probe.TOOLS, False), self.render(chat, probe.TOOLS, True)
        except DataError:
            return ""
        called, answered = (text.rpartition(probe.ARGUMENT)[2] for text in (called, answered))
        return answered[self.shared_length(called, answered) :].partition(probe.RESULT)[0]

    @cached_property
    def call_stop(self) -> str:
        return self.stop and self._opening(self.after_call)

    @cached_property
    def most_calls(self) -> int:
        """How many tool calls of one turn the template writes out: 0, 1, or 2 for any number."""
        for arguments in ((probe.ARGUMENT, probe.OTHER_ARGUMENT), (probe.ARGUMENT,)):
            chat = [says("user", probe.QUESTION), probe.calls(*arguments)]
            if len(self.dialect.shown(self.template, chat, probe.TOOLS, *arguments)) == len(arguments):
                return len(arguments)
        return 0

    @cached_property
    def shows_tools(self) -> bool:
        return bool(self.dialect.shown(self.template, [says("user", probe.QUESTION)], probe.TOOLS, probe.FUNCTION))

    @cached_property
    def framing(self) -> set[str]:
        """The markers that delimit turns."""
        texts = [self.finished, self.continued, self.after_call]
        with contextlib.suppress(DataError):
            texts.append(self.render([says("system", probe.SYSTEM), says("user", probe.QUESTION)], None, True))
        found = {marker for text in texts for marker in self.marker.findall(text)}
        # Prompts and default system messages also hold the markers that belong inside an answer.
        return {marker for marker in found if not re.search(r"think|thought|reason|tool.?call", marker, re.IGNORECASE)}

"""A chat as threads: runs of turns in which each context begins with all the text so far."""

import re
from itertools import accumulate, pairwise
from typing import Any

from litfeed.chat.grammar import Grammar
from litfeed.chat.messages import Chat, Message
from litfeed.chat.turns import MARK, Turns, left_out, marked
from litfeed.errors import DataError

Exchange = tuple[str, str]
"""The text that the context gains before a turn, and the turn's answer."""
Thread = list[Exchange]

# Turns rendered together when a long chat is taken a window at a time.
_WINDOW = 4


def text_of(thread: Thread) -> str:
    return "".join([prompt + answer for prompt, answer in thread])


class Threads:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.turns = Turns(grammar)
        self._shown: set[tuple[str, bool]] = set()

    def exact(self, chat: Chat, answers: list[int]) -> list[Thread]:
        """The threads that train the messages at the positions `answers`."""
        if len(answers) > 2 * _WINDOW and (thread := self._by_windows(chat, answers)):
            return [thread]
        return self._turn_by_turn(chat.messages, chat.tools, answers)

    def single(self, chat: Chat, answers: list[int]) -> Thread:
        """One thread: the last turn's context, with the earlier turns trained as it shows them."""
        threads = self.exact(chat, answers)
        if len(threads) == 1:
            return threads[0]
        last = threads[-1][-1][1]
        context = text_of(threads[-1]).removesuffix(last)
        exact_answers = [answer for thread in threads for _, answer in thread]
        anchors = self._anchors(chat.messages[: answers[-1]], chat.tools, context)
        thread, done = [], 0
        for index, answer in zip(answers[:-1], exact_answers, strict=False):
            start, stop = self._locate(chat, index, answer, context, anchors)
            if stop > (start := max(start, done)):
                thread.append((context[done:start], context[start:stop]))
                done = stop
        return [*thread, (context[done:], last)]

    def prompt(self, messages: list[Message], tools: Any) -> str:
        context = self.grammar.render(messages, tools, True)
        self._check_history(messages, 0, tools, context)
        return context

    def _turn_by_turn(self, messages: list[Message], tools: Any, answers: list[int]) -> list[Thread]:
        threads: list[Thread] = []
        so_far, checked = "", 0
        for index in answers:
            history = messages[:index]
            context, answer = self.turns.turn(history, messages[index], tools)
            self._check_history(history, checked, tools, context)
            if so_far and context.startswith(so_far):
                threads[-1].append((context[len(so_far) :], answer))
            else:
                threads.append([(context, answer)])
            so_far, checked = context + answer, index
        return threads

    def _check_history(self, history: list[Message], start: int, tools: Any, context: str) -> None:
        for index in range(start, len(history)):
            message = history[index]
            content, kind = message["content"], (message["role"], index == 0)
            if kind[0] == "assistant" or type(content) is not str:
                continue
            # The words may also stand in another message, so the first of each kind is checked by a render.
            if kind in self._shown and context.rfind(content.strip()) >= 0:
                continue
            probed = [*history[:index], marked(message), *history[index + 1 :]]
            if MARK not in self.grammar.render(probed, tools, True):
                raise left_out(index, message)
            self._shown.add(kind)

    def _by_windows(self, chat: Chat, answers: list[int]) -> Thread | None:
        """For a template that simply grows, in linear time; None for any other.

        Each window of turns is rendered after the chat's opening alone. The pieces stand only if together they are
        the true context of the last turn.
        """
        messages, tools = chat
        # A window starts at a user message, so that it follows the opening as it followed the turn before it.
        starts = [n for n in range(1, len(answers)) if messages[answers[n - 1] + 1]["role"] == "user"][::_WINDOW]
        if not starts:
            return None
        opening = messages[: answers[starts[0] - 1] + 1]
        try:
            threads = self._turn_by_turn(opening, tools, answers[: starts[0]])
            for first, end in pairwise([*starts, len(answers)]):
                skipped = answers[first - 1] + 1 - len(opening)
                window = opening + messages[answers[first - 1] + 1 : answers[end - 1] + 1]
                turns = [len(opening) - 1, *(index - skipped for index in answers[first:end])]
                if len(threads) > 1 or len(found := self._turn_by_turn(window, tools, turns)) > 1:
                    return None
                threads[0] += found[0][1:]
        except DataError:
            return None  # turn by turn, the error names the right message
        whole = self.turns.turn(messages[: answers[-1]], messages[answers[-1]], tools)
        return threads[0] if text_of(threads[0]) == "".join(whole) else None

    def _anchors(self, history: list[Message], tools: Any, context: str) -> dict[int, int]:
        """Where in `context` each message ends that is neither the assistant's nor the opening system message."""
        probed = [
            message
            if message["role"] == "assistant" or (message["role"], index) == ("system", 0)
            else marked(message, f"{MARK}{index}x")
            for index, message in enumerate(history)
        ]
        pieces = re.split(rf"{MARK}(\d+)x", self.grammar.render(probed, tools, True))
        if "".join(pieces[::2]) != context:
            raise DataError('the template rewrites this chat too far for its turns to be found; set history="exact".')
        return dict(zip(map(int, pieces[1::2]), accumulate(map(len, pieces[::2])), strict=False))

    def _locate(self, chat: Chat, index: int, answer: str, context: str, anchors: dict[int, int]) -> tuple[int, int]:
        """An earlier turn lies after its generation prompt, and through the last stop token before the next message."""
        grammar, history = self.grammar, chat.messages[:index]
        # A template may move a system message, so only those between the same neighbours count.
        start = max(
            (end for other, end in anchors.items() if other < index and history[other]["role"] != "system"), default=0
        )
        limit = min((end for other, end in anchors.items() if other > index and end > start), default=len(context))
        start = anchors[index - 1] if start < anchors.get(index - 1, 0) < limit else start
        if (exact := context.find(answer, start, limit)) >= 0 and index - 1 not in anchors:
            return exact, exact + len(answer)
        tail = grammar.render([*history[:-1], marked(history[-1])], chat.tools, True).rpartition(MARK)[2]
        start += grammar.shared_length(tail, context[start:limit])
        if context.startswith(answer, start):
            return start, start + len(answer)
        stops = [*grammar.history_stops, *grammar.marker.findall(answer)[-1:]] or [grammar.closing]
        stops += grammar.framing if grammar.stop else ()  # where the next turn's token is the stop, any role's may be
        found = [at + len(stop) for stop in stops if (at := context.rfind(stop, start, limit)) >= 0]
        return start, max(found, default=start)

"""Groups the turns of a chat into segments, each of which can be one training example.

A turn joins the current segment if its context starts with all of the segment's text. Most templates only append, and
give one segment. One that rewrites history, as by stripping earlier reasoning, gives several.
"""

import re
from itertools import accumulate, pairwise

from litfeed.chat.messages import Chat, Message, Tools
from litfeed.chat.probe import TemplateProbe
from litfeed.chat.turns import SENTINEL, TurnRenderer, left_out_error, with_sentinel
from litfeed.errors import DataError

TurnText = tuple[str, str]
"""A turn's prompt, which is the untrained text since the previous answer, and its answer."""
Segment = list[TurnText]

_TURNS_PER_WINDOW = 4


def segment_text(segment: Segment) -> str:
    return "".join([prompt + answer for prompt, answer in segment])


class TurnSegmenter:
    """Renders chats through one template. In every method, `answers` are the indices of the messages to train."""

    def __init__(self, probe: TemplateProbe) -> None:
        self.probe = probe
        self.turns = TurnRenderer(probe)
        # The kinds of message that the template is known to write out: a role, and whether it opens the chat.
        self._kinds_shown: set[tuple[str, bool]] = set()

    def exact_segments(self, chat: Chat, answers: list[int]) -> list[Segment]:
        """Return segments in which every answer has exactly the context that it has at inference."""
        if len(answers) > 2 * _TURNS_PER_WINDOW and (segment := self._segment_by_windows(chat, answers)):
            return [segment]
        return self._segment_turn_by_turn(chat.messages, chat.tools, answers)

    def single_segment(self, chat: Chat, answers: list[int]) -> Segment:
        """Return one segment: the last turn with its context, and the earlier turns trained as that shows them."""
        segments = self.exact_segments(chat, answers)
        if len(segments) == 1:
            return segments[0]
        *earlier_answers, last_answer = (answer for segment in segments for _, answer in segment)
        context = segment_text(segments[-1]).removesuffix(last_answer)
        message_ends = self._message_ends(chat.messages[: answers[-1]], chat.tools, context)
        segment, position = [], 0
        for index, answer in zip(answers[:-1], earlier_answers, strict=True):
            start, stop = self._find_answer(chat, index, answer, context, message_ends)
            start = max(start, position)
            if stop > start:
                segment.append((context[position:start], context[start:stop]))
                position = stop
        return [*segment, (context[position:], last_answer)]

    def prompt(self, messages: list[Message], tools: Tools) -> str:
        """Return the context of the answer that would follow the messages."""
        context = self.probe.render(messages, tools, True)
        self._check_history_shown(messages, 0, tools, context)
        return context

    def _segment_turn_by_turn(self, messages: list[Message], tools: Tools, answers: list[int]) -> list[Segment]:
        segments: list[Segment] = []
        text_so_far = ""
        first_unchecked = 0
        for index in answers:
            history = messages[:index]
            context, answer = self.turns.render(history, messages[index], tools)
            self._check_history_shown(history, first_unchecked, tools, context)
            if text_so_far and context.startswith(text_so_far):
                segments[-1].append((context[len(text_so_far) :], answer))
            else:
                segments.append([(context, answer)])
            text_so_far = context + answer
            first_unchecked = index
        return segments

    def _check_history_shown(self, history: list[Message], start: int, tools: Tools, context: str) -> None:
        """Refuse a chat if the template leaves out a system, user or tool message from index `start` on."""
        for index in range(start, len(history)):
            message = history[index]
            role, content = message["role"], message["content"]
            if role == "assistant" or type(content) is not str:
                continue
            # The same words may stand in another message, so the first message of each kind is checked by a render.
            kind = (role, index == 0)
            if kind in self._kinds_shown and context.rfind(content.strip()) >= 0:
                continue
            probed = [*history[:index], with_sentinel(message), *history[index + 1 :]]
            if SENTINEL not in self.probe.render(probed, tools, True):
                raise left_out_error(index, message)
            self._kinds_shown.add(kind)

    def _segment_by_windows(self, chat: Chat, answers: list[int]) -> Segment | None:
        """Segment a long chat in linear time, or return None if the template does more than append.

        Rendering every turn after its whole history is quadratic. Here each window of turns is rendered after only the
        chat's opening. The result is accepted only if it equals a true render of the last turn.
        """
        messages, tools = chat
        # A window starts at a user message, so that it can follow the opening as it followed the turn before it.
        after_user = [turn for turn in range(1, len(answers)) if messages[answers[turn - 1] + 1]["role"] == "user"]
        first_turns = after_user[::_TURNS_PER_WINDOW]
        if not first_turns:
            return None
        opening = messages[: answers[first_turns[0] - 1] + 1]
        try:
            segment, *others = self._segment_turn_by_turn(opening, tools, answers[: first_turns[0]])
            if others:
                return None
            for first_turn, end_turn in pairwise([*first_turns, len(answers)]):
                start, stop = answers[first_turn - 1] + 1, answers[end_turn - 1] + 1
                window = opening + messages[start:stop]
                own_answers = [index - start + len(opening) for index in answers[first_turn:end_turn]]
                # The opening's last answer is rendered too, so that the next prompt is measured from its end.
                turns, *others = self._segment_turn_by_turn(window, tools, [len(opening) - 1, *own_answers])
                if others:
                    return None
                segment += turns[1:]
        except DataError:
            return None  # turn by turn, the error will name the right message
        context, answer = self.turns.render(messages[: answers[-1]], messages[answers[-1]], tools)
        return segment if segment_text(segment) == context + answer else None

    def _message_ends(self, history: list[Message], tools: Tools, context: str) -> dict[int, int]:
        """Return where each message ends in `context`, by index. Answers and an opening system message are left out."""
        probed = []
        for index, message in enumerate(history):
            is_left_out = message["role"] == "assistant" or (message["role"] == "system" and index == 0)
            probed.append(message if is_left_out else with_sentinel(message, f"{SENTINEL}{index}x"))
        pieces = re.split(rf"{SENTINEL}(\d+)x", self.probe.render(probed, tools, True))
        texts, indices = pieces[::2], pieces[1::2]
        if "".join(texts) != context:
            raise DataError('the template rewrites this chat too far for its turns to be found; set history="exact".')
        return dict(zip(map(int, indices), accumulate(map(len, texts)), strict=False))

    def _find_answer(
        self, chat: Chat, index: int, answer: str, context: str, message_ends: dict[int, int]
    ) -> tuple[int, int]:
        """Return where an earlier answer starts and stops in the last turn's context, which may have rewritten it.

        It starts after its generation prompt, and runs through the last stop token before the next message.
        """
        probe, history = self.probe, chat.messages[:index]
        # A template may move a system message, so one counts only if it is still between its neighbours.
        ends_before = [end for at, end in message_ends.items() if at < index and history[at]["role"] != "system"]
        start = max(ends_before, default=0)
        limit = min((end for at, end in message_ends.items() if at > index and end > start), default=len(context))
        if index - 1 in message_ends:
            if start < message_ends[index - 1] < limit:
                start = message_ends[index - 1]
        elif (found := context.find(answer, start, limit)) >= 0:
            return found, found + len(answer)

        prompt = probe.render([*history[:-1], with_sentinel(history[-1])], chat.tools, True)
        start += probe.common_prefix_length(prompt.rpartition(SENTINEL)[2], context[start:limit])
        if context.startswith(answer, start):
            return start, start + len(answer)

        stops = [*probe.history_stops, *probe.marker.findall(answer)[-1:]] or [probe.end_of_turn]
        if probe.next_turn_stop:  # the stop is the next turn's first token, which may be any role's
            stops += probe.turn_delimiters
        ends = [found + len(stop) for stop in stops if (found := context.rfind(stop, start, limit)) >= 0]
        return start, max(ends, default=start)

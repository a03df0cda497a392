"""Renders one assistant turn: the context that the model is given, and the answer that it must write."""

import contextlib
import re
from functools import cached_property

from litfeed.chat.messages import Message, Tools, with_reasoning, without_reasoning
from litfeed.chat.probe import ARGUMENT, QUESTION, THOUGHT, TOOLS, TemplateProbe, call_message, text_message
from litfeed.errors import DataError

SENTINEL = "Zq9mark"
"""Added to a message to see whether, and where, the template writes that message."""
INLINE_REASONING = re.compile(r"\s*(?:<think>)?(.*?)</think>\s*(.*)", re.DOTALL)
"""Splits content that has its reasoning in the text into the reasoning and the answer."""

_ENDS_IN_OPEN_BLOCK = re.compile(r"<([^<>/\s]*think[^<>\s]*)>(\s*)\Z")
_LEADING_EMPTY_BLOCK = re.compile(r"\A\s*(<think>\s*)?</think>\s*")
_MAX_KNOWN_PROMPT_TAILS = 8


class TurnRenderer:
    """Finds a turn's answer by comparing two renders: the chat up to the turn, and the chat through it.

    A *block* is the place for reasoning, such as `<think>...</think>`. Most of this class deals with templates that
    open it in the prompt, close it in the prompt, or strip it from finished turns.
    """

    def __init__(self, probe: TemplateProbe) -> None:
        self.probe = probe
        self._known_prompt_tails: list[str] = []
        self._prompt_opens_block = bool(_ENDS_IN_OPEN_BLOCK.search(probe.sample_prompt))
        self._knows_think_tags = self._prompt_opens_block or "</think>" in probe.template.source

    def render(self, history: list[Message], message: Message, tools: Tools) -> tuple[str, str]:
        """Return the context and the answer of the assistant's `message`, which follows `history`."""
        context = self.probe.render(history, tools, True)
        if "reasoning_content" in message:
            return context, self._answer_with_reasoning(history, message, tools, context)
        answer = self._answer(history, message, tools, context)
        content = message["content"]
        if "</think>" in content and (inline := INLINE_REASONING.match(content)):
            reasoning = inline[1].strip()
            message = message | {"content": inline[2]}
            if reasoning and (reasoning not in answer or self._ends_in_closed_block(context)):
                message = with_reasoning(message, reasoning)
                return context, self._answer_with_reasoning(history, message, tools, context)
        self._check_content_shown(history, message, tools, answer)
        if self._prompt_opens_block:
            answer = _close_open_block(context, answer)
        return context, answer

    def drop_reasoning(self, message: Message) -> Message:
        """Return the message without reasoning, whether that has a key of its own or is in the text."""
        content = message["content"]
        if message["role"] == "assistant" and isinstance(content, str) and (inline := INLINE_REASONING.match(content)):
            # Where the prompt opens the block, data may hold only its closing tag. Elsewhere that tag is just text.
            is_block = self._prompt_opens_block or content.lstrip().startswith("<think>")
            message = message | {"content": inline[2] if is_block else content}
        return without_reasoning(message)

    def _answer(self, history: list[Message], message: Message, tools: Tools, context: str) -> str:
        """Return what the template writes for `message` after `context`, through the token that stops the model."""
        probe = self.probe
        finished = probe.render([*history, message], tools, False)
        if finished.startswith(context):
            answer = finished[len(context) :]
        else:
            prompt_tail, finished_tail = self._tails(history, message, tools, context, finished)
            answer = finished_tail[probe.common_prefix_length(prompt_tail, finished_tail) :]
            markers = probe.marker.findall(prompt_tail)
            if markers and self._ends_in_closed_block(context):
                # The prompt has closed the block, so the turn's own empty block would be a second one.
                block, closing_tag, rest = answer.partition(markers[-1])
                if closing_tag and not probe.marker.sub("", block).strip():
                    answer = rest.lstrip("\n")
        answer = answer.removesuffix(probe.after_end_of_turn)
        if probe.next_turn_stop:
            answer += probe.next_turn_stop_after_call if "tool_calls" in message else probe.next_turn_stop
        return answer

    def _tails(
        self, history: list[Message], message: Message, tools: Tools, context: str, finished: str
    ) -> tuple[str, str]:
        """Return both renders from the end of the previous message on. Before that they may differ in any way."""
        for tail in self._known_prompt_tails:  # a known tail spares two renders
            if context.endswith(tail) and finished.startswith(context[: -len(tail)]):
                return tail, finished[len(context) - len(tail) :]
        history = [*history[:-1], with_sentinel(history[-1])]
        context = self.probe.render(history, tools, True)
        finished = self.probe.render([*history, message], tools, False)
        if SENTINEL not in context or SENTINEL not in finished:
            raise left_out_error(len(history) - 1, history[-1])
        tail, known = context.rpartition(SENTINEL)[2], self._known_prompt_tails
        if tail and tail not in known and len(known) < _MAX_KNOWN_PROMPT_TAILS:
            known.append(tail)
        return tail, finished.rpartition(SENTINEL)[2]

    def _check_content_shown(self, history: list[Message], message: Message, tools: Tools, answer: str) -> None:
        """Refuse a message whose content is not in `answer`, unless the template has only escaped or reformatted it."""
        content = message["content"]
        if not isinstance(content, str) or answer.rfind(content.strip()) >= 0:
            return
        between_sentinels = with_sentinel(message | {"content": SENTINEL + content.lstrip()})
        if self.probe.render([*history, between_sentinels], tools, False).count(SENTINEL) < 2:
            raise left_out_error(len(history), message)

    def _answer_with_reasoning(self, history: list[Message], message: Message, tools: Tools, context: str) -> str:
        """Like `_answer`, trying each way to hand a template reasoning until it shows."""
        if self._ends_in_closed_block(context):
            raise DataError(
                f"message {len(history) + 1} has reasoning, but the template's prompt closes the reasoning block. "
                'Turn thinking on with chat_template_kwargs, or set reasoning="drop".'
            )
        reasoning, content = message["reasoning_content"].strip(), message["content"]
        plain = without_reasoning(message)
        # A template that does not know this kind of part prints the whole dict, and the sentinel gives that away.
        parts = [{"type": "thinking", "thinking": reasoning, SENTINEL: True}, {"type": "text", "text": content}]
        candidates = [message, plain | {"content": parts}]
        if self._knows_think_tags:
            candidates.append(plain | {"content": f"<think>\n{reasoning}\n</think>\n\n{content}"})
        for candidate in candidates:
            with contextlib.suppress(DataError):
                answer = self._answer(history, candidate, tools, context)
                if SENTINEL not in answer and answer.count(reasoning) > content.count(reasoning):
                    break
        else:
            answer = self._prepend_block(self._answer(history, plain, tools, context), reasoning, context)
        if not answer:
            raise DataError(
                f"message {len(history) + 1} has reasoning, and the chat template has no place for it. "
                'Set reasoning="drop", or use the template of a reasoning model.'
            )
        self._check_content_shown(history, plain, tools, answer)
        return answer

    def _prepend_block(self, answer: str, reasoning: str, context: str) -> str:
        """Write the block that a template strips from finished turns. Return "" if the template has no block at all."""
        if opened := _open_block(context):
            return f"{reasoning}\n</{opened[1]}>\n\n" + _LEADING_EMPTY_BLOCK.sub("", answer)
        if self._knows_think_tags:
            return f"<think>\n{reasoning}\n</think>\n\n" + _LEADING_EMPTY_BLOCK.sub("", answer)
        opening, found, closing = self._sample_block.partition(THOUGHT)
        return opening + reasoning + closing + answer if found else ""

    @cached_property
    def _sample_block(self) -> str:
        """The block around `THOUGHT`, from a template that keeps reasoning only before a tool call. Else empty."""
        history, call = [text_message("user", QUESTION)], call_message(ARGUMENT)
        try:
            context = self.probe.render(history, TOOLS, True)
            without_block = self._answer(history, call, TOOLS, context)
            with_block = self._answer(history, with_reasoning(call, THOUGHT), TOOLS, context)
        except DataError:
            return ""
        return with_block.removesuffix(without_block) if with_block.endswith(without_block) else ""

    def _ends_in_closed_block(self, context: str) -> bool:
        """Return whether the context ends on a marker that closes a block, as when thinking is turned off."""
        tail = context[-80:]
        markers = list(self.probe.marker.finditer(tail))
        if not markers or tail[markers[-1].end() :].strip() or _ENDS_IN_OPEN_BLOCK.search(tail):
            return False
        if re.search(r"/\w*think", markers[-1].group(), re.IGNORECASE):
            return True
        # Gemma writes an empty block as `<|channel>thought\n<channel|>`.
        return len(markers) > 1 and bool(re.search(r">thought\s*<", tail[markers[-2].start() :]))


def with_sentinel(message: Message, sentinel: str = SENTINEL) -> Message:
    """Return the message with a sentinel right after its last word, so that trailing white space is still trimmed."""
    content = message["content"]
    if not isinstance(content, str):
        return message | {"content": [*content, {"type": "text", "text": sentinel}]}
    words = content.rstrip()
    return message | {"content": words + sentinel + content[len(words) :]}


def left_out_error(index: int, message: Message) -> DataError:
    what = "text beside its tool calls" if "tool_calls" in message else "content"
    return DataError(
        f"the chat template would leave out the {what} of message {index + 1} ({message['role']}). "
        "Set chat_template to one that can express it."
    )


def _open_block(context: str) -> re.Match[str] | None:
    """Match an opening tag at the end of the context. The groups are the tag's name and the white space after it."""
    return _ENDS_IN_OPEN_BLOCK.search(context[-64:])


def _close_open_block(context: str, answer: str) -> str:
    """Start the answer with a closing tag, if the context opens a block that the answer never closes."""
    opened = _open_block(context)
    if opened is None or f"</{opened[1]}>" in answer:
        return answer
    name, white_space = opened.groups()
    return f"\n</{name}>\n\n{answer}" if white_space else f"</{name}>{answer}"

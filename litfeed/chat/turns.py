"""One assistant turn as text: the context that the model is given, and the answer that it must write."""

import contextlib
import re
from functools import cached_property
from typing import Any

from litfeed.chat import dialect as probe
from litfeed.chat.grammar import Grammar
from litfeed.chat.messages import Message, with_reasoning, without_reasoning
from litfeed.errors import DataError

MARK = "Zq9mark"
INLINE_REASONING = re.compile(r"\s*(?:<think>)?(.*?)</think>\s*(.*)", re.DOTALL)

_OPEN_BLOCK = re.compile(r"<([^<>/\s]*think[^<>\s]*)>(\s*)\Z")
_EMPTY_BLOCK = re.compile(r"\A\s*(<think>\s*)?</think>\s*")


def marked(message: Message, mark: str = MARK) -> Message:
    """The message with a mark after its last word, where trimming leaves it."""
    content = message["content"]
    if not isinstance(content, str):
        return message | {"content": [*content, {"type": "text", "text": mark}]}
    words = content.rstrip()
    return message | {"content": words + mark + content[len(words) :]}


class Turns:
    """Takes messages as `read_messages` gives them; `Grammar.render` puts them in the template's dialect."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._tails: list[str] = []
        self._prompt_opens_block = bool(_OPEN_BLOCK.search(grammar.prompt))
        self._knows_tags = self._prompt_opens_block or "</think>" in grammar.template.source

    def turn(self, history: list[Message], message: Message, tools: Any) -> tuple[str, str]:
        context = self.grammar.render(history, tools, True)
        content = message["content"]
        if "reasoning_content" in message:
            return context, self._reasoned_answer(history, message, tools, context)
        answer = self._answer(history, message, tools, context)
        if "</think>" in content and (inline := INLINE_REASONING.match(content)):
            if inline[1].strip() and (inline[1].strip() not in answer or self._is_closed(context)):
                message = with_reasoning(message | {"content": inline[2]}, inline[1].strip())
                return context, self._reasoned_answer(history, message, tools, context)
            message = message | {"content": inline[2]}
        self.check_shown(history, message, tools, answer)
        return context, self._closed(context, answer) if self._prompt_opens_block else answer

    def unreasoned(self, message: Message) -> Message:
        """Where the prompt opens the block, data may hold only its closing tag. Elsewhere that tag is just text."""
        content = message["content"]
        if message["role"] == "assistant" and isinstance(content, str) and (inline := INLINE_REASONING.match(content)):
            is_block = self._prompt_opens_block or content.lstrip().startswith("<think>")
            message = message | {"content": inline[2] if is_block else content}
        return without_reasoning(message)

    def check_shown(self, history: list[Message], message: Message, tools: Any, text: str) -> None:
        """Refuse a message whose content is not in `text`, unless the template has only respelt it."""
        content = message["content"]
        if not isinstance(content, str) or text.rfind(content.strip()) >= 0:
            return
        framed = [*history, marked(message | {"content": MARK + content.lstrip()})]
        if self.grammar.render(framed, tools, message["role"] != "assistant").count(MARK) < 2:
            raise left_out(len(history), message)

    def _answer(self, history: list[Message], message: Message, tools: Any, context: str) -> str:
        grammar = self.grammar
        finished = grammar.render([*history, message], tools, False)
        if finished.startswith(context):
            answer = finished[len(context) :]
        else:
            prompt_tail, finished_tail = self._tails_of(history, message, tools, context, finished)
            answer = finished_tail[grammar.shared_length(prompt_tail, finished_tail) :]
            if (end := _last_marker(grammar, prompt_tail)) and self._is_closed(context):
                # The prompt has closed the reasoning block; the turn's own empty block would be a second one.
                before, found, after = answer.partition(end)
                answer = after.lstrip("\n") if found and not grammar.marker.sub("", before).strip() else answer
        answer = answer.removesuffix(grammar.trailer)
        return answer + (grammar.call_stop if "tool_calls" in message else grammar.stop) if grammar.stop else answer

    def _tails_of(
        self, history: list[Message], message: Message, tools: Any, context: str, finished: str
    ) -> tuple[str, str]:
        """Both renders from the end of the previous message, before which the template may have changed anything."""
        for tail in self._tails:
            if context.endswith(tail) and finished.startswith(context[: -len(tail)]):
                return tail, finished[len(context) - len(tail) :]
        history = [*history[:-1], marked(history[-1])]
        renders = self.grammar.render(history, tools, True), self.grammar.render([*history, message], tools, False)
        if not all(MARK in text for text in renders):
            raise left_out(len(history) - 1, history[-1])
        prompt_tail, finished_tail = (text.rpartition(MARK)[2] for text in renders)
        if prompt_tail and prompt_tail not in self._tails and len(self._tails) < 8:
            self._tails.append(prompt_tail)
        return prompt_tail, finished_tail

    def _reasoned_answer(self, history: list[Message], message: Message, tools: Any, context: str) -> str:
        if self._is_closed(context):
            raise DataError(
                f"message {len(history) + 1} has reasoning, but the template's prompt closes the reasoning block. "
                'Turn thinking on with chat_template_kwargs, or set reasoning="drop".'
            )
        reasoning, content, plain = message["reasoning_content"].strip(), message["content"], without_reasoning(message)
        # A template that does not know the part prints it whole, and the mark gives that away.
        parts = [{"type": "thinking", "thinking": reasoning, MARK: True}, {"type": "text", "text": content}]
        forms = [message, plain | {"content": parts}]
        if self._knows_tags:
            forms.append(plain | {"content": f"<think>\n{reasoning}\n</think>\n\n{content}"})
        for form in forms:
            with contextlib.suppress(DataError):
                answer = self._answer(history, form, tools, context)
                if MARK not in answer and answer.count(reasoning) > content.count(reasoning):
                    break
        else:
            answer = self._with_block(self._answer(history, plain, tools, context), reasoning, context)
        if not answer:
            raise DataError(
                f"message {len(history) + 1} has reasoning, and the chat template has no place for it. "
                'Set reasoning="drop", or use the template of a reasoning model.'
            )
        self.check_shown(history, plain, tools, answer)
        return answer

    def _with_block(self, answer: str, reasoning: str, context: str) -> str:
        """For a template that strips reasoning from a finished turn; empty if it has no block at all."""
        opened = _OPEN_BLOCK.search(context[-64:])
        if opened or self._knows_tags:
            opening, tag = ("", opened[1]) if opened else ("<think>\n", "think")
            return f"{opening}{reasoning}\n</{tag}>\n\n" + _EMPTY_BLOCK.sub("", answer)
        opening, found, closing = self._block_before_calls.partition(probe.THOUGHT)
        return found and opening + reasoning + closing + answer

    @cached_property
    def _block_before_calls(self) -> str:
        """Some templates keep reasoning only before a tool call, and so show what their block looks like."""
        history, call = [probe.says("user", probe.QUESTION)], probe.calls(probe.ARGUMENT)
        with contextlib.suppress(DataError):
            context = self.grammar.render(history, probe.TOOLS, True)
            bare = self._answer(history, call, probe.TOOLS, context)
            reasoned = self._answer(history, with_reasoning(call, probe.THOUGHT), probe.TOOLS, context)
            return reasoned.removesuffix(bare) if reasoned.endswith(bare) else ""
        return ""

    def _is_closed(self, context: str) -> bool:
        """Whether the prompt ends on a marker that closes a reasoning block."""
        markers = list(self.grammar.marker.finditer(tail := context[-80:]))
        if not markers or tail[markers[-1].end() :].strip() or _OPEN_BLOCK.search(tail):
            return False
        block = tail[markers[-2].start() :] if len(markers) > 1 else ""
        return bool(re.search(r"/\w*think", markers[-1].group(), re.IGNORECASE) or re.search(r">thought\s*<", block))

    @staticmethod
    def _closed(context: str, answer: str) -> str:
        opened = _OPEN_BLOCK.search(context[-64:])
        if opened is None or f"</{opened[1]}>" in answer:
            return answer
        return f"\n</{opened[1]}>\n\n{answer}" if opened[2] else f"</{opened[1]}>{answer}"


def left_out(index: int, message: Message) -> DataError:
    what = "text beside its tool calls" if "tool_calls" in message else "content"
    return DataError(
        f"the chat template would leave out the {what} of message {index + 1} ({message['role']}). "
        "Set chat_template to one that can express it."
    )


def _last_marker(grammar: Grammar, text: str) -> str:
    return next(reversed(grammar.marker.findall(text)), "")

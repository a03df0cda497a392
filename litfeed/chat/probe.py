"""Learns how a chat template behaves by rendering a few made-up chats."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from litfeed.chat.messages import NO_CONTENT, Message, Tools
from litfeed.chat.template import MessageFormat, OmitContent, Template
from litfeed.errors import DataError
from litfeed.tokenization.control_tokens import pattern_for_any

# The texts of the made-up chats. No template holds them, so they can be searched for in a render.
SYSTEM, QUESTION, ANSWER, FOLLOW_UP, THOUGHT = "Zq0system", "Zq1question", "Zq2answer", "Zq3followup", "Zq4thought"
FUNCTION, ARGUMENT, OTHER_ARGUMENT, RESULT = "zq5function", "Zq6argument", "Zq7argument", "Zq8result"

_CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "A city"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": FUNCTION, "description": "Looks a city up", "parameters": _CITY}}]

_BELONGS_IN_ANSWERS = re.compile(r"think|thought|reason|tool.?call", re.IGNORECASE)


def text_message(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def call_message(*arguments: str) -> Message:
    """Return an assistant message that calls the made-up tool once for each argument."""
    calls = [{"type": "function", "function": {"name": FUNCTION, "arguments": {"city": city}}} for city in arguments]
    return text_message("assistant", "") | {"tool_calls": calls}


class TemplateProbe:
    """A template, with what it writes around a turn. A *marker* is a control token, or a tag that looks like one.

    Args:
        template: The template to learn about.
        control_tokens: The tokenizer's control tokens.
        eos: The tokenizer's EOS token.

    Attributes:
        format: The form in which the template wants its messages.
        marker: A pattern that matches any marker.
        sample_prompt: The render of one question, with the generation prompt.
        end_of_turn: The text after an answer, through its end-of-turn token: `<|im_end|>` in ChatML.
        after_end_of_turn: What follows that at the end of a chat, and is not trained: a newline in ChatML.
        next_turn_stop: Where turns have no closing token, as in GLM, the model stops by writing the token that opens
            the next turn. This is the text through that token, and is empty for other templates.
        history_stops: The markers that close an answer when another message follows it.
    """

    def __init__(self, template: Template, control_tokens: Iterable[str], eos: str | None) -> None:
        self.template = template
        self.eos = eos
        self.format = detect_format(template)
        # Tags count too, so that a template is understood under a tokenizer that lacks its control tokens.
        self.marker = re.compile(rf"{pattern_for_any(control_tokens)}|<[^<>\s]{{1,40}}>|\[/?[A-Z_]{{2,40}}\]")
        self._marker_word_or_character = re.compile(rf"{self.marker.pattern}|\w+|.", re.DOTALL)

        question, answer = text_message("user", QUESTION), text_message("assistant", ANSWER)
        self.sample_prompt = self.render([question], None, True)
        self._sample_finished = self.render([question, answer], None, False)
        self._sample_continued = self.render([question, answer, text_message("user", FOLLOW_UP)], None, True)
        if QUESTION not in self.sample_prompt or ANSWER not in self._sample_finished:
            raise DataError("The chat template leaves out the messages of a plain chat. Set chat_template to another.")

        after_last_answer = self._sample_finished.rpartition(ANSWER)[2]
        between_turns = self._sample_continued.rpartition(ANSWER)[2].partition(FOLLOW_UP)[0]
        self.end_of_turn = self._through_end_of_turn(after_last_answer, between_turns)
        self.after_end_of_turn = after_last_answer[len(self.end_of_turn) :]
        self.next_turn_stop = ""
        if not self.marker.search(after_last_answer):
            self.next_turn_stop = self._leading_marker(between_turns.removeprefix(after_last_answer))
        first_stop = self._through_end_of_turn(between_turns, between_turns, first_only=True)
        self.history_stops = self.marker.findall(first_stop)

    def render(self, messages: list[Message], tools: Tools, generation_prompt: bool) -> str:
        """Render messages as `ChatReader` gives them, after converting them to the template's format."""
        return self.template.render(self.format.convert(messages), tools, generation_prompt)

    def common_prefix_length(self, first: str, second: str) -> int:
        """Return how far two texts agree, never ending inside a marker or a word."""
        length = 0
        split = self._marker_word_or_character.finditer
        for in_first, in_second in zip(split(first), split(second), strict=False):
            if in_first.group() != in_second.group():
                break
            length = in_first.end()
        return length

    @cached_property
    def next_turn_stop_after_call(self) -> str:
        """Like `next_turn_stop`, for a turn that ends on a tool call."""
        return self._leading_marker(self._between_call_and_result) if self.next_turn_stop else ""

    @cached_property
    def max_calls_shown(self) -> int:
        """How many tool calls of one turn the template writes out: 0, 1, or 2 for any number."""
        for arguments in ((ARGUMENT, OTHER_ARGUMENT), (ARGUMENT,)):
            chat = [text_message("user", QUESTION), call_message(*arguments)]
            rendered = _try_render(self.template, self.format, chat, TOOLS)
            if all(argument in rendered for argument in arguments):
                return len(arguments)
        return 0

    @cached_property
    def shows_tools(self) -> bool:
        """Whether the template writes out the list of tools."""
        return FUNCTION in _try_render(self.template, self.format, [text_message("user", QUESTION)], TOOLS)

    @cached_property
    def turn_delimiters(self) -> set[str]:
        """The markers that open and close turns."""
        texts = [self._sample_finished, self._sample_continued, self._between_call_and_result]
        with contextlib.suppress(DataError):
            texts.append(self.render([text_message("system", SYSTEM), text_message("user", QUESTION)], None, True))
        markers = {marker for text in texts for marker in self.marker.findall(text)}
        # Prompts and default system messages also hold the markers that belong inside an answer.
        return {marker for marker in markers if not _BELONGS_IN_ANSWERS.search(marker)}

    @cached_property
    def _between_call_and_result(self) -> str:
        chat = [text_message("user", QUESTION), call_message(ARGUMENT), text_message("tool", RESULT)]
        try:
            without_result = self.render(chat[:2], TOOLS, False).rpartition(ARGUMENT)[2]
            with_result = self.render(chat, TOOLS, True).rpartition(ARGUMENT)[2]
        except DataError:
            return ""
        return with_result[self.common_prefix_length(without_result, with_result) :].partition(RESULT)[0]

    def _through_end_of_turn(self, after_answer: str, between_turns: str, first_only: bool = False) -> str:
        """Cut `after_answer` after its end-of-turn token: the last marker that is also there when a turn follows."""
        markers = list(self.marker.finditer(after_answer))
        common_length = self.common_prefix_length(after_answer, between_turns)
        candidates = [marker for marker in markers if marker.end() <= common_length] or markers
        turn_openers = self.marker.findall(self.sample_prompt.partition(QUESTION)[0])[:2]
        end = None
        for marker in candidates:
            is_eos = marker.group() == self.eos
            if end is not None and marker.group() in turn_openers and not is_eos:
                break  # the next turn has begun
            end = marker.end()
            if is_eos or first_only:
                break
        return after_answer[:end]

    def _leading_marker(self, text: str) -> str:
        """Return the marker that the text starts with, and any white space before it. Empty if there is none."""
        marker = self.marker.search(text)
        return text[: marker.end()] if marker and not text[: marker.start()].strip() else ""


def detect_format(template: Template) -> MessageFormat:
    """Return the plainest message format in which the template shows the most of a chat."""

    def best_of(formats: list[MessageFormat], chat: list[Message], tools: Tools, *texts: str) -> MessageFormat:
        renders = [_try_render(template, candidate, chat, tools) for candidate in formats]
        texts_shown = [sum(text in rendered for text in texts) for rendered in renders]
        return formats[texts_shown.index(max(texts_shown))]

    question, answer = text_message("user", QUESTION), text_message("assistant", ANSWER)
    formats = [MessageFormat(), MessageFormat(content_as_parts=True)]
    for_text = best_of(formats, [question, answer], None, QUESTION, ANSWER)

    tool_chat = [question, call_message(ARGUMENT), text_message("tool", RESULT), answer]
    omissions: tuple[OmitContent, ...] = ("never", "if empty")
    formats = [
        replace(for_text, omit_content=omit, needs_call_ids=needs_ids, arguments_as_text=as_text)
        for omit in omissions
        for needs_ids in (False, True)
        for as_text in (False, True)
    ]
    best = best_of(formats, tool_chat, TOOLS, ARGUMENT, RESULT)

    # If the template tells a missing `content` from an empty one, each call is rendered as the data has it.
    as_in_data = replace(best, omit_content="if absent")
    tool_chat[1]["content"] = NO_CONTENT
    rendered = _try_render(template, as_in_data, tool_chat, TOOLS)
    if ARGUMENT in rendered and rendered != _try_render(template, best, tool_chat, TOOLS):
        return as_in_data
    return best


def _try_render(template: Template, message_format: MessageFormat, messages: list[Message], tools: Tools) -> str:
    """Render a finished chat, or return "" if the template rejects it."""
    try:
        return template.render(message_format.convert(messages), tools, False)
    except DataError:
        return ""

"""Chats to examples."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from litfeed.chat.grammar import Grammar
from litfeed.chat.literals import Literals
from litfeed.chat.messages import Chat, Message, is_blank
from litfeed.chat.options import ChatOptions
from litfeed.chat.template import Template
from litfeed.chat.threads import Thread, Threads, text_of
from litfeed.errors import DataError
from litfeed.events import Drop, RowEvents
from litfeed.examples import CUTS, ROW, TRAINED, Examples
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization import Engine, answer_mask, extend


class ChatTokenizer:
    def __init__(self, engine: Engine, options: ChatOptions) -> None:
        self.options = options
        tokenizer = engine.tokenizer
        if not (given := options.template_for(engine)):
            raise DataError("The tokenizer has no chat template. Use a chat model's tokenizer, or set chat_template.")
        sources = given if isinstance(given, dict) else {"default": given}
        added = {token.content: token.special for token in tokenizer.added_tokens_decoder.values()}
        variables = {**tokenizer.special_tokens_map, **(options.chat_template_kwargs or {})}
        text = "".join(sources.values())
        control = {token for token, special in added.items() if special or (token in text and token.strip())}

        def threads_for(source: str) -> Threads:
            return Threads(Grammar(Template(source, variables, str(options.date)), control, tokenizer.eos_token))

        self.plain = threads_for(sources.get("default") or next(iter(sources.values())))
        self.with_tools = threads_for(sources["tool_use"]) if "tool_use" in sources else self.plain
        own = {tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token}
        self.literals = Literals(engine, control, self.plain.grammar.framing | self.with_tools.grammar.framing | own)
        self._stops = tuple(control & {*self.plain.grammar.framing, tokenizer.eos_token})
        self._is_single = options.history == "single" or options.train_on == "all"

    def encode(self, chats: Sequence[Chat], events: RowEvents) -> Examples:
        threads: list[Thread] = []
        rows: list[int] = []
        for index, chat in enumerate(chats):
            try:
                answers = self.answers(chat.messages)
                made = self.threads(chat, answers)
            except (Drop, DataError) as error:
                events.reject(index, error)
                continue
            threads += made
            rows += [index] * len(made)
            if chat.messages[-1]["role"] != "assistant":
                events.cut(index, "messages after the last answer")
            if 2 * len(answers) != len(chat.messages) and self._skips_empty_answer(chat.messages):
                events.cut(index, "an empty answer is not trained")
            if self._is_single and len(answers) > 1 and not self._trains_all_of(chat, answers, made[0]):
                events.cut(index, "one example a chat loses text that the template strips from earlier turns")
            if chat.tools and not self.with_tools.grammar.shows_tools:
                events.remark(index, "the template does not show the model its tools", "hidden_by_template")
        return self.encode_threads(threads, np.array(rows, np.int64))

    def _skips_empty_answer(self, messages: list[Message]) -> bool:
        answers = (message for message in messages if message["role"] == "assistant")
        return self.options.train_on == "assistant" and any(map(is_blank, answers))

    def _trains_all_of(self, chat: Chat, answers: list[int], thread: Thread) -> bool:
        trained = text_of(thread) if self.options.train_on == "all" else "".join(answer for _, answer in thread)
        trained = self.literals.reveal(trained.removesuffix(thread[-1][1]))
        messages = [chat.messages[index] for index in answers[:-1]]
        if self.options.reasoning == "drop":
            messages = list(map(self.plain.turns.unreasoned, messages))
        texts = [message.get(key) for message in messages for key in ("content", "reasoning_content")]
        return all(text.strip() in trained for text in texts if isinstance(text, str))

    def encode_prompts(self, chats: Sequence[Chat], events: RowEvents) -> Examples:
        """What a model is given to write each chat's last answer, or its next one."""
        return self._encode_texts(chats, events, self.prompt)

    def _encode_texts(self, chats: Sequence[Chat], events: RowEvents, render: Callable[[Chat], str]) -> Examples:
        """One text a chat, with no labels."""
        texts, rows = [], []
        for index, chat in enumerate(chats):
            try:
                texts.append(render(chat))
                rows.append(index)
            except (Drop, DataError) as error:
                events.reject(index, error)
        return Examples({"input_ids": self.literals.encode(texts), ROW: np.array(rows, np.int64)})

    def answers(self, messages: list[Message]) -> list[int]:
        """The positions of the messages that are trained."""
        found = [
            index
            for index, message in enumerate(messages)
            if message["role"] == "assistant" and index and message.get("weight", 1)
        ]
        if not found:
            raise Drop("no assistant turn to train", "empty")
        if self.options.train_on == "all":
            if all(map(is_blank, messages)):
                raise Drop("empty answer", "empty")
            return found
        found = found[-1:] if self.options.train_on == "last" else found
        # An empty answer would teach the model to stop at once. In the middle of a chat it stays, as context.
        if not (found := [index for index in found if not is_blank(messages[index])]):
            raise Drop("empty answer", "empty")
        if is_blank(messages[0]) and all(map(is_blank, messages[: found[-1]])):
            raise Drop("empty prompt", "empty")
        return found

    def threads(self, chat: Chat, answers: list[int]) -> list[Thread]:
        """Their texts hold codes for typed control tokens, so they are encoded through `literals`."""
        threads, chat = self._ready(chat)
        return [threads.single(chat, answers)] if self._is_single else threads.exact(chat, answers)

    def prompt(self, chat: Chat) -> str:
        threads, (messages, tools) = self._ready(chat)
        if not (messages := messages[:-1] if messages and messages[-1]["role"] == "assistant" else messages):
            raise Drop("no prompt", "empty")
        return threads.prompt(messages, tools)

    def _ready(self, chat: Chat) -> tuple[Threads, Chat]:
        threads = self.with_tools if chat.tools else self.plain
        for index, message in enumerate(chat.messages):
            if "tool_calls" in message and min(len(message["tool_calls"]), 2) > threads.grammar.most_calls:
                what = "all but one of the tool calls" if threads.grammar.most_calls else "the tool calls"
                raise DataError(
                    f"the chat template would leave out {what} of message {index + 1}. "
                    "Set chat_template to one that can express them."
                )
        if self.options.reasoning == "drop":
            chat = Chat([threads.turns.unreasoned(message) for message in chat.messages], chat.tools)
        return threads, self.literals.hide(chat)

    def encode_threads(self, threads: list[Thread], rows: Array) -> Examples:
        """One example a thread, or more where a context's ids do not begin with the ids so far."""
        if not threads:
            return Examples({})
        pieces, grows = self._encode_exchanges(threads)
        firsts = offsets_of([len(thread) for thread in threads])
        grows[firsts[:-1]] = True
        if not self._is_single and not grows.all():
            parted = [_part(thread, grows[first:]) for thread, first in zip(threads, firsts.tolist(), strict=False)]
            threads = [thread for threads in parted for thread in threads]
            return self.encode_threads(threads, rows.repeat([len(threads) for threads in parted]))
        ids = Ragged(pieces.values, pieces.offsets[2 * firsts])
        trained = np.ones(len(ids.values), bool) if self.options.train_on == "all" else answer_mask(pieces)
        turn_ends = pieces.offsets[2::2] - ids.offsets[:-1].repeat(np.diff(firsts))
        cuts = Ragged(turn_ends.astype(np.int32), firsts)
        return Examples({"input_ids": ids, TRAINED: ids.with_values(trained), CUTS: cuts, ROW: rows})

    def _encode_exchanges(self, threads: list[Thread]) -> tuple[Ragged, Array]:
        """Prompts' and answers' ids in turn, and for each exchange whether it goes on from the ids before it.

        Tokenizing is local, so an exchange is encoded after a short lead in place of its whole history: the control
        token that ended the last answer, or else the last exchange.
        """
        leads, prompts, answers = [], [], []
        for thread in threads:
            leads.append("")
            leads += [self._lead(prompt, answer) for prompt, answer in thread[:-1]]
            for prompt, answer in thread:
                prompts.append(prompt)
                answers.append(answer)
        contexts = [lead + prompt for lead, prompt in zip(leads, prompts, strict=True)]
        context_ids = self.literals.encode(contexts)
        whole_ids = self.literals.encode([context + answer for context, answer in zip(contexts, answers, strict=True)])
        prompt_ids, grows = extend(self.literals, self.literals.encode(leads), context_ids, prompts)
        answer_ids, is_joint = extend(self.literals, context_ids, whole_ids, answers)
        grows[1:] &= is_joint[:-1]
        return prompt_ids.interleave(answer_ids), grows

    def _lead(self, prompt: str, answer: str) -> str:
        for stop in self._stops:
            if answer.endswith(stop):
                return stop
        return prompt + answer


def _part(thread: Thread, grows: Array) -> list[Thread]:
    starts = [0, *np.flatnonzero(~grows[: len(thread)]).tolist(), len(thread)]
    return [
        [(text_of(thread[:start]) + thread[start][0], thread[start][1]), *thread[start + 1 : stop]]
        for start, stop in pairwise(starts)
    ]

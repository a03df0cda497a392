"""Turns chats into examples: token ids, and a mask of those that are trained."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from litfeed.chat.escaping import ControlTokenEscaper
from litfeed.chat.messages import Chat, Message, is_blank, stripped_texts
from litfeed.chat.options import ChatOptions
from litfeed.chat.probe import TemplateProbe
from litfeed.chat.segmenter import Segment, TurnSegmenter, segment_text
from litfeed.chat.template import Template
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import CUTS, ROW, TRAINED, Examples
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.tokenization import Engine, answer_mask, ids_after_prefix


class ChatTokenizer:
    """Encodes chats so that each assistant turn is trained after the very ids that it follows at inference.

    Args:
        engine: The tokenizer.
        options: How chats are rendered and which turns are trained, as `chat_options()` returns them.

    Example:
        >>> chats = ChatTokenizer(Engine(tokenizer), ChatOptions().chat_options())
        >>> examples = chats.encode([ChatReader().read_chat(messages)], RowEvents())
    """

    def __init__(self, engine: Engine, options: ChatOptions) -> None:
        self.options = options
        tokenizer = engine.tokenizer
        template = options.template_for(engine)
        if not template:
            raise DataError("The tokenizer has no chat template. Use a chat model's tokenizer, or set chat_template.")
        sources = options.templates_in_use(engine)
        self._names_if_no_default = [] if "default" in sources else sorted(template)
        if not sources:
            raise _no_default_template(self._names_if_no_default)
        control_tokens = _control_tokens(engine, "".join(sources.values()))
        variables = {**tokenizer.special_tokens_map, **(options.chat_template_kwargs or {})}

        def make_segmenter(source: str) -> TurnSegmenter:
            compiled = Template(source, variables, str(options.date))
            return TurnSegmenter(TemplateProbe(compiled, control_tokens, tokenizer.eos_token))

        self._segmenter = make_segmenter(sources.get("default") or sources["tool_use"])
        self._tool_segmenter = make_segmenter(sources["tool_use"]) if "tool_use" in sources else self._segmenter
        delimiters = self._segmenter.probe.turn_delimiters
        named_tokens = {tokenizer.bos_token, tokenizer.eos_token, tokenizer.pad_token}
        all_delimiters = delimiters | self._tool_segmenter.probe.turn_delimiters | named_tokens
        self.escaper = ControlTokenEscaper(engine, control_tokens, all_delimiters)
        self._stop_tokens = tuple(control_tokens & {*delimiters, tokenizer.eos_token})
        self._one_example_per_chat = options.history == "single" or options.train_on == "all"

    def encode(self, chats: Sequence[Chat], events: RowEvents) -> Examples:
        """Return the chats' training examples. A chat that gives none, or loses a part, is reported in `events`."""
        segments: list[Segment] = []
        rows: list[int] = []
        for row, chat in enumerate(chats):
            try:
                answers = self.answer_indices(chat.messages)
                chat_segments = self.segments(chat, answers)
            except (Drop, DataError) as error:
                events.reject(row, error)
                continue
            segments += chat_segments
            rows += [row] * len(chat_segments)
            self._report_losses(row, chat, answers, chat_segments, events)
        return self.encode_segments(segments, np.array(rows, np.int64))

    def encode_prompts(self, chats: Sequence[Chat], events: RowEvents) -> Examples:
        """Return the ids of each chat's `prompt`, for prediction."""
        return self._encode_texts(chats, events, self.prompt)

    def answer_indices(self, messages: list[Message]) -> list[int]:
        """Return the indices of the messages to train. A chat's first message has no context, so it is never one."""
        answers = [
            index
            for index, message in enumerate(messages)
            if message["role"] == "assistant" and index > 0 and message.get("weight", 1)
        ]
        if not answers:
            raise Drop("no assistant turn to train", "empty")
        if self.options.train_on == "all":
            if all(map(is_blank, messages)):
                raise Drop("empty answer", "empty")
            return answers
        if self.options.train_on == "last":
            answers = answers[-1:]
        # An empty answer would teach the model to stop at once. In the middle of a chat it stays, as context.
        answers = [index for index in answers if not is_blank(messages[index])]
        if not answers:
            raise Drop("empty answer", "empty")
        if is_blank(messages[0]) and all(map(is_blank, messages[: answers[-1]])):
            raise Drop("empty prompt", "empty")
        return answers

    def segments(self, chat: Chat, answers: list[int]) -> list[Segment]:
        """Render the chat as segments. Their texts may hold escapes, so only `self.escaper` can encode them."""
        segmenter, chat = self._prepare(chat)
        if self._one_example_per_chat:
            return [segmenter.single_segment(chat, answers)]
        return segmenter.exact_segments(chat, answers)

    def prompt(self, chat: Chat) -> str:
        """Return the context of the chat's last answer, or of its next one if it ends on another role."""
        segmenter, (messages, tools) = self._prepare(chat)
        if messages and messages[-1]["role"] == "assistant":
            messages = messages[:-1]
        if not messages:
            raise Drop("no prompt", "empty")
        return segmenter.prompt(messages, tools)

    def segmenter_for(self, chat: Chat) -> TurnSegmenter:
        """Return the segmenter of the chat's template. Some tokenizers have a second template for chats with tools."""
        if chat.tools:
            return self._tool_segmenter
        if self._names_if_no_default:
            raise _no_default_template(self._names_if_no_default)
        return self._segmenter

    def encode_segments(self, segments: list[Segment], rows: Array) -> Examples:
        """Return an example for each segment, given the row that each came from.

        Texts that continue each other may have ids that do not, if a token spans the join. The segment is split there.
        """
        if not segments:
            return Examples({})
        pieces, continues = self._encode_turns(segments)
        first_turns = offsets_of([len(segment) for segment in segments])
        continues[first_turns[:-1]] = True
        if not self._one_example_per_chat and not continues.all():
            bounds = pairwise(first_turns.tolist())
            groups = [
                _split_segment(segment, continues[start:stop])
                for segment, (start, stop) in zip(segments, bounds, strict=True)
            ]
            shorter = [segment for group in groups for segment in group]
            return self.encode_segments(shorter, rows.repeat([len(group) for group in groups]))
        # Each turn has two pieces: its prompt and its answer.
        ids = Ragged(pieces.values, pieces.offsets[2 * first_turns])
        trained = np.ones(len(ids.values), bool) if self.options.train_on == "all" else answer_mask(pieces)
        turn_ends = pieces.offsets[2::2] - ids.offsets[:-1].repeat(np.diff(first_turns))
        cuts = Ragged(turn_ends.astype(np.int32), first_turns)
        return Examples({"input_ids": ids, TRAINED: ids.with_values(trained), CUTS: cuts, ROW: rows})

    def _prepare(self, chat: Chat) -> tuple[TurnSegmenter, Chat]:
        """Return the chat's segmenter, and the chat as it is rendered: escaped, and without reasoning if so asked."""
        segmenter = self.segmenter_for(chat)
        for index, message in enumerate(chat.messages):
            if "tool_calls" in message and min(len(message["tool_calls"]), 2) > segmenter.probe.max_calls_shown:
                what = "all but one of the tool calls" if segmenter.probe.max_calls_shown else "the tool calls"
                raise DataError(
                    f"the chat template would leave out {what} of message {index + 1}. "
                    "Set chat_template to one that can express them."
                )
        if self.options.reasoning == "drop":
            chat = Chat([segmenter.turns.drop_reasoning(message) for message in chat.messages], chat.tools)
        return segmenter, self.escaper.escape(chat)

    def _encode_turns(self, segments: list[Segment]) -> tuple[Ragged, Array]:
        """Return the ids of every prompt and answer, alternating, and whether each turn continues the ids before it.

        A token depends only on the text near it. So a turn is encoded after a short overlap with the turn before it,
        and not after its whole history.
        """
        overlaps, prompts, answers = [], [], []
        for segment in segments:
            overlaps.append("")
            overlaps += [self._overlap(prompt, answer) for prompt, answer in segment[:-1]]
            for prompt, answer in segment:
                prompts.append(prompt)
                answers.append(answer)
        escaper = self.escaper
        contexts = [overlap + prompt for overlap, prompt in zip(overlaps, prompts, strict=True)]
        context_ids = escaper.encode(contexts)
        whole_ids = escaper.encode([context + answer for context, answer in zip(contexts, answers, strict=True)])
        prompt_ids, continues = ids_after_prefix(escaper, escaper.encode(overlaps), context_ids, prompts)
        answer_ids, answer_continues = ids_after_prefix(escaper, context_ids, whole_ids, answers)
        continues[1:] &= answer_continues[:-1]
        return prompt_ids.interleave(answer_ids), continues

    def _overlap(self, prompt: str, answer: str) -> str:
        """Return the control token that ends a turn, since no token spans one; or else the whole turn."""
        for token in self._stop_tokens:
            if answer.endswith(token):
                return token
        return prompt + answer

    def _encode_texts(self, chats: Sequence[Chat], events: RowEvents, render: Callable[[Chat], str]) -> Examples:
        """Return an example without labels for each chat, of the text that `render` makes of it."""
        texts, rows = [], []
        for row, chat in enumerate(chats):
            try:
                texts.append(render(chat))
                rows.append(row)
            except (Drop, DataError) as error:
                events.reject(row, error)
        return Examples({"input_ids": self.escaper.encode(texts), ROW: np.array(rows, np.int64)})

    def _report_losses(
        self, row: int, chat: Chat, answers: list[int], segments: list[Segment], events: RowEvents
    ) -> None:
        """Report the parts of a chat that its examples do not train or show."""
        messages = chat.messages
        if messages[-1]["role"] != "assistant":
            report_trailing_messages(row, events)
        # In most chats every second message is trained, which spares the search.
        if 2 * len(answers) != len(messages) and self._skips_empty_answer(messages):
            events.cut(row, "an empty answer is not trained", "empty_answer")
        if self._one_example_per_chat and len(answers) > 1 and self._loses_earlier_text(chat, answers, segments[0]):
            cause = "one example a chat loses text that the template strips from earlier turns"
            events.cut(row, cause, "stripped_history")
        if chat.tools and not self._tool_segmenter.probe.shows_tools:
            events.remark(row, "the template does not show the model its tools", "hidden_by_template")

    def _skips_empty_answer(self, messages: list[Message]) -> bool:
        answers = (message for message in messages if message["role"] == "assistant")
        return self.options.train_on == "assistant" and any(map(is_blank, answers))

    def _loses_earlier_text(self, chat: Chat, answers: list[int], segment: Segment) -> bool:
        """Return whether some text or reasoning of the answers before the last is not trained in the segment."""
        trained = segment_text(segment) if self.options.train_on == "all" else "".join(answer for _, answer in segment)
        _, last_answer = segment[-1]
        trained = self.escaper.unescape(trained.removesuffix(last_answer))
        earlier = [chat.messages[index] for index in answers[:-1]]
        if self.options.reasoning == "drop":
            earlier = [self._segmenter.turns.drop_reasoning(message) for message in earlier]
        return any(text not in trained for text in stripped_texts(earlier))


def report_trailing_messages(row: int, events: RowEvents) -> None:
    events.cut(row, "messages after the last answer", "messages_after_answer")


def _no_default_template(names: list[str]) -> DataError:
    return DataError(
        f'The tokenizer has the chat templates {excerpt(names, 200)}, and none is named "default". '
        "Set chat_template to one of these names."
    )


def _control_tokens(engine: Engine, template_source: str) -> set[str]:
    """Return the special tokens, and the other added tokens that the template writes."""
    added = engine.tokenizer.added_tokens_decoder.values()
    is_special = {token.content: token.special for token in added}
    return {token for token, special in is_special.items() if special or (token in template_source and token.strip())}


def _split_segment(segment: Segment, continues: Array) -> list[Segment]:
    """Start a new segment at each turn that does not continue the ids before it. Earlier text becomes its prompt."""
    segments = []
    for start, stop in pairwise([0, *np.flatnonzero(~continues).tolist(), len(segment)]):
        prompt, answer = segment[start]
        segments.append([(segment_text(segment[:start]) + prompt, answer), *segment[start + 1 : stop]])
    return segments

"""Prompts and their answers."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from litfeed.chat import Chat, ChatOptions, ChatTokenizer, TemplateOptions, read_chat
from litfeed.datamodules.base import DataModule
from litfeed.errors import DataError, excerpt
from litfeed.examples import CUTS, ROW, Examples
from litfeed.preparation import Drop, Encoder, Notes, text_field
from litfeed.ragged import Array
from litfeed.sources import Row
from litfeed.tokenization.answers import encode_answers, encode_prompts

_STYLES = ("chat", "alpaca", "plain")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w*)\}")


class Instruction(NamedTuple):
    prompt: str
    input: str
    answer: str
    system: str
    is_alpaca: bool


@dataclass
class InstructionEncoder(Encoder):
    fields = {
        "prompt": ("instruction", "question"),
        "input": (),
        "completion": ("output", "response", "answer"),
        "system": (),
    }

    chat: ChatOptions
    style: str | None = None
    separator: str = ""
    train_on_prompt: bool = False
    trim_to: int | None = None
    prompts_only: bool = False

    @cached_property
    def chats(self) -> ChatTokenizer:
        return ChatTokenizer(self.engine, self.chat)

    def read(self, row: Row) -> Instruction:
        prompt, input_ = row.get("prompt"), row.get("input")
        if "prompt" not in row and isinstance(input_, str):  # input and output alone
            prompt, input_ = input_, ""
        prompt = prompt if type(prompt) is str else text_field(row, "prompt")
        input_ = "" if input_ is None or input_ == "" else text_field(row, "input")
        answer = text_field(row, "completion", "" if self.prompts_only else None)
        has_prompt, has_answer = prompt and not prompt.isspace(), self.prompts_only or (answer and not answer.isspace())
        one_is_enough = self.train_on_prompt and not self.prompts_only
        if not (has_prompt and has_answer) and not (one_is_enough and (has_prompt or has_answer)):
            raise Drop("empty answer" if has_prompt else "empty instruction")
        return Instruction(prompt, input_, answer, text_field(row, "system", ""), "instruction" in row)

    def encode(self, records: list[Any], notes: Notes) -> Examples:
        examples = self._encode(records, notes)
        if self.trim_to is None or not len(examples) or examples.ids.lengths.max() <= self.trim_to:
            return examples
        rows, excess = examples.numbers(ROW), examples.ids.lengths - self.trim_to
        long = rows[excess > 0]
        trimmed = self._trimmed([records[row] for row in long.tolist()], excess[excess > 0], self.trim_to)
        if not trimmed:
            return examples
        for row in (mended := long[list(trimmed)]).tolist():
            notes.cut(row, f"input trimmed to fit max_length={self.trim_to}")
        again = self._encode(list(trimmed.values()), Notes())
        again.columns[ROW] = mended[again.numbers(ROW)]
        return Examples.concatenate([examples.take(np.flatnonzero(~np.isin(rows, mended))), again])

    def _encode(self, records: list[Instruction], notes: Notes) -> Examples:
        styles = {is_alpaca: self.style_of(is_alpaca) for is_alpaca in (False, True)}
        is_chat = np.array([styles[record.is_alpaca] == "chat" for record in records])
        pieces = []
        if len(rows := np.flatnonzero(~is_chat)):
            chosen = [records[row] for row in rows.tolist()]
            prompts = [self._prompt(record, styles[record.is_alpaca]) for record in chosen]
            if self.prompts_only:
                examples = Examples({"input_ids": encode_prompts(self.engine, prompts)})
            else:
                examples = encode_answers(self.engine, prompts, [r.answer for r in chosen], self.train_on_prompt)
            pieces.append(Examples(examples.columns | {ROW: rows}))
        if len(rows := np.flatnonzero(is_chat)):
            encode = self.chats.encode_prompts if self.prompts_only else self.chats.encode
            examples = encode([_as_chat(records[row]) for row in rows.tolist()], noted := Notes())
            notes += [(int(rows[index]), note) for index, note in noted]
            if len(examples):
                examples.columns.pop(CUTS, None)
                pieces.append(Examples(examples.columns | {ROW: rows[examples.numbers(ROW)]}))
        return pieces[0] if len(pieces) == 1 else Examples.concatenate(pieces or [Examples({})])

    def style_of(self, is_alpaca: bool) -> str:
        has_template = self.chat.chat_template or (self.processor or self.tokenizer).chat_template
        return self.style or ("plain" if not is_alpaca else "chat" if has_template else "alpaca")

    def _prompt(self, record: Instruction, style: str) -> str:
        system = record.system and f"{record.system}\n\n"
        if style == "plain":
            return system + record.prompt + (record.input and f"\n\n{record.input}") + self.separator
        if style == "alpaca":
            block = f"### Input:\n{record.input}\n\n" if record.input.strip() else ""
            return f"{system}### Instruction:\n{record.prompt}\n\n{block}### Response:\n"
        values = dict.fromkeys(("prompt", *self.fields["prompt"]), record.prompt)
        values |= {"input": record.input, "system": record.system}
        return _PLACEHOLDER.sub(lambda found: found[0][0] if found[1] is None else values.get(found[1], ""), style)

    def _trimmed(self, records: list[Instruction], excess: Array, limit: int) -> dict[int, Instruction]:
        """Position → the record with as much of its input as fits, for those where that is enough."""
        spans = [_input_span(record) for record in records]
        inputs = [text for _, text, _ in spans]
        ids = self.engine.encode(inputs)

        def keeping(index: int, size: int) -> Instruction:
            before, text, after = spans[index]
            record, kept = records[index], before + text[:size] + after
            return record._replace(prompt=kept) if before else record._replace(input=kept)

        # Taking the excess off the input's own tokens is nearly always right. Bisection settles the rest.
        heads = [head.tolist() for head in ids.cut(stop=(ids.lengths - excess).clip(0))]
        sizes = np.array([len(text.rstrip("\ufffd")) for text in self.tokenizer.batch_decode(heads)])
        fits, too_long = np.full(len(records), -1), np.array(list(map(len, inputs)))
        while len(open_ := np.flatnonzero(too_long - fits > 1)):
            tried = sizes[open_].clip(fits[open_] + 1, too_long[open_] - 1)
            examples = self._encode(list(map(keeping, open_.tolist(), tried.tolist())), Notes())
            lengths = np.full(len(open_), limit + 1)
            if len(examples):
                lengths[examples.numbers(ROW)] = examples.ids.lengths
            fits[open_] = np.where(lengths <= limit, tried, fits[open_])
            too_long[open_] = np.where(lengths < limit, too_long[open_], tried)
            sizes = (fits + too_long) // 2
        return {index: keeping(index, size) for index, size in enumerate(fits.tolist()) if size >= 0}


def _input_span(record: Instruction) -> tuple[str, str, str]:
    """The input, and in a ready prompt the text on either side. The last block counts: earlier ones are examples."""
    head, response, tail = record.prompt.rpartition("### Response:")
    before, marker, block = head.rpartition("### Input:")
    if record.input or not marker:
        return "", record.input, ""
    start = len(block) - len(block.lstrip())
    stop = start + len(text := block.strip())
    return before + marker + block[:start], text, block[stop:] + response + tail


def _as_chat(record: Instruction) -> Chat:
    question = f"{record.prompt}\n\nInput:\n{record.input}" if record.input.strip() else record.prompt
    return read_chat(
        [{"role": "user", "content": question}, {"role": "assistant", "content": record.answer}], None, record.system
    )


def check_style(style: str | None) -> None:
    if style is None or style in _STYLES:
        return
    fields = InstructionEncoder.fields
    prompts, answers = {"prompt", *fields["prompt"]}, ("completion", *fields["completion"])
    # The answer always comes last, so a format string may name it there or leave it out.
    prompt_part = style.removesuffix(next((f"{{{n}}}" for n in answers if style.endswith(f"{{{n}}}")), ""))
    named = {found[1] for found in _PLACEHOLDER.finditer(prompt_part)} - {None}
    if not named & prompts or named - prompts - {"input", "system"}:
        raise DataError(
            f"style is {excerpt(style)}; expected chat, alpaca, plain, or a format string with {{prompt}} "
            "that may also hold {input} and {system}, and {completion} at its very end."
        )


@dataclass(kw_only=True, eq=False, repr=False)
class InstructionDataModule(TemplateOptions, DataModule):
    """Trains an answer and one EOS, after exactly the ids that its prompt has at inference."""

    causal = True
    overflows = ("drop", "truncate", "error", "trim_input")

    style: str | None = None
    """`chat`, `alpaca`, `plain`, or a format string with `{prompt}` (or `{instruction}`), `{input}` and `{system}`."""
    separator: str = ""
    """What stands between prompt and answer in the plain style."""
    train_on_prompt: bool = False
    """Train every token."""

    def check_options(self) -> None:
        super().check_options()
        check_style(self.style)

    def make_encoder(self, prompts_only: bool = False) -> Encoder:
        chat = self.chat_options(train_on="all" if self.train_on_prompt else "assistant")
        trim_to = self.length_limit if self.overflow == "trim_input" else None
        return InstructionEncoder(chat, self.style, self.separator, self.train_on_prompt, trim_to, prompts_only)

    def make_prompt_encoder(self) -> Encoder:
        return self.make_encoder(prompts_only=True)

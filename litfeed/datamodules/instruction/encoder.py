"""Rows of a prompt and an answer, to examples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.chat import Chat
from litfeed.chat.rows import QUESTION_FIELDS, answer_text, column_name_of, read_history, read_question
from litfeed.datamodules.chat import TemplateEncoder
from litfeed.datamodules.instruction.styles import (
    Instruction,
    Kind,
    as_chat,
    as_prompt,
    fields_without_placeholder,
    split_key,
)
from litfeed.datamodules.instruction.trimming import longest_examples, trim_inputs
from litfeed.errors import DataError
from litfeed.events import Drop, RowEvents
from litfeed.examples import CUTS, ROW, Examples
from litfeed.layouts.columns import INSTRUCTION
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import is_chat, is_plain_text
from litfeed.preparation import MissingField, encode_by_group, text_field
from litfeed.preparation.encoder import pack
from litfeed.sources import Row
from litfeed.splits.overflow import TOO_LONG
from litfeed.tokenization.answers import encode_answers, encode_prompts, strip_bos_eos
from litfeed.tokenization.control_tokens import CUT, TYPED_TOKEN_REMARK

_KINDS: tuple[Kind, ...] = ("prompt", "instruction", "question")
_FURTHER_FIELDS = frozenset(("answers", *INSTRUCTION.fields.keys() - {"prompt", "completion"}))
_QUESTION_NAMES = frozenset(INSTRUCTION.fields["prompt"])


@dataclass
class InstructionEncoder(TemplateEncoder):
    """A record is an `Instruction`, or a `Chat` for a row that holds messages or tools."""

    schema = INSTRUCTION

    style: str | None = None
    separator: str | None = None
    train_on_prompt: bool = False
    trim_to: int | None = None
    """The length to which `overflow="trim_input"` shortens an example, by cutting its input."""

    @cached_property
    def styles(self) -> dict[Kind, str]:
        """The style of each kind of row."""
        if self.style:
            return dict.fromkeys(_KINDS, self.style)
        has_template = self.options.template_for(self.engine)
        return {
            "prompt": "plain",
            "instruction": "chat" if has_template else "alpaca",
            "question": "chat" if has_template and self.separator is None else "plain",
        }

    def style_of(self, record: Instruction | Chat) -> str:
        return "chat" if isinstance(record, Chat) else self.styles[record.kind]

    def read(self, row: Row) -> Instruction | Chat:
        prompt: Any = row.get("prompt")
        answer: Any = row.get("completion")
        # Most rows are two plain texts, and the other checks would take longer than tokenizing them.
        if is_plain_text(prompt) and is_plain_text(answer) and _FURTHER_FIELDS.isdisjoint(row):
            return Instruction(prompt, "", answer, "", _kind_of(row, False))
        return self._read_any(row)

    def _read_any(self, row: Row) -> Instruction | Chat:
        self._require_fields(row)
        answer = row.get("completion")
        question = row.get("prompt", row.get("input", row.get("context")))
        if is_chat(question) or is_chat(answer) or not is_empty(row.get("tools")):
            return self._read_chat(row)
        prompt, input_ = read_question(row)
        if type(answer) is not str or "answers" in row:
            answer = answer_text(self.reader, row, answer)
        has_prompt = not is_missing(prompt)
        has_answer = not self.has_answers or not is_missing(answer)
        one_is_enough = self.train_on_prompt and self.has_answers
        if not (has_prompt and has_answer) and not (one_is_enough and (has_prompt or has_answer)):
            raise Drop("empty answer" if has_prompt else "empty instruction", "empty")
        history = read_history(self.reader, row, prompt) if "history" in row else ()
        system = text_field(row, "system") if "system" in row else ""
        record = Instruction(prompt, input_, answer, system, _kind_of(row, bool(history)), history)
        for field in self._fields_without_placeholder:
            if not is_missing(getattr(record, field)):
                column = column_name_of(row, "context" if field == "input" and is_missing(row.get("input")) else field)
                raise DataError(
                    f"style has no place for the {field}. Add {{{field}}}, or {self.leftovers.advice(column)}."
                )
        return record

    def key(self, record: Any) -> bytes:
        return pack(split_key(record))

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        examples = self._encode(records, events)
        if self.trim_to is None or not len(examples) or examples.ids.lengths.max() <= self.trim_to:
            return examples
        excess = longest_examples(examples, len(records)) - self.trim_to
        long = np.flatnonzero((excess > 0) & [isinstance(record, Instruction) for record in records])
        chosen = [records[row] for row in long.tolist()]
        shorter = trim_inputs(self.engine, self._encode, chosen, excess[long], self.trim_to) if chosen else {}
        if not shorter:
            return examples
        trimmed_rows = long[list(shorter)]
        for row in trimmed_rows.tolist():
            events.cut(row, f"input trimmed to fit max_length={self.trim_to}", TOO_LONG)
        again = self._encode(list(shorter.values()))
        again.columns[ROW] = trimmed_rows[again.numbers(ROW)]
        return Examples.concatenate([examples.without_rows(trimmed_rows), again])

    @cached_property
    def _fields_without_placeholder(self) -> list[str]:
        return fields_without_placeholder(self.style)

    def _require_fields(self, row: Row) -> None:
        missing = ["prompt"] if row.keys().isdisjoint(QUESTION_FIELDS) else []
        if "completion" not in row and self.has_answers:
            missing.append("completion")
        if missing:
            raise MissingField(*missing)

    def _read_chat(self, row: Row) -> Chat:
        if self.style not in (None, "chat"):
            raise DataError('the row holds messages or tools, which only a chat template writes. Set style="chat".')
        return self.read_chat(row)

    def _encode(self, records: list[Any], events: RowEvents | None = None) -> Examples:
        in_chat_style = [self.style_of(record) == "chat" for record in records]
        return encode_by_group(records, in_chat_style, self._encode_group, RowEvents() if events is None else events)

    def _encode_group(self, in_chat_style: bool, records: list[Any], events: RowEvents) -> Examples:
        return self._encode_chats(records, events) if in_chat_style else self._encode_texts(records, events)

    def _encode_chats(self, records: list[Any], events: RowEvents) -> Examples:
        eos = self.tokenizer.eos_token
        chats = []
        for record in records:
            if isinstance(record, Instruction) and eos and eos in record.answer:  # the template closes the answer
                record = record._replace(answer=strip_bos_eos(record.answer, None, eos))
            chats.append(as_chat(record) if isinstance(record, Instruction) else record)
        return self.encode_chats(chats, events).without([CUTS])

    def _encode_texts(self, records: list[Instruction], events: RowEvents) -> Examples:
        prompts, rows = list(map(self._prompt, records)), {ROW: np.arange(len(records))}
        for index in self.control_tokens.indices_with_tokens(prompts):
            prompts[index] = self._prompt(self._with_tokens_marked(records[index]))
            if CUT in prompts[index]:
                events.remark(index, TYPED_TOKEN_REMARK, "typed_token")
        if not self.has_answers:
            return Examples({"input_ids": encode_prompts(self.engine, prompts), **rows})
        answers = [record.answer for record in records]
        for index in self.control_tokens.indices_with_tokens(answers):
            answer = strip_bos_eos(answers[index], self.tokenizer.bos_token, None)
            answers[index] = self.control_tokens.mark_text(answer, "answer")
            if CUT in answers[index]:
                events.remark(index, TYPED_TOKEN_REMARK, "typed_token")
        if self.style is None and self.separator is None and all(map(_runs_into, prompts, answers)):
            self.leftovers.guess("each prompt runs into its answer, as written; set separator or style to part them")
        return encode_answers(self.engine, prompts, answers, self.train_on_prompt).with_columns(rows)

    def _prompt(self, record: Instruction) -> str:
        separator = self.separator
        if separator is None:
            separator = "\n" if record.kind == "question" and self.style is None else ""
        return as_prompt(record, self.styles[record.kind], separator)

    def _with_tokens_marked(self, record: Instruction) -> Instruction:
        """A ready-made prompt keeps its tokens, as do those that the style and the separator write."""
        control = self.control_tokens
        is_ready = record.kind == "prompt" or control.is_preformatted(record.prompt)
        return record._replace(
            prompt=record.prompt if is_ready else control.mark_text(record.prompt, "word"),
            input=control.mark_text(record.input, "word"),
            system=control.mark_text(record.system, "input"),
            history=[turn | {"content": control.mark_text(turn["content"], "answer")} for turn in record.history],
        )


class InstructionPromptEncoder(InstructionEncoder):
    has_answers = False


def _kind_of(row: Row, has_history: bool) -> Kind:
    if "instruction" in row:
        return "instruction"
    return "prompt" if "prompt" in row and not has_history and _QUESTION_NAMES.isdisjoint(row) else "question"


def _runs_into(prompt: str, answer: str) -> bool:
    return not prompt[-1:].isspace() and not answer[:1].isspace()

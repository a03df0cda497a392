"""Rows of a prompt and an answer, to examples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from litfeed.chat import Chat, ChatOptions, ChatReader, ChatTokenizer
from litfeed.chat.rows import QUESTION_FIELDS, answer_text, found_as, read_history, read_question, read_row
from litfeed.datamodules.instruction.styles import Instruction, Kind, as_chat, as_prompt, identity, unplaced_fields
from litfeed.datamodules.instruction.trimming import longest_examples, trim_inputs
from litfeed.errors import DataError
from litfeed.events import Drop, RowEvents
from litfeed.examples import CUTS, ROW, Examples
from litfeed.layouts.columns import INSTRUCTION
from litfeed.layouts.missing import is_empty, is_missing
from litfeed.layouts.values import is_chat, is_plain_text
from litfeed.preparation import Encoder, MissingField, text_field
from litfeed.preparation.encoder import pack
from litfeed.sources import Row
from litfeed.tokenization.answers import encode_answers, encode_prompts, trimmed
from litfeed.tokenization.literals import CUT, TYPED

_KINDS: tuple[Kind, ...] = ("prompt", "instruction", "question")
_BESIDE_THE_TWO = frozenset(("answers", *INSTRUCTION.fields.keys() - {"prompt", "completion"}))
_QUESTION_NAMES = frozenset(INSTRUCTION.fields["prompt"])


@dataclass
class InstructionEncoder(Encoder):
    """A record is an `Instruction`, or a `Chat` for a row that holds messages or tools."""

    schema = INSTRUCTION

    chat: ChatOptions
    style: str | None = None
    separator: str | None = None
    train_on_prompt: bool = False
    trim_to: int | None = None
    prompts_only: bool = False

    @cached_property
    def chats(self) -> ChatTokenizer:
        return ChatTokenizer(self.engine, self.chat)

    @cached_property
    def reader(self) -> ChatReader:
        return self.chat.reader(self.engine, self.leftovers, self.prompts_only)

    @cached_property
    def styles(self) -> dict[Kind, str]:
        """The style of each kind of row."""
        if self.style:
            return dict.fromkeys(_KINDS, self.style)
        has_template = self.chat.template_for(self.engine)
        return {
            "prompt": "plain",
            "instruction": "chat" if has_template else "alpaca",
            "question": "chat" if has_template and self.separator is None else "plain",
        }

    def style_of(self, record: Instruction | Chat) -> str:
        return "chat" if isinstance(record, Chat) else self.styles[record.kind]

    def optional_fields(self) -> tuple[str, ...]:
        return ("completion",) if self.prompts_only else ()

    def read(self, row: Row) -> Instruction | Chat:
        prompt: Any = row.get("prompt")
        answer: Any = row.get("completion")
        # Most rows are two plain texts, and the other checks would take longer than tokenizing them.
        if is_plain_text(prompt) and is_plain_text(answer) and _BESIDE_THE_TWO.isdisjoint(row):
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
        has_prompt, has_answer = not is_missing(prompt), self.prompts_only or not is_missing(answer)
        one_is_enough = self.train_on_prompt and not self.prompts_only
        if not (has_prompt and has_answer) and not (one_is_enough and (has_prompt or has_answer)):
            raise Drop("empty answer" if has_prompt else "empty instruction", "empty")
        history = read_history(self.reader, row, prompt) if "history" in row else ()
        system = text_field(row, "system") if "system" in row else ""
        record = Instruction(prompt, input_, answer, system, _kind_of(row, bool(history)), history)
        for field in self._unplaced:
            if not is_missing(getattr(record, field)):
                column = found_as(row, "context" if field == "input" and is_missing(row.get("input")) else field)
                raise DataError(
                    f"style has no place for the {field}. Add {{{field}}}, or {self.leftovers.advice(column)}."
                )
        return record

    def key(self, record: Any) -> bytes:
        return pack(identity(record))

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        examples = self._encode(records, events)
        if self.trim_to is None or not len(examples) or examples.ids.lengths.max() <= self.trim_to:
            return examples
        excess = longest_examples(examples, len(records)) - self.trim_to
        long = np.flatnonzero((excess > 0) & [isinstance(record, Instruction) for record in records])
        chosen = [records[row] for row in long.tolist()]
        if not chosen or not (shorter := trim_inputs(self.engine, self._encode, chosen, excess[long], self.trim_to)):
            return examples
        for row in (mended := long[list(shorter)]).tolist():
            events.cut(row, f"input trimmed to fit max_length={self.trim_to}")
        again = self._encode(list(shorter.values()))
        again.columns[ROW] = mended[again.numbers(ROW)]
        return Examples.concatenate([examples.take(np.flatnonzero(~np.isin(examples.numbers(ROW), mended))), again])

    @cached_property
    def _unplaced(self) -> list[str]:
        return unplaced_fields(self.style)

    def _require_fields(self, row: Row) -> None:
        missing = ["prompt"] if row.keys().isdisjoint(QUESTION_FIELDS) else []
        if "completion" not in row and not self.prompts_only:
            missing.append("completion")
        if missing:
            raise MissingField(*missing)

    def _read_chat(self, row: Row) -> Chat:
        if self.style not in (None, "chat"):
            raise DataError('the row holds messages or tools, which only a chat template writes. Set style="chat".')
        return read_row(self.reader, row, needs_answer=not self.prompts_only)

    def _encode(self, records: list[Any], events: RowEvents | None = None) -> Examples:
        in_chat_style = np.array([self.style_of(record) == "chat" for record in records])
        pieces = []
        for chosen, encode in ((~in_chat_style, self._encode_texts), (in_chat_style, self._encode_chats)):
            if len(rows := np.flatnonzero(chosen)):
                examples = encode([records[row] for row in rows.tolist()], inner_events := RowEvents())
                if events is not None:
                    events += [(int(rows[index]), event) for index, event in inner_events]
                if len(examples):
                    pieces.append(Examples(examples.columns | {ROW: rows[examples.numbers(ROW)]}))
        return pieces[0] if len(pieces) == 1 else Examples.concatenate(pieces or [Examples({})])

    def _encode_chats(self, records: list[Any], events: RowEvents) -> Examples:
        eos = self.tokenizer.eos_token
        chats = []
        for record in records:
            if isinstance(record, Instruction) and eos and eos in record.answer:  # the template closes the answer
                record = record._replace(answer=trimmed(record.answer, None, eos))
            chats.append(as_chat(record) if isinstance(record, Instruction) else record)
        examples = (self.chats.encode_prompts if self.prompts_only else self.chats.encode)(chats, events)
        examples.columns.pop(CUTS, None)
        return examples

    def _encode_texts(self, records: list[Instruction], events: RowEvents) -> Examples:
        prompts, rows = list(map(self._prompt, records)), {ROW: np.arange(len(records))}
        for index in self.control_tokens.holders(prompts):
            prompts[index] = self._prompt(self._with_tokens_marked(records[index]))
            if CUT in prompts[index]:
                events.remark(index, TYPED, "typed_token")
        if self.prompts_only:
            return Examples({"input_ids": encode_prompts(self.engine, prompts), **rows})
        answers = [record.answer for record in records]
        for index in self.control_tokens.holders(answers):
            answer = trimmed(answers[index], self.tokenizer.bos_token, None)
            answers[index] = self.control_tokens.mark_text(answer, "answer")
            if CUT in answers[index]:
                events.remark(index, TYPED, "typed_token")
        if self.style is None and self.separator is None and all(map(_runs_into, prompts, answers)):
            self.leftovers.guess("each prompt runs into its answer, as written; set separator or style to part them")
        return Examples(encode_answers(self.engine, prompts, answers, self.train_on_prompt).columns | rows)

    def _prompt(self, record: Instruction) -> str:
        separator = self.separator
        if separator is None:
            separator = "\n" if record.kind == "question" and self.style is None else ""
        return as_prompt(record, self.styles[record.kind], separator)

    def _with_tokens_marked(self, record: Instruction) -> Instruction:
        """A ready-made prompt keeps its tokens, as do those that the style and the separator write."""
        control = self.control_tokens
        is_ready = record.kind == "prompt" or control.is_ready_made(record.prompt)
        return record._replace(
            prompt=record.prompt if is_ready else control.mark_text(record.prompt, "word"),
            input=control.mark_text(record.input, "word"),
            system=control.mark_text(record.system, "input"),
            history=[turn | {"content": control.mark_text(turn["content"], "answer")} for turn in record.history],
        )


def _kind_of(row: Row, has_history: bool) -> Kind:
    if "instruction" in row:
        return "instruction"
    return "prompt" if "prompt" in row and not has_history and _QUESTION_NAMES.isdisjoint(row) else "question"


def _runs_into(prompt: str, answer: str) -> bool:
    return not prompt[-1:].isspace() and not answer[:1].isspace()

"""How an instruction is written out as a prompt."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from litfeed.chat import Chat, Message
from litfeed.chat.rows import with_input
from litfeed.errors import DataError, excerpt
from litfeed.layouts.columns import INSTRUCTION

_STYLES = ("chat", "alpaca", "plain")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w*)\}")
_PROMPT_NAMES = ("prompt", *INSTRUCTION.fields["prompt"])

Kind = Literal["prompt", "instruction", "question"]


class Instruction(NamedTuple):
    prompt: str
    input: str
    answer: str
    system: str
    kind: Kind
    """What the data calls its prompt. A `prompt` is ready-made, and the others still need a frame."""
    history: Sequence[Message] = ()


def split_key(record: Any) -> Any:
    """Return what a record's split is decided by. Changing it would move rows between the splits of a resumed run."""
    if not isinstance(record, Instruction):
        return record
    prompt, input_, answer, system, kind, history = record
    return prompt, input_, answer, system, kind == "instruction", *history


def as_chat(record: Instruction) -> Chat:
    system = [{"role": "system", "content": record.system}] if record.system else []
    question = {"role": "user", "content": with_input(record.prompt, record.input)}
    return Chat([*system, *record.history, question, {"role": "assistant", "content": record.answer}])


def as_prompt(record: Instruction, style: str, separator: str) -> str:
    """Return the prompt in any style but chat. Earlier turns come before it, each written in the same way."""
    if not record.history:
        return _turn(record.prompt, record.input, record.system, style, separator)
    text, system = "", record.system
    for message in record.history:
        if message["role"] == "user":
            text, system = text + _turn(message["content"], "", system, style, separator), ""
        else:
            text += f"{message['content']}\n\n"
    return text + _turn(record.prompt, record.input, system, style, separator)


def fields_without_placeholder(style: str | None) -> list[str]:
    """Return the fields for which a format string has no place."""
    if style is None or style in _STYLES:
        return []
    named = {found[1] for found in _PLACEHOLDER.finditer(style)}
    return [field for field in ("input", "system") if field not in named]


def check_style(style: str | None) -> None:
    if style is None or style in _STYLES:
        return
    answers = ("completion", *INSTRUCTION.fields["completion"])
    # The answer always comes last, so a format string may name it there or leave it out.
    ending = next((f"{{{name}}}" for name in answers if style.endswith(f"{{{name}}}")), "")
    prompt_part = style.removesuffix(ending)
    named = {found[1] for found in _PLACEHOLDER.finditer(prompt_part)} - {None}
    if named.isdisjoint(_PROMPT_NAMES) or named - {*_PROMPT_NAMES, "input", "system"}:
        raise DataError(
            f"style is {excerpt(style)}; expected chat, alpaca, plain, or a format string with {{prompt}} "
            "that may also hold {input} and {system}, and {completion} at its very end."
        )


def _turn(prompt: str, input_: str, system: str, style: str, separator: str) -> str:
    opening = f"{system}\n\n" if system else ""
    if style == "plain":
        return opening + prompt + (f"\n\n{input_}" if input_ else "") + separator
    if style == "alpaca":
        block = f"### Input:\n{input_}\n\n" if input_.strip() else ""
        return f"{opening}### Instruction:\n{prompt}\n\n{block}### Response:\n"
    values = dict.fromkeys(_PROMPT_NAMES, prompt) | {"input": input_, "system": system}
    return _PLACEHOLDER.sub(lambda found: found[0][0] if found[1] is None else values.get(found[1], ""), style)

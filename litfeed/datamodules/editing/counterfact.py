"""CounterFact: the editor reads a changed fact, and each target is a text about its subject."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from litfeed.datamodules.editing.editor import Edit, EditorDataModule, EditorEncoder
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import Examples
from litfeed.layouts.columns import COUNTERFACT
from litfeed.layouts.missing import is_empty
from litfeed.preparation import Encoder, MissingField
from litfeed.sources import Row

_REWRITE, _CONTINUATIONS, _PROMPTS = "requested_rewrite", "generation_continuations", "generation_prompts"


class Fact(NamedTuple):
    statement: str
    targets: list[str]
    from_prompts: bool
    has_blanks: bool


@dataclass
class CounterFactEncoder(EditorEncoder):
    schema = COUNTERFACT

    def read(self, row: Row) -> Fact:
        if _REWRITE not in row:
            raise MissingField(_REWRITE)
        if _CONTINUATIONS not in row and _PROMPTS not in row:
            raise MissingField(_CONTINUATIONS)
        statement = _statement(row[_REWRITE])
        column = _PROMPTS if is_empty(row.get(_CONTINUATIONS)) else _CONTINUATIONS
        given = [] if is_empty(row.get(column)) else row[column]
        if not isinstance(given, list) or not set(map(type, given)) <= {str}:
            raise DataError(f'"{column}" is {excerpt(given)}; expected a list of texts.')
        if not (targets := list(filter(str.strip, given))):
            raise Drop("no target text", "empty")
        return Fact(statement, targets, column == _PROMPTS, len(targets) < len(given))

    def edits(self, record: Fact) -> list[Edit]:
        return [Edit(record.statement, target) for target in record.targets]

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        for index, fact in enumerate(records):
            if fact.from_prompts:
                events.remark(index, f"no {_CONTINUATIONS}, so {_PROMPTS} are the targets", "prompts_as_targets")
            if fact.has_blanks:
                events.cut(index, "empty target texts", "empty")
        return super().encode(records, events)


def _statement(rewrite: Any) -> str:
    match rewrite:
        case {"prompt": str(prompt), "subject": str(subject), "target_new": {"str": str(new)} | str(new)}:
            if "{}" not in prompt and subject not in prompt:
                raise DataError(f"the prompt {excerpt(prompt)} has no {{}} for the subject {excerpt(subject)}.")
            if not (subject.strip() and new.strip()):
                raise Drop("empty subject or new target", "empty")
            return f"{prompt.replace('{}', subject)} {new}. "
    raise DataError(f'"{_REWRITE}" is {excerpt(rewrite)}; expected texts in prompt, subject and target_new.str.')


class CounterFactDataModule(EditorDataModule):
    """CounterFact records as edits. The editor text states the changed fact.

    There is an example for each of a record's `generation_continuations`, or else of its `generation_prompts`.
    """

    def make_encoder(self) -> Encoder:
        return CounterFactEncoder(self.limits)

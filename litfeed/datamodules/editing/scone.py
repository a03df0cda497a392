"""SCONE: instructions that change a small world, with its state after each one."""

import csv
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from litfeed.collators import Collator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.editing.editor import Edit, EditorDataModule, EditorEncoder
from litfeed.datamodules.editing.scone_source import SconeSource, domain_of
from litfeed.datamodules.editing.scone_states import DOMAINS, describe
from litfeed.errors import DataError, check_choice, check_count, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.preparation import FILE, Encoder
from litfeed.samplers import Sampler
from litfeed.sources import ReadOptions, Row, Source, SourceLike
from litfeed.splits import ExampleView, LengthLimit, Selection, View
from litfeed.tokenization.answers import encode_answers, encode_prompts

_EDITOR_OPTIONS = ("editor_max_length", "target_max_length", "target_padding_side", "pad_to_max_length")


class Steps(NamedTuple):
    """Which steps of a row become examples: at most `most` of those from `first` to `last`, chosen by `seed`."""

    first: int
    last: int | None
    most: int | None
    seed: int


@dataclass
class SconeEncoder(EditorEncoder):
    """A record is state 0, then utterance and state in turn, so utterance i is at 2i - 1 and state i at 2i."""

    schema = None
    reads_path = True

    steps: Steps
    only_domain: str | None

    def read_options(self) -> ReadOptions:
        return ReadOptions(headerless=True)

    def read(self, row: Row) -> list[str]:
        if (domain := domain_of(row[FILE]) or self.only_domain) is None:
            raise DataError("the file's name tells no domain. Name it <domain>-train.tsv, or set domains to its one.")
        cells = [cell for name, cell in row.items() if name != FILE][1:]
        if not set(map(type, cells)) <= {str}:
            raise DataError(f"the row holds {excerpt(cells)}; expected texts: id, state, then utterance and state.")
        if cells and cells[0].startswith('"'):  # no state holds a quote, so this file quotes every field
            cells = next(csv.reader(["\t".join(cells)], delimiter="\t"))
        lines = list(map(str.strip, cells))
        # Spreadsheets fill short rows with empty cells, but the one after the last utterance is a state.
        while len(lines) > 1 and not lines[-1] and (len(lines) % 2 == 0 or not lines[-2]):
            lines.pop()
        if len(lines) % 2 == 0:
            raise DataError(
                f"the row has {len(lines) + 1} fields; expected an id, state 0, then utterance and state in turn, "
                "with tabs between them."
            )
        lines[::2] = [describe(domain, state) for state in lines[::2]]
        if not all(lines):
            raise Drop("empty utterance", "empty")
        if len(lines) // 2 < self.steps.first:
            raise Drop(f"fewer steps than min_step={self.steps.first}", "too_short")
        return lines

    def chosen(self, lines: list[str]) -> list[int]:
        """Return where the chosen steps' states are. Only the row and the seed decide, not the other rows."""
        first, last, most, seed = self.steps
        states = range(2 * first, min(len(lines), 2 * (last or len(lines)) + 1), 2)
        if most is None or len(states) <= most:
            return list(states)
        drawn = xxh3_64_intdigest(f"{seed} {lines[0]} {' '.join(lines[1::2])}".encode())
        return sorted(sorted(states, key=lambda at: xxh3_64_intdigest(at.to_bytes(4), drawn))[:most])

    def edits(self, record: list[str]) -> list[Edit]:
        return [Edit("\n".join(record[: at - 1]), record[at - 1], record[at]) for at in self.chosen(record)]


@dataclass
class SconeSFTEncoder(SconeEncoder):
    """The prompt is an utterance, and the answer the state after it."""

    outputs = {}

    state_in_prompt: bool

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        chosen = [(row, lines, at) for row, lines in enumerate(records) for at in self.chosen(lines)]
        adds_bos = self.engine.bos_id is not None
        bos = "" if adds_bos else self.tokenizer.bos_token or ""
        prompt_lines = 2 if self.state_in_prompt else 1
        prompts = [bos + "\n".join(lines[at - prompt_lines : at]) + "\n" for _, lines, at in chosen]
        examples = self.encode_texts(prompts, [lines[at] for _, lines, at in chosen])
        return examples.with_columns({ROW: np.array([row for row, _, _ in chosen])})

    def encode_texts(self, prompts: list[str], answers: list[str]) -> Examples:
        return encode_answers(self.engine, prompts, answers)


class SconePromptEncoder(SconeSFTEncoder):
    def encode_texts(self, prompts: list[str], answers: list[str]) -> Examples:
        return Examples({"input_ids": encode_prompts(self.engine, prompts)})


class SconeDataModule(EditorDataModule):
    """Reads a folder of `<domain>-<train|dev|test>.tsv`. Each example asks for the state after one step of a row.

    Args:
        mode: `editor` gives the history as an editor text, and `sft` gives the batches of an instruction task.
        domains: Which of alchemy, scene and tangrams to read. By default all that the source has.
        samples_per_sequence: The most steps to take from a row, chosen by `seed`. None takes all.
        min_step: The first step that may be chosen, counted from 1.
        max_step: The last step that may be chosen.
        state_in_prompt: In the sft mode, put the state before the step on a line above the utterance.
    """

    mode: Literal["editor", "sft"] = "editor"
    domains: list[str] | None = None
    samples_per_sequence: int | None = 3
    min_step: int = 2
    max_step: int | None = None
    state_in_prompt: bool = False

    @property
    def causal(self) -> bool:  # type: ignore[override]
        return self.mode == "sft"

    @property
    def loss_per_example(self) -> bool:  # type: ignore[override]
        return not self.causal

    def check_options(self) -> None:
        super().check_options()
        check_choice("mode", self.mode, "editor", "sft")
        for domain in self._domains:
            check_choice("an item of domains", domain, *DOMAINS)
        check_count("samples_per_sequence", self.samples_per_sequence)
        check_count("min_step", self.min_step or 0)
        check_count("max_step", self.max_step, least=self.min_step)
        options_of_other_mode = _EDITOR_OPTIONS if self.causal else ("state_in_prompt",)
        for name in options_of_other_mode:
            if getattr(self, name):
                raise DataError(f'{name} has no effect with mode="{self.mode}". Leave it out, or change the mode.')

    def sources_in(self, given: SourceLike) -> list[Source]:
        return [SconeSource(source, self._domains) for source in super().sources_in(given)]

    def make_encoder(self) -> Encoder:
        if self.causal:
            return SconeSFTEncoder({}, self._steps, self._only_domain, self.state_in_prompt)
        return SconeEncoder(self.limits, self._steps, self._only_domain)

    def make_prompt_encoder(self) -> Encoder | None:
        return SconePromptEncoder({}, self._steps, self._only_domain, self.state_in_prompt) if self.causal else None

    def make_view(self, selection: Selection, split: str) -> View:
        if self.causal:
            return ExampleView(selection, LengthLimit(self.length_limit, self.overflow or "drop"))
        return super().make_view(selection, split)

    def make_collator(self, sampler: Sampler) -> Collator:
        return DataModule.make_collator(self, sampler) if self.causal else super().make_collator(sampler)

    @property
    def _domains(self) -> list[str]:
        return [self.domains] if isinstance(self.domains, str) else list(self.domains or ())

    @property
    def _only_domain(self) -> str | None:
        return self._domains[0] if len(self._domains) == 1 else None

    @property
    def _steps(self) -> Steps:
        return Steps(self.min_step, self.max_step, self.samples_per_sequence, self.seed)

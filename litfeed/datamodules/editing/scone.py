"""SCONE: instructions that change a small world, with its state after each one."""

import copy
import csv
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from litfeed.collators import Collator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.base.catalog import Catalog
from litfeed.datamodules.editing.editor import Edit, EditorDataModule, EditorEncoder, Limits
from litfeed.datamodules.editing.scone_states import DOMAINS, describe
from litfeed.digests import digest
from litfeed.errors import DataError, check_choice, check_count, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.preparation import FILE, Encoder
from litfeed.samplers import Sampler
from litfeed.sources import Part, ReadOptions, Row, Source
from litfeed.sources.file import File
from litfeed.sources.source import OPTIONS
from litfeed.sources.tables import read_tsv, read_unquoted_tsv
from litfeed.splits import ExampleView, Selection, View
from litfeed.tokenization.answers import encode_answers, encode_prompts

log = logging.getLogger(__name__)

_DOMAIN = re.compile("|".join(DOMAINS))
_STANDARD_NAME = re.compile(r"(.*-(?:train|dev|test))\.tsv")
_EDITOR_OPTIONS = ("editor_max_length", "target_max_length", "target_padding_side", "pad_to_max_length")


def domain_of(file: str) -> str | None:
    """The domain that a file's name, or else its folder's, holds."""
    named = _DOMAIN.findall("/".join(file.lower().replace("\\", "/").split("/")[-2:]))
    return named[-1] if named else None


class SconeSource(Source):
    """A source's files of some domains. They are chosen before a slice or a limit counts rows."""

    def __init__(self, source: Source, domains: list[str]) -> None:
        super().__init__(**{name: getattr(source, name) for name in OPTIONS})
        self.domains = domains

    def _own_splits(self, memo: Path, refresh: bool) -> dict[str, list[Part]]:
        splits = super()._own_splits(memo, refresh)
        found = {domain_of(part.name) for parts in splits.values() for part in parts}
        if self.domains and None not in found and (missing := set(self.domains) - found):
            raise DataError(
                f"{self.label} has no file of {min(missing)}. Add {min(missing)}-train.tsv, or change domains."
            )
        chosen = {name: [self._unquoted(part) for part in self._wanted(parts)] for name, parts in splits.items()}
        return {name: parts for name, parts in chosen.items() if parts}

    def _wanted(self, parts: list[Part]) -> list[Part]:
        parts = [part for part in parts if domain_of(part.name) in (None, *(self.domains or DOMAINS))]
        stems = tuple(found[1] for part in parts if (found := _STANDARD_NAME.fullmatch(part.name)))
        copies = [part for part in parts if part.name.startswith(stems) and not _STANDARD_NAME.fullmatch(part.name)]
        for part in copies if self.data_files is None else ():
            log.warning("%s is not read: it looks like a second version. To read it, set data_files.", part.name)
            parts.remove(part)
        return parts

    def _unquoted(self, part: Part) -> Part:
        """A quote in an utterance is text, unless `format` says otherwise."""
        if self.format is None and isinstance(part, File) and part.reader is read_tsv:
            part = copy.copy(part)
            part.reader, part.digest = read_unquoted_tsv, digest(part.digest, "unquoted")
        return part


class Steps(NamedTuple):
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

    def reading(self) -> ReadOptions:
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
            raise Drop(f"fewer steps than min_step={self.steps.first}")
        return lines

    def chosen(self, lines: list[str]) -> list[int]:
        """Where the chosen steps' states are. The row and the seed alone decide, so adding rows changes no other."""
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
    state_in_prompt: bool
    prompts_only: bool

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        chosen = [(row, lines, at) for row, lines in enumerate(records) for at in self.chosen(lines)]
        bos = (self.engine.bos_id is None and self.tokenizer.bos_token) or ""  # unless it is added anyway
        prompts = [bos + "\n".join(lines[at - 1 - self.state_in_prompt : at]) + "\n" for _, lines, at in chosen]
        rows = {ROW: np.array([row for row, _, _ in chosen])}
        if self.prompts_only:
            return Examples({"input_ids": encode_prompts(self.engine, prompts), **rows})
        return Examples(encode_answers(self.engine, prompts, [lines[at] for _, lines, at in chosen]).columns | rows)


@dataclass(kw_only=True, eq=False, repr=False)
class SconeDataModule(EditorDataModule):
    """A folder of `<domain>-<train|dev|test>.tsv`. Each example asks for the state after one step of a row."""

    mode: Literal["editor", "sft"] = "editor"
    """Give the history as an editor text, or give an instruction task's batches."""
    domains: list[str] | None = None
    """Which of alchemy, scene and tangrams are read. By default all that the source has."""
    samples_per_sequence: int | None = 3
    """The most steps taken from a row, chosen by `seed`. None takes all."""
    min_step: int = 2
    """The first step that may be chosen, from 1."""
    max_step: int | None = None
    """The last step that may be chosen."""
    state_in_prompt: bool = False
    """In the sft mode, put the state before the step on a line above the utterance."""

    def __post_init__(self) -> None:
        self.domains = [self.domains] if isinstance(self.domains, str) else self.domains
        super().__post_init__()

    def make_catalog(self) -> Catalog:
        catalog = super().make_catalog()
        catalog.sources = [SconeSource(source, self.domains or []) for source in catalog.sources]
        return catalog

    @property
    def causal(self) -> bool:  # type: ignore[override]
        return self.mode == "sft"

    def check_options(self) -> None:
        super().check_options()
        check_choice("mode", self.mode, "editor", "sft")
        for domain in self.domains or ():
            check_choice("an item of domains", domain, *DOMAINS)
        check_count("samples_per_sequence", self.samples_per_sequence)
        check_count("min_step", self.min_step or 0)
        check_count("max_step", self.max_step, least=self.min_step)
        for name in _EDITOR_OPTIONS if self.causal else ("state_in_prompt",):
            if getattr(self, name):
                raise DataError(f'{name} has no effect with mode="{self.mode}". Leave it out, or change the mode.')

    def make_encoder(self, prompts_only: bool = False) -> Encoder:
        steps = Steps(self.min_step, self.max_step, self.samples_per_sequence, self.seed)
        only_domain = self.domains[0] if self.domains and len(self.domains) == 1 else None
        if self.causal:
            return SconeSFTEncoder(Limits(), steps, only_domain, self.state_in_prompt, prompts_only)
        return SconeEncoder(self.limits, steps, only_domain)

    def make_prompt_encoder(self) -> Encoder | None:
        return self.make_encoder(prompts_only=True) if self.causal else None

    def make_view(self, selection: Selection, split: str) -> View:
        if self.causal:
            return ExampleView(selection, self.length_limit, self.overflow or "drop")
        return super().make_view(selection, split)

    def make_collator(self, sampler: Sampler) -> Collator:
        return DataModule.make_collator(self, sampler) if self.causal else super().make_collator(sampler)

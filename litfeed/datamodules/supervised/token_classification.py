"""Words and their tags."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from litfeed.datamodules.base.catalog import Catalog
from litfeed.datamodules.supervised.base import ClassesDataModule, absence
from litfeed.datamodules.supervised.labels import Label, Labels, label_columns, read_list, read_tags
from litfeed.datamodules.supervised.labels.vocabulary import split_tag
from litfeed.datamodules.supervised.views import FIRST_WORD, LABELLED, WORD_STARTS, TagView
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.layouts.columns import TAGGING
from litfeed.layouts.missing import is_missing, is_null
from litfeed.preparation import Encoder, MissingField
from litfeed.preparation.encoder import pack
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.sources import Row
from litfeed.splits import Selection, View
from litfeed.store import Store
from litfeed.tokenization.inputs import Inputs, call_settings
from litfeed.tokenization.words import encode_words, window_starts


class Sentence(NamedTuple):
    words: list[str]
    tags: Label | None
    absence: str


@dataclass
class TokenClassificationEncoder(Encoder):
    schema = TAGGING

    limit: int | None = None
    add_prefix_space: bool = False
    tokenizer_settings: Any = None

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.engine, self.limit)

    def optional_fields(self) -> tuple[str, ...]:
        return ("tags",)

    def read(self, row: Row) -> Sentence:
        if "words" not in row:
            hint = 'Name it with columns={"words": "<column>"}. If the file has a word a line, set format="conll".'
            raise MissingField("words", hint=hint if list(row) == ["text"] else "")
        if is_missing(row["words"]):
            raise Drop("no words", "empty")
        if (words := read_list(row["words"])) is None and isinstance(row["words"], str):
            words = row["words"].split()
        if words is None or not (kinds := set(map(type, words))) <= {str, int, float, type(None)}:
            raise DataError(f'"words" is {excerpt(row["words"])}; expected a list of texts.')
        if not words:
            raise Drop("no words", "empty")
        if kinds != {str} and any(gaps := list(map(is_null, words))):
            raise DataError(f"word {gaps.index(True) + 1} is missing; expected a list of texts.")
        tags = read_tags(row.get("tags"))
        if tags and len(tags.names) != len(words):
            raise DataError(f"there are {len(words)} words and {len(tags.names)} tags.")
        return Sentence(words if kinds == {str} else list(map(str, words)), tags, absence(row, "tags"))

    def key(self, record: Sentence) -> bytes:
        return pack(record.words)

    def encode(self, records: list[Sentence], events: RowEvents) -> Examples:
        bounds = offsets_of([len(record.words) for record in records])
        words = self._words(records, bounds, events)
        starts = self._windows(records, bounds, words.offsets)
        rows = bounds.searchsorted(starts, "right") - 1
        edges = np.append(starts, bounds[-1])
        examples = self.inputs.frame(Ragged(words.values, words.offsets[edges]))
        shifts = examples.ids.offsets[:-1] + self.inputs.lead - words.offsets[starts]
        is_first = np.zeros(len(examples.ids.values), bool)
        is_first[words.offsets[:-1] + shifts.repeat(np.diff(edges))] = True
        firsts, tags = starts - bounds[rows], [records[row].tags for row in rows.tolist()]
        for window in np.flatnonzero(np.diff(edges) < np.diff(bounds)[rows]).tolist():
            events.remark(int(rows[window]), f"longer than max_length={self.limit}, so in several windows")
            if whole := tags[window]:
                tags[window] = whole._replace(
                    names=whole.names[firsts[window] : edges[window + 1] - bounds[rows[window]]]
                )
        examples.columns |= {WORD_STARTS: examples.ids.with_values(is_first), FIRST_WORD: firsts, ROW: rows}
        labelled = np.array([label is not None for label in tags])
        return Examples(examples.columns | label_columns(tags) | {LABELLED: labelled})

    def _words(self, records: list[Sentence], bounds: Array, events: RowEvents) -> Ragged:
        texts = list(chain.from_iterable(record.words for record in records))
        words, erased = encode_words(self.control_tokens, texts, " " * self.add_prefix_space)
        for row in np.flatnonzero(Ragged(erased, bounds).reduce(np.add)).tolist():
            events.remark(row, "a word that the tokenizer erases became the unknown token")
        for row, record in enumerate(records):
            if record.absence:
                events.remark(row, record.absence)
        if (room := self.inputs.room) is None or words.lengths.max() <= room:
            return words
        for row in np.flatnonzero(Ragged(words.lengths > room, bounds).reduce(np.add)).tolist():
            events.cut(row, f"one word is longer than max_length={self.limit}")
        return words.cut(stop=room)

    def _windows(self, records: list[Sentence], bounds: Array, offsets: Array) -> Array:
        """The first word of each window. An entity is not parted if it can be helped, so that it is scored once."""
        starts, room = [bounds[:-1]], self.inputs.room or offsets[-1]
        for row in np.flatnonzero(np.diff(offsets[bounds]) > room).tolist():
            words, tags, _ = records[row]
            inside = [split_tag(tag)[0] in ("I", "E", "L") for tag in tags.names] if tags else [False] * len(words)
            own = window_starts(offsets[bounds[row] : bounds[row + 1] + 1], room, inside)
            starts.append(bounds[row] + np.fromiter(own, np.int64))
        return np.unique(np.concatenate(starts))


@dataclass(kw_only=True, eq=False, repr=False)
class TokenClassificationDataModule(ClassesDataModule):
    """Each word's tag is on its first token. A long sentence becomes several windows, so no word is lost."""

    overflows = ()
    label_field = "tags"

    add_prefix_space: bool = True
    """Put a space before each word where the tokenizer would run them together, as GPT-2's and RoBERTa's do."""

    def make_catalog(self) -> Catalog:
        catalog = super().make_catalog()
        catalog.sources = [source.with_default_format("conll") for source in catalog.sources]  # such as eng.train
        return catalog

    def make_encoder(self) -> Encoder:
        spaced = self.add_prefix_space and self._runs_words_together()
        return TokenClassificationEncoder(self.length_limit, spaced, call_settings(self.engine))

    def find_labels(self, stores: list[Store]) -> Labels:
        return Labels.find(stores, self.given["label_names"], None, tags=True)

    def make_labelled_view(self, selection: Selection) -> View:
        return TagView(selection, self.labels)

    def _runs_words_together(self) -> bool:
        return self.engine.tokenizer.decode(self.engine.encode(["a", "b"]).values.tolist()) == "ab"

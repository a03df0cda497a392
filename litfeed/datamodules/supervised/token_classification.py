"""Words and their tags."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from litfeed.columns import Column
from litfeed.datamodules.supervised.base import ClassesDataModule, SupervisedEncoder
from litfeed.datamodules.supervised.labels import Label, Labels, label_columns, read_list, read_tags
from litfeed.datamodules.supervised.labels.stored import LABEL_KINDS
from litfeed.datamodules.supervised.labels.vocabulary import split_tag
from litfeed.datamodules.supervised.views import FIRST_WORD, LABELLED, WORD_STARTS, TagView
from litfeed.errors import DataError, excerpt
from litfeed.events import Drop, RowEvents
from litfeed.examples import ROW, Examples
from litfeed.kinds import PerToken
from litfeed.layouts.columns import TAGGING
from litfeed.layouts.missing import is_missing, is_null
from litfeed.preparation import Encoder, MissingField
from litfeed.preparation.encoder import pack
from litfeed.ragged import Array, Ragged, offsets_of
from litfeed.samplers import EqualLabelsSampler, Sampler
from litfeed.sources import Row, Source, SourceLike
from litfeed.splits import Selection, View
from litfeed.splits.overflow import TOO_LONG
from litfeed.store import Store
from litfeed.tokenization.inputs import InputEncoder, call_settings
from litfeed.tokenization.words import encode_words, window_starts


class Sentence(NamedTuple):
    words: list[str]
    tags: Label | None
    lacking: str
    """See `SupervisedEncoder.columns_if_lacking`."""


@dataclass
class TokenClassificationEncoder(SupervisedEncoder):
    schema = TAGGING
    outputs = {WORD_STARTS: PerToken(), **LABEL_KINDS}

    limit: int | None = None
    add_prefix_space: bool = False
    tokenizer_settings: tuple[Any, ...] = ()
    """Only for the cache key."""

    @cached_property
    def inputs(self) -> InputEncoder:
        return InputEncoder(self.engine, self.limit)

    def optional_fields(self) -> tuple[str, ...]:
        return ("tags",)

    def read(self, row: Row) -> Sentence:
        if "words" not in row:
            hint = 'Name it with columns={"words": "<column>"}. If the file has a word a line, set format="conll".'
            raise MissingField("words", hint=hint if list(row) == ["text"] else "")
        if is_missing(row["words"]):
            raise Drop("no words", "empty")
        words = read_list(row["words"])
        if words is None and isinstance(row["words"], str):
            words = row["words"].split()
        kinds = set(map(type, words or ()))
        if words is None or not kinds <= {str, int, float, type(None)}:
            raise DataError(f'"words" is {excerpt(row["words"])}; expected a list of texts.')
        if not words:
            raise Drop("no words", "empty")
        if kinds != {str} and any(gaps := list(map(is_null, words))):
            raise DataError(f"word {gaps.index(True) + 1} is missing; expected a list of texts.")
        tags = read_tags(row.get("tags"))
        if tags and len(tags.names) != len(words):
            raise DataError(f"there are {len(words)} words and {len(tags.names)} tags.")
        return Sentence(words if kinds == {str} else list(map(str, words)), tags, self.columns_if_lacking(row, "tags"))

    def key(self, record: Sentence) -> bytes:
        return pack(record.words)

    def encode(self, records: list[Sentence], events: RowEvents) -> Examples:
        # Words are numbered through the whole chunk. Each window, which is one example, is a run of them.
        sentence_starts = offsets_of([len(record.words) for record in records])
        words = self._words(records, sentence_starts, events)
        first_words = self._windows(records, sentence_starts, words.offsets)
        rows = sentence_starts.searchsorted(first_words, "right") - 1
        edges = np.append(first_words, sentence_starts[-1])
        word_counts, first_in_sentence = np.diff(edges), first_words - sentence_starts[rows]
        examples = self.inputs.frame(Ragged(words.values, words.offsets[edges]))
        shifts = examples.ids.offsets[:-1] + self.inputs.num_leading_special - words.offsets[first_words]
        starts_word = np.zeros(len(examples.ids.values), bool)
        starts_word[words.offsets[:-1] + shifts.repeat(word_counts)] = True
        tags = [records[row].tags for row in rows.tolist()]
        for window in np.flatnonzero(word_counts < np.diff(sentence_starts)[rows]).tolist():
            events.remark(int(rows[window]), f"longer than max_length={self.limit}, so in several windows", TOO_LONG)
            if sentence_tags := tags[window]:
                first = first_in_sentence[window]
                tags[window] = sentence_tags._replace(names=sentence_tags.names[first : first + word_counts[window]])
        columns: dict[str, Column] = {
            WORD_STARTS: examples.ids.with_values(starts_word),
            FIRST_WORD: first_in_sentence,
            ROW: rows,
        }
        labelled = np.array([label is not None for label in tags])
        return examples.with_columns(columns | label_columns(tags) | {LABELLED: labelled})

    def _words(self, records: list[Sentence], bounds: Array, events: RowEvents) -> Ragged:
        texts = list(chain.from_iterable(record.words for record in records))
        words, erased = encode_words(self.control_tokens, texts, " " * self.add_prefix_space)
        for row in np.flatnonzero(Ragged(erased, bounds).reduce(np.add)).tolist():
            events.remark(row, "a word that the tokenizer erases became the unknown token", "unknown_word")
        self.remark_on_lacking(records, events)
        if (room := self.inputs.max_text_tokens) is None or words.lengths.max() <= room:
            return words
        for row in np.flatnonzero(Ragged(words.lengths > room, bounds).reduce(np.add)).tolist():
            events.cut(row, f"one word is longer than max_length={self.limit}", TOO_LONG)
        return words.cut(stop=room)

    def _windows(self, records: list[Sentence], bounds: Array, offsets: Array) -> Array:
        """Return the first word of each window. Entities are kept whole where possible, to be scored once."""
        starts, room = [bounds[:-1]], self.inputs.max_text_tokens or offsets[-1]
        for row in np.flatnonzero(np.diff(offsets[bounds]) > room).tolist():
            words, tags, _ = records[row]
            inside = [split_tag(tag)[0] in ("I", "E", "L") for tag in tags.names] if tags else [False] * len(words)
            own = window_starts(offsets[bounds[row] : bounds[row + 1] + 1], room, inside)
            starts.append(bounds[row] + np.fromiter(own, np.int64))
        return np.unique(np.concatenate(starts))


class TokenClassificationDataModule(ClassesDataModule):
    """Each word's tag is on its first token. A long sentence becomes several windows, so no word is lost.

    Args:
        overflow: Not used, as a long sentence becomes several windows.
        add_prefix_space: Put a space before each word where the tokenizer would run words together, as GPT-2's and
            RoBERTa's do.

    Example:
        data = TokenClassificationDataModule("train.conll", "distilbert/distilbert-base-uncased")
    """

    overflows = ()
    label_field = "tags"

    add_prefix_space: bool = True

    def sources_in(self, given: SourceLike) -> list[Source]:
        return [source.with_default_format("conll") for source in super().sources_in(given)]  # such as eng.train

    def budget_sampler(self, max_tokens: int | None) -> Sampler:
        return EqualLabelsSampler(max_tokens)

    def make_encoder(self) -> Encoder:
        spaced = self.add_prefix_space and self._runs_words_together()
        return TokenClassificationEncoder(self.length_limit, spaced, call_settings(self.engine))

    def find_labels(self, stores: list[Store]) -> Labels:
        return Labels.find(stores, self.given["label_names"], None, tags=True)

    def make_labelled_view(self, selection: Selection) -> View:
        return TagView(selection, self.labels)

    def _runs_words_together(self) -> bool:
        return self.engine.tokenizer.decode(self.engine.encode(["a", "b"]).values.tolist()) == "ab"

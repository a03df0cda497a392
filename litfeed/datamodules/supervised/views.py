"""Views of examples that may lack their labels: such rows can be predicted on, and nothing else."""

from collections.abc import Sequence

import numpy as np

from litfeed.datamodules.supervised.labels import MULTI_LABEL, REGRESSION, Labels
from litfeed.datamodules.supervised.labels.numbering import number_classes, unlabelled_scores
from litfeed.datamodules.supervised.labels.stored import KEYS, VALUE, names_in
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvent
from litfeed.examples import IGNORE, LABEL_WEIGHTS, Column, Examples
from litfeed.ragged import Array, Ragged
from litfeed.splits.selection import Selection
from litfeed.splits.view import ExampleView

LABELLED = "_labelled"
REPEAT = "_repeat"
"""Whether an example has the input of the one before it, with another target."""
WORD_STARTS, FIRST_WORD = "word_starts", "first_word"


class InputView(ExampleView):
    """The inputs alone, each once."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self._columns.pop("labels", None)
        if REPEAT in self.store.examples.columns:
            self.keep(~self.store.examples.numbers(REPEAT)[self.indices])


class LabelledView(ExampleView):
    """The examples that have labels. The others are counted."""

    def __init__(self, selection: Selection, streams: Sequence[str] = ("input_ids",)) -> None:
        super().__init__(selection, streams=streams)
        self.drop_unlabelled(~self.store.examples.numbers(LABELLED)[self.indices])

    def drop_unlabelled(self, unlabelled: Array) -> None:
        if unlabelled.any():
            event = RowEvent("dropped", "other", "no label")
            self.events[event] = np.union1d(self.events.get(event, self.rows[:0]), self.rows[unlabelled])
            self.keep(~unlabelled)


class ClassView(LabelledView):
    """`labels` is a class's number, a flag for each class, or a value."""

    def __init__(self, selection: Selection, labels: Labels) -> None:
        super().__init__(selection)
        self.labels = labels
        if labels.problem_type == REGRESSION:
            unlabelled, gaps = unlabelled_scores(labels, self.store)
            self.guesses += [f'the label {excerpt(gap)} is taken for "no label"' for gap in gaps]
            self.drop_unlabelled(unlabelled[self.indices])
            self._check()
            return
        self._check()
        self._numbering = number_classes(labels, self.store, self.indices)
        self.guesses += self._numbering.guesses
        if (self._numbering.numbers == IGNORE).any():
            keys = self.store.examples.ragged(KEYS).take(self.indices)
            classes = keys.with_values(self._numbering.of(keys.values) != IGNORE).reduce(np.add)
            self.drop_unlabelled((keys.lengths > 0) & (classes == 0))

    def take(self, indices: Array) -> Examples:
        examples = super().take(indices)
        examples.columns["labels"] = self._labels(self.indices[indices], examples)
        return examples

    def _labels(self, chosen: Array, examples: Examples) -> Column:
        if self.labels.problem_type == REGRESSION:
            return self.store.examples.numbers(VALUE)[chosen].astype(np.float32)
        keys = self.store.examples.ragged(KEYS)
        if self.labels.problem_type != MULTI_LABEL:
            return self._numbering.of(keys.values[keys.offsets[chosen]])
        flags = self._flags(keys.take(chosen), self.store.examples.ragged(LABEL_WEIGHTS).take(chosen))
        return Ragged(flags.ravel(), np.arange(len(chosen) + 1) * flags.shape[1])

    def _flags(self, keys: Ragged, weights: Ragged) -> Array:
        rows, classes = np.arange(len(keys)).repeat(keys.lengths), self._numbering.of(keys.values)
        values, is_soft = np.ones(len(rows), np.float32), (weights.lengths > 0).repeat(keys.lengths)
        values[is_soft] = weights.values
        if self._numbering.two_flags:
            values, classes = np.where(is_soft, values, classes), np.where(is_soft, classes, keys.positions())
        flags, known = np.zeros((len(keys), len(self.labels.names)), np.float32), classes != IGNORE
        flags[rows[known], classes[known]] = values[known]
        return flags

    def _check(self) -> None:
        stored, kind = self.store.examples, self.labels.problem_type
        unfit = (stored.ragged(KEYS).lengths != 1) & (kind != MULTI_LABEL)
        unfit |= (stored.ragged(LABEL_WEIGHTS).lengths > 0) & (kind != MULTI_LABEL)
        if kind == REGRESSION:
            unfit |= ~np.isfinite(stored.numbers(VALUE))
        if len(wrong := self.indices[unfit[self.indices]][:1]):
            names = [name for name, _ in names_in(self.store, wrong).values()]
            raise DataError(
                f"{self.store.place(self.store.rows[wrong[0]])}: the label is "
                f"{excerpt(names[0] if len(names) == 1 else names)}, but {kind} takes one "
                f"{'number' if kind == REGRESSION else 'class'}. Fix the row, or set problem_type."
            )


class TagView(ClassView):
    """`labels` has each word's tag on its first token."""

    def _labels(self, chosen: Array, examples: Examples) -> Column:
        del examples.columns[FIRST_WORD]
        starts = examples.ragged(WORD_STARTS).values
        del examples.columns[WORD_STARTS]
        tags = np.full(len(starts), IGNORE)
        tags[starts] = self._numbering.of(self.store.examples.ragged(KEYS).take(chosen).values)
        return examples.ids.with_values(tags)

    def _check(self) -> None:
        """The encoder has seen to one tag a word."""

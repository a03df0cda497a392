"""Views of examples that may lack their labels: such rows can be predicted on, and nothing else."""

import numpy as np

from litfeed.datamodules.supervised.labels import MULTI_LABEL, REGRESSION, Labels
from litfeed.datamodules.supervised.labels.numbering import number_classes, unlabelled_scores
from litfeed.datamodules.supervised.labels.stored import KEYS, LABEL_WEIGHTS, VALUE, names_in
from litfeed.errors import DataError, excerpt
from litfeed.events import RowEvent
from litfeed.examples import Examples
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Ragged
from litfeed.splits.selection import Selection
from litfeed.splits.view import ExampleView

LABELLED = "_labelled"
"""Whether an example has a label."""
REPEAT = "_repeat"
"""Whether an example has the input of the one before it, with another target."""
WORD_STARTS = "word_starts"
"""Per token, whether it is the first of a word."""
FIRST_WORD = "first_word"
"""The position in its sentence of a window's first word."""


class InputView(ExampleView):
    """The inputs alone, each once."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        if "labels" in self.served.columns and len(self):
            self.served = self.served.without(["labels"])
            self.lengths = self.stream_lengths()["input_ids"]
        if REPEAT in self.store.examples.columns:
            self.keep(~self.store.examples.numbers(REPEAT)[self.indices])


class LabelledView(ExampleView):
    """The examples that have labels. The others are counted."""

    def __init__(self, selection: Selection) -> None:
        super().__init__(selection)
        self.drop_unlabelled(~self.store.examples.numbers(LABELLED)[self.indices])

    def drop_unlabelled(self, unlabelled: Array) -> None:
        if unlabelled.any():
            self.add_event(RowEvent("dropped", "no_label", "no label"), self.rows[unlabelled])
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
            self.check_labels()
            return
        self.check_labels()
        self._numbering = number_classes(labels, self.store, self.indices)
        self.guesses += self._numbering.guesses
        if (self._numbering.numbers == IGNORE).any():
            keys = self.store.examples.ragged(KEYS).take(self.indices)
            classes = keys.with_values(self._numbering.lookup(keys.values) != IGNORE).reduce(np.add)
            self.drop_unlabelled((keys.lengths > 0) & (classes == 0))

    def take(self, indices: Array) -> Examples:
        examples = super().take(indices)
        examples.columns["labels"] = self._labels(self.indices[indices])
        return examples

    def _labels(self, chosen: Array) -> Array:
        if self.labels.problem_type == REGRESSION:
            return self.store.examples.numbers(VALUE)[chosen].astype(np.float32)
        keys = self.store.examples.ragged(KEYS)
        if self.labels.problem_type != MULTI_LABEL:
            return self._numbering.lookup(keys.values[keys.offsets[chosen]])
        return self._flags(keys.take(chosen), self.store.examples.ragged(LABEL_WEIGHTS).take(chosen))

    def _flags(self, keys: Ragged, weights: Ragged) -> Array:
        """Return `[examples, classes]`: 1 for each class that an example has, or its weight if the label is soft."""
        rows, classes = np.arange(len(keys)).repeat(keys.lengths), self._numbering.lookup(keys.values)
        values, is_soft = np.ones(len(rows), np.float32), (weights.lengths > 0).repeat(keys.lengths)
        values[is_soft] = weights.values
        if self._numbering.two_flags:
            values, classes = np.where(is_soft, values, classes), np.where(is_soft, classes, keys.positions())
        flags, known = np.zeros((len(keys), len(self.labels.names)), np.float32), classes != IGNORE
        flags[rows[known], classes[known]] = values[known]
        return flags

    def check_labels(self) -> None:
        """Refuse a label that does not suit the kind of problem."""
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

    def __init__(self, selection: Selection, labels: Labels) -> None:
        super().__init__(selection, labels)
        if len(self):
            self.targets = self.store.examples.ragged(KEYS).lengths[self.indices]

    def take(self, indices: Array) -> Examples:
        examples = LabelledView.take(self, indices)
        starts_word = examples.ragged(WORD_STARTS).values
        tags = np.full(len(starts_word), IGNORE)
        tags[starts_word] = self._numbering.lookup(self.store.examples.ragged(KEYS).take(self.indices[indices]).values)
        examples.columns["labels"] = examples.ids.with_values(tags)
        return examples.without((FIRST_WORD, WORD_STARTS))

    def check_labels(self) -> None:
        """The Encoder has seen to one tag a word."""

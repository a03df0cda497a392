"""What a task's token ids and labels mean, and one pass that counts them as the model would get them."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from litfeed.datamodules import DataModule, VisionChatDataModule
from litfeed.datamodules.chat import ChatDataModule, SpanEncoder
from litfeed.datamodules.supervised.labels import REGRESSION
from litfeed.datamodules.vision_chat.collator import IMAGES
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.kinds import IGNORE, FixedArray, PerToken, Scalar
from litfeed.ragged import Array, Ragged
from litfeed.splits import View

_TOKENS_AT_ONCE = 1 << 18


class TokenInfo:
    """What the numbers in a task's examples stand for.

    Attributes:
        class_names: The task's classes or tags. Empty if it has none.
        span_masks: The columns that mark the named spans of a chat.
        internal_columns: The columns that only the task's collator can read, and that are not worth showing.
        unknown_id: None if the unknown token is also the BOS, EOS or pad token, and so is no sign of a fault.
    """

    def __init__(self, data: DataModule) -> None:
        self.tokenizer = tokenizer = data.engine.tokenizer
        self.class_names = _class_names(data)
        self.span_masks = _span_masks(data)
        self.internal_columns = {IMAGES} if isinstance(data, VisionChatDataModule) else set()
        self.bos_id = data.engine.bos_id
        other_ids = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id)
        self.unknown_id: int | None = None if tokenizer.unk_token_id in other_ids else tokenizer.unk_token_id
        template = str(getattr(data, "chat_template", None) or tokenizer.chat_template or "")
        self._control_ids = [
            token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.strip() and token.content in template)
        ]

    def is_control(self, ids: Array) -> Array:
        """Return which ids are special tokens, or added tokens that the chat template writes."""
        return np.isin(ids, self._control_ids)

    def decode(self, ids: Array) -> str:
        return self.tokenizer.decode(ids[ids >= 0].tolist(), clean_up_tokenization_spaces=False)

    def class_name(self, number: int) -> str:
        return self.class_names[number] if 0 <= number < len(self.class_names) else str(number)

    def classes_in(self, examples: Examples) -> Array | None:
        """Return the class numbers of all the examples, end to end; None unless `labels` holds an example's classes."""
        if not self.class_names or "labels" not in examples.columns:
            return None
        kind = examples.kind("labels")
        if isinstance(kind, Scalar):
            return examples.numbers("labels")
        if isinstance(kind, FixedArray):  # a flag or a weight for each class
            return np.nonzero(examples.numbers("labels") > 0)[1]
        return None


def _class_names(data: DataModule) -> list[str]:
    with contextlib.suppress(DataError):  # rows to predict on name no classes
        if getattr(data, "problem_type", None) != REGRESSION:
            return [str(name) for name in getattr(data, "label_names", None) or ()]
    return []


def _span_masks(data: DataModule) -> set[str]:
    if not isinstance(data, ChatDataModule) or data.encoder is not None:
        return set()
    encoder = data.make_encoder()
    return set(encoder.outputs) if isinstance(encoder, SpanEncoder) else set()


def label_columns(examples: Examples) -> dict[str, str]:
    """Return, for each stream that has labels, the column that holds them.

    That is `labels`, or else a column with one value a token that is padded with -100. Where `labels` is itself a
    stream, as in seq2seq, it is its own labels.
    """
    found: dict[str, str] = {}
    for name in examples.columns:
        kind, stream = examples.kind(name), examples.stream_of(name)
        if stream is None or examples.ragged(name).values.ndim > 1:
            continue
        if name == "labels":
            found[stream] = name
        elif isinstance(kind, PerToken) and kind.pad == IGNORE:
            found.setdefault(stream, name)
    return found


class TokenCounts:
    """Counts over every token of a view. Each array has one number an example.

    Attributes:
        lengths: The tokens in each stream.
        trained: The tokens that have a label.
        unknown: The unknown tokens.
        unstopped: The answers that end with no control token.
        doubled_bos: The streams that start with two BOS tokens.
        classes: How often each class or tag occurs in the whole view.
        has_token_labels: Whether the task labels tokens. If not, `trained` means nothing.
    """

    def __init__(self, view: View, info: TokenInfo) -> None:
        self.view, self._info = view, info
        self.lengths: defaultdict[str, Array] = defaultdict(lambda: np.zeros(len(view), np.int32))
        self.trained, self.unknown, self.unstopped, self.doubled_bos = np.zeros((4, len(view)), np.int32)
        self.classes: Counter[int] = Counter()
        self.has_token_labels = False
        for block in blocks_of(view):
            examples = view.take(block)
            self._count_ids(examples, block)
            self._count_labels(examples, block)

    @property
    def total(self) -> int:
        return sum(int(lengths.sum()) for lengths in self.lengths.values())

    def _count_ids(self, examples: Examples, block: Array) -> None:
        unknown_id, bos_id = self._info.unknown_id, self._info.bos_id
        for stream in examples.streams():
            ids = examples.ragged(stream)
            self.lengths[stream][block] = ids.lengths
            if unknown_id is not None:
                self.unknown[block] += _count_per_example(ids, np.flatnonzero(ids.values == unknown_id))
            if bos_id is not None:
                self.doubled_bos[block] += ids.opens_with(bos_id) & ids.cut(1, 2).opens_with(bos_id)

    def _count_labels(self, examples: Examples, block: Array) -> None:
        if (classes := self._info.classes_in(examples)) is not None:
            self._count_classes(classes)
        for stream, name in label_columns(examples).items():
            self.has_token_labels = True
            labels = examples.ragged(name)
            is_trained = labels.values != IGNORE
            self.trained[block] += labels.with_values(is_trained).reduce(np.add)
            if self._info.class_names:
                self._count_classes(labels.values[is_trained])
            else:
                ends = self._ends_without_stop(examples.ragged(stream).values, labels, is_trained)
                self.unstopped[block] += _count_per_example(labels, ends)

    def _ends_without_stop(self, ids: Array, labels: Ragged, is_trained: Array) -> Array:
        """Return the position of the last token of each answer that does not end with a control token."""
        next_is_trained = np.append(is_trained[1:], False)
        next_is_trained[labels.offsets[1:][labels.lengths > 0] - 1] = False
        ends = np.flatnonzero(is_trained & ~next_is_trained)
        ends = ends[labels.values[ends] == ids[ends]]  # other labels are not text that the model learns to write
        # Some templates put a line feed after the token that ends a turn.
        before_ends = np.where(next_is_trained[ends - 1], ends - 1, ends)
        return ends[~(self._info.is_control(ids[ends]) | self._info.is_control(ids[before_ends]))]

    def _count_classes(self, classes: Array) -> None:
        distinct, counts = np.unique(classes.astype(np.int64), return_counts=True)
        self.classes.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def blocks_of(view: View) -> Iterator[Array]:
    """Yield the indices of a view's examples, in blocks that are small enough to take at once."""
    if len(view):
        starts = np.flatnonzero(np.diff(view.lengths.cumsum() // _TOKENS_AT_ONCE)) + 1
        yield from np.split(np.arange(len(view)), starts)


def stack_lengths(views_lengths: Sequence[Mapping[str, Array]]) -> Array:
    """Return the lengths by stream of several views as one array, `[stream, example]`. A missing stream counts 0."""
    views_lengths = [lengths for lengths in views_lengths if lengths]
    streams = dict.fromkeys(stream for lengths in views_lengths for stream in lengths)
    blocks = []
    for lengths in views_lengths:
        zeros = np.zeros_like(next(iter(lengths.values())))
        blocks.append(np.array([lengths.get(stream, zeros) for stream in streams]))
    return np.concatenate(blocks, axis=1) if blocks else np.zeros((1, 0), np.int32)


def _count_per_example(column: Ragged, positions: Array) -> Array:
    """Return how many of these ascending positions among the column's values lie in each example."""
    return np.diff(positions.searchsorted(column.offsets))

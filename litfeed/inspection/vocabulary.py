"""What a task's numbers mean: which ids are control tokens, and what kind of thing `labels` holds."""

import contextlib
from typing import Literal

import numpy as np

from litfeed.datamodules import DataModule
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.kinds import IGNORE
from litfeed.ragged import Array, Ragged

LabelKind = Literal["inline", "target", "tags", "class", "classes", "number"]


class Vocabulary:
    def __init__(self, data: DataModule) -> None:
        self.tokenizer = tokenizer = data.engine.tokenizer
        self.label_names: list[str] = []
        with contextlib.suppress(DataError):  # rows to predict on name no classes
            self.label_names = [str(name) for name in getattr(data, "label_names", None) or ()]
        template = str(getattr(data, "chat_template", None) or tokenizer.chat_template or "")
        self.control = [
            token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.strip() and token.content in template)
        ]
        self.bos = data.engine.bos_id
        others = (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id)
        self.unknown: int | None = None if tokenizer.unk_token_id in others else tokenizer.unk_token_id

    def is_control(self, ids: Array) -> Array:
        return np.isin(ids, self.control)

    def label_kind(self, examples: Examples) -> LabelKind | None:
        """`inline` labels repeat the ids that are trained; a `target` is a text of its own."""
        if (labels := examples.columns.get("labels")) is None:
            return None
        if not isinstance(labels, Ragged):
            if labels.ndim > 1:
                return "classes"
            return "number" if labels.dtype.kind == "f" else "class"
        if labels.values.dtype.kind in "fb":
            return None
        if "labels" not in examples.per_token():
            return "target"
        if self.label_names:
            return "tags"
        return "inline" if ((labels.values == examples.ids.values) | (labels.values == IGNORE)).all() else "target"

    def label(self, number: int) -> str:
        return self.label_names[number] if 0 <= number < len(self.label_names) else str(number)


def labels_of(stream: str) -> str:
    """The name of the labels that would run along a column of tokens."""
    return stream.replace("input_ids", "labels")


def streams(examples: Examples, kind: LabelKind | None) -> dict[str, Ragged]:
    """The columns that hold tokens."""
    return {name: examples.ragged(name) for name in examples.streams()}

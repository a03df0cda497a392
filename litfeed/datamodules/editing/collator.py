"""Two streams of tokens, each padded its own way."""

from typing import Literal

import torch

from litfeed.collators.base import Collator
from litfeed.collators.padding import PaddingCollator
from litfeed.examples import Examples

EDITOR, TARGET = "editor_input_ids", "target_input_ids"

Side = Literal["left", "right"]


class EditorCollator(Collator):
    """Pads the editor text, the target and `labels` apart.

    Args:
        editor_side: The side on which editor texts are padded.
        target_side: By default left where there are `labels`, which then follow the target directly; else right.
        editor_length: Pad the editor text to this fixed width.
        target_length: Pad the target to this fixed width.
        pad_token_id: By default the tokenizer's pad token, or else its EOS.
    """

    def __init__(
        self,
        *,
        editor_side: Side = "right",
        target_side: Side | None = None,
        editor_length: int | None = None,
        target_length: int | None = None,
        pad_token_id: int | None = None,
    ) -> None:
        self.editor_side, self.target_side = editor_side, target_side
        self.editor_length, self.target_length, self.pad_token_id = editor_length, target_length, pad_token_id

    def collate(self, examples: Examples) -> dict[str, torch.Tensor]:
        target_side = self.target_side or ("left" if "labels" in examples.columns else "right")
        editor, target = examples.per_token(EDITOR), examples.per_token(TARGET)
        others = [name for name in examples.columns if name not in editor and name not in target]
        groups: list[tuple[list[str], Side, int | None]] = [
            (editor, self.editor_side, self.editor_length),
            (target, target_side, self.target_length),
            (others, "right", None),
        ]
        batch: dict[str, torch.Tensor] = {}
        for names, side, length in groups:
            group = Examples({name: examples.columns[name] for name in names}, examples.kinds)
            batch |= PaddingCollator(side=side, length=length, pad_token_id=self.pad_token_id).collate(group)
        return batch

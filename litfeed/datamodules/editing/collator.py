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
        target_side: By default left where there are `labels`, which then follow the target directly; else right.
        editor_length: Pad the editor text to this fixed width.
        target_length: Pad the target to this fixed width.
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
        others = dict(examples.columns)
        target_side = self.target_side or ("left" if "labels" in others else "right")
        groups: list[tuple[Examples, Side, int | None]] = [
            (Examples({EDITOR: others.pop(EDITOR)}), self.editor_side, self.editor_length),
            (Examples({TARGET: others.pop(TARGET)}), target_side, self.target_length),
            (Examples(others), "right", None),
        ]
        batch: dict[str, torch.Tensor] = {}
        for group, side, length in groups:
            batch |= PaddingCollator(side=side, length=length, pad_token_id=self.pad_token_id).collate(group)
        return batch

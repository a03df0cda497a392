"""Answers that were preferred, and answers that were not."""

from typing import Literal

from litfeed.chat import TemplateOptions
from litfeed.collators import Collator, PackingCollator, PaddingCollator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.instruction.styles import check_style
from litfeed.datamodules.preference.collator import PairCollator
from litfeed.datamodules.preference.encoder import MIXED_KINDS, PreferenceEncoder
from litfeed.datamodules.preference.view import PairView
from litfeed.errors import DataError
from litfeed.preparation import Encoder
from litfeed.samplers import Sampler
from litfeed.splits import Selection, Split, View


class PreferenceDataModule(TemplateOptions, DataModule):
    """Batches of the chosen rows and then the rejected rows, with labels on the answers. A pair is never parted.

    Rows of one answer and a true or false `label` give ordinary batches with that `label`.

    Args:
        max_length: The most tokens in each side of a pair. By default the tokenizer's own limit.
        style: For rows of text: `chat`, `alpaca`, `plain` or a format string, as in InstructionDataModule.
        separator: The text between prompt and answer in the plain style, as in InstructionDataModule.
        reasoning: Whether to `keep` the reasoning in the answers and score it, or to `drop` it.

    Example:
        data = PreferenceDataModule("pairs.jsonl", "HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens=4096)
    """

    loss_per_example = True

    style: str | None = None
    separator: str | None = None
    reasoning: Literal["keep", "drop"] = "keep"

    def check_options(self) -> None:
        super().check_options()
        check_style(self.style)

    def make_encoder(self) -> Encoder:
        chat = self.chat_options(history="single")  # a side is one sequence, also when its answer takes several turns
        return PreferenceEncoder(chat, self.style, self.separator)

    def make_view(self, selection: Selection, split: str) -> View:
        if "label" in selection.store.examples.columns:
            return super().make_view(selection, split)
        return PairView(selection, self.overflow_policy, packed=self.sampler_for(split).packs)

    def make_splits(self, predicting: bool) -> dict[str, Split]:
        splits = super().make_splits(predicting)
        for split in splits.values():
            for view in split.views:
                if type(view) is not type(split.views[0]):
                    raise DataError(f"{view.store.source} is of another kind than the sources before it. {MIXED_KINDS}")
        return splits

    def make_collator(self, sampler: Sampler) -> Collator:
        return PackingCollator() if sampler.packs else PaddingCollator()

    def collator_for(self, split: str) -> Collator:
        return PairCollator(super().collator_for(split))

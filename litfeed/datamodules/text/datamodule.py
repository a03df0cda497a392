"""Plain text, for pretraining."""

from typing import Literal

from litfeed.collators import Collator, PaddingCollator
from litfeed.collators.masked_lm import MaskedLMCollator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.text.encoder import TOKENIZED, TextEncoder
from litfeed.datamodules.text.framed import Frame, FramedView
from litfeed.errors import DataError, check_choice, check_count
from litfeed.preparation import Encoder
from litfeed.samplers import Sampler
from litfeed.splits import Selection, Splitter, View, WindowView
from litfeed.tokenization import Engine

_DEFAULT_WINDOW = 2048


def _closing_id(engine: Engine) -> int | None:
    """Return the token that the tokenizer puts after a text, if it puts one."""
    encoded = engine.tokenizer("a", return_special_tokens_mask=True)
    return encoded["input_ids"][-1] if encoded["special_tokens_mask"][-1] else None


class TextDataModule(DataModule):
    """Documents joined with EOS and cut into windows of `max_length`. No token is lost.

    With a `MaskedLMCollator`, each window is framed as the tokenizer frames a text: `[CLS] … [SEP]`.

    Args:
        max_length: The tokens in a window. By default 2,048, or the tokenizer's limit if that is less.
        overflow: Not used, as a long document becomes several windows.
        documents: How much of a plain-text file makes one document.
        join: Whether windows run across documents. By default text is joined, and rows of `input_ids` are not.
        stride: How far each window of validation and test moves on, for perplexity with context. Every token is still
            scored once.
        add_bos: Start each document with BOS, where the tokenizer adds one.
        add_eos: End each document with EOS.

    Example:
        data = TextDataModule("corpus/*.jsonl", "distilbert/distilgpt2", max_length=1024, val_size=0.01)
    """

    causal = True
    overflows = ()

    documents: Literal["file", "line", "paragraph"] = "file"
    join: bool | None = None
    stride: int | None = None
    add_bos: bool = True
    add_eos: bool = True

    def check_options(self) -> None:
        super().check_options()
        check_choice("documents", self.documents, "file", "line", "paragraph")
        check_count("stride", self.stride)

    @property
    def length_limit(self) -> int:
        return self.max_length or min(_DEFAULT_WINDOW, self.engine.limit or _DEFAULT_WINDOW)

    @property
    def is_masked(self) -> bool:
        return isinstance(self.collator, MaskedLMCollator)

    def make_encoder(self) -> Encoder:
        if self.is_masked:
            return TextEncoder(self.documents, False, self.add_eos, _closing_id(self.engine))
        return TextEncoder(self.documents, self.add_bos, self.add_eos)

    def make_prompt_encoder(self) -> Encoder | None:
        return None if self.is_masked else TextEncoder(self.documents, self.add_bos, add_eos=False)

    def make_splitter(self) -> Splitter:
        return Splitter(self.split_seed, self.shuffle_split, window=self.length_limit)

    def make_view(self, selection: Selection, split: str) -> View:
        width = self.length_limit
        if self.stride and self.stride > width:
            raise DataError(f"stride={self.stride} would skip tokens between windows of {width}. Lower it.")
        stored, predicting = selection.store.examples, split == "predict"
        if "input_ids" not in stored.columns:
            raise DataError("Windows are cut from input_ids, which the Encoder does not give. Use DataModule instead.")
        is_tokenized = TOKENIZED in stored.columns
        joins = not is_tokenized if self.join is None else self.join
        stride = None if split in ("train", "predict") else self.stride
        if not self.is_masked:
            return WindowView(selection, width, stride, joins and not predicting, labelled=not predicting)
        if width < 3:
            raise DataError(f"max_length={width} leaves no room between a window's special tokens. Raise it.")
        frame = Frame(self.engine.bos_id if self.add_bos else None, _closing_id(self.engine))
        return FramedView(selection, width, stride, joins and not predicting, frame, may_hold_opener=is_tokenized)

    def make_collator(self, sampler: Sampler) -> Collator:
        if self.is_masked:  # asked only when a packing sampler has no use for the given collator
            raise DataError("Masked-LM batches cannot be packed. Use TokenBudgetSampler or BucketSampler.")
        return super().make_collator(sampler)

    def collator_for(self, split: str) -> Collator:
        return PaddingCollator() if split == "predict" and self.is_masked else super().collator_for(split)

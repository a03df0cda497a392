"""Conversations about images."""

import importlib.util
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import transformers

from litfeed.chat import ChatOptions
from litfeed.collators import Collator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.chat import describe_growth
from litfeed.datamodules.vision_chat.collator import ImageCollator
from litfeed.datamodules.vision_chat.encoder import VisionChatEncoder, VisionPromptEncoder
from litfeed.errors import DataError
from litfeed.images import refuse_text_outputs
from litfeed.preparation import Encoder
from litfeed.splits import Split
from litfeed.tokenization import Engine


class VisionChatDataModule(ChatOptions, DataModule):
    """Trains the assistant's turns of chats with images.

    Args:
        tokenizer: The model's processor, or its name or folder.
        overflow: How to handle chats over `max_length`: `whole_turns` (the default) cuts after the last turn that
            fits; or `drop` or `error`.
        image_root: The folder that relative image paths start from. By default the data file's, or else the working
            folder.
        image_kwargs: Settings for the image processor, such as `size` or `do_image_splitting`.

    Example:
        data = VisionChatDataModule("chats.jsonl", "HuggingFaceTB/SmolVLM-256M-Instruct", num_workers=4)
    """

    causal = True
    overflows = ("whole_turns", "drop", "error")

    image_root: str | os.PathLike[str] | None = None
    image_kwargs: dict[str, Any] | None = None

    @cached_property
    def engine(self) -> Engine:
        if importlib.util.find_spec("PIL") is None:
            raise DataError('VisionChatDataModule needs Pillow. Install litfeed with its "vision" extra.')
        given: Any = self.tokenizer
        if isinstance(given, str | os.PathLike):
            try:
                given = transformers.AutoProcessor.from_pretrained(given, mistral_format=False)
            except (OSError, ValueError, ImportError) as error:
                raise DataError(
                    f'The processor "{given}" did not load: {str(error).strip().splitlines()[0]}\n'
                    "Give a vision model's name or folder, and install litfeed[vision]."
                ) from error
        if not (hasattr(given, "image_processor") and getattr(given, "image_token", None)):
            raise DataError(
                f"tokenizer is a {type(given).__name__}, which has no image token and image processor. "
                "Give the processor of a vision chat model, or its name."
            )
        refuse_text_outputs(given, {"labels", "position_ids"}.intersection(getattr(given, "model_input_names", ())))
        return Engine(given)

    def make_encoder(self) -> Encoder:
        return self._configured(VisionChatEncoder)

    def make_prompt_encoder(self) -> Encoder:
        return self._configured(VisionPromptEncoder)

    def remarks(self, train: Split) -> Iterable[str]:
        return describe_growth(train)

    def collator_for(self, split: str) -> Collator:
        collator = super().collator_for(split)
        if collator.packs:
            raise DataError("Chats with images cannot be packed. Use TokenBudgetSampler or BucketSampler.")
        return ImageCollator(collator, self.image_kwargs or {})

    def _configured(self, encoder_class: type[VisionChatEncoder]) -> Encoder:
        root = None if self.image_root is None else os.fspath(self.image_root)
        return encoder_class(self.chat_options(), self.image_kwargs or {}, root)

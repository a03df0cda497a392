"""Conversations about images."""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import transformers

from litfeed.chat import Chat, ChatOptions, ChatReader
from litfeed.chat.rows import read_row
from litfeed.chat.vision import VisionTokenizer, place_images
from litfeed.collators import Collator
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.base.summary import describe_growth
from litfeed.datamodules.vision_chat.collator import IMAGES, ImageCollator
from litfeed.errors import DataError
from litfeed.events import RowEvents
from litfeed.examples import CUTS, ROW, TRAINED, Examples
from litfeed.images import Image, fault_since, read_image
from litfeed.layouts.columns import VISION_CHAT
from litfeed.preparation import FILE, Encoder
from litfeed.ragged import Ragged, offsets_of
from litfeed.sources import Row
from litfeed.splits import Split
from litfeed.store import Store
from litfeed.tokenization import Engine

_FILES = "_files"


class ChatWithImages(NamedTuple):
    chat: Chat
    images: list[Image]


@dataclass
class VisionChatEncoder(Encoder):
    schema = VISION_CHAT
    reads_path = True

    options: ChatOptions
    image_kwargs: dict[str, Any]
    image_root: str | None = None
    prompts_only: bool = False

    @cached_property
    def chats(self) -> VisionTokenizer:
        return VisionTokenizer(self.engine, self.options, self.image_kwargs)

    @cached_property
    def reader(self) -> ChatReader:
        return self.options.reader(self.engine, self.leftovers, self.prompts_only, media=True)

    def optional_fields(self) -> tuple[str, ...]:
        return ("completion",) if self.prompts_only else ()

    def read(self, row: Row) -> ChatWithImages:
        chat = read_row(self.reader, row, needs_answer=not self.prompts_only)
        folders = [Path(self.image_root).expanduser()] if self.image_root else [Path(row[FILE]).parent, Path()]
        return ChatWithImages(*place_images(chat, row.get("images"), lambda value: read_image(value, folders)))

    def key(self, record: ChatWithImages) -> bytes:
        return super().key([record.chat, [image.digest for image in record.images]])

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        encode = self.chats.encode_prompts if self.prompts_only else self.chats.encode
        if not len(examples := encode([record.chat for record in records], events)):
            return examples
        rows, columns = examples.numbers(ROW), examples.columns
        listed, files = {}, {}
        for row in set(rows.tolist()):
            images = records[row].images
            counts = self.chats.token_counts(records[row].chat)
            listed[row] = [(image.source, count) for image, count in zip(images, counts, strict=False)]
            files[row] = [(image.source, image.digest, image.stamp) for image in images if image.stamp]
        columns[IMAGES], columns[_FILES] = (_packed([each[row] for row in rows.tolist()]) for each in (listed, files))
        if (bos := self.engine.bos_id) is not None:  # unlike a tokenizer, a processor adds it if the template does not
            lacking = ~examples.ids.opens_with(bos)
            columns["input_ids"] = examples.ids.prepend(bos, lacking)
            if not self.prompts_only:
                cuts = examples.ragged(CUTS)
                columns[CUTS] = cuts.with_values(cuts.values + lacking.repeat(cuts.lengths))
                columns[TRAINED] = examples.ragged(TRAINED).prepend(False, lacking)
        if not self.prompts_only:  # with train_on="all" too, no model writes an image
            examples.ragged(TRAINED).values[examples.ids.values == self.chats.image_id] = False
        return examples


def _packed(values: list[Any]) -> Ragged:
    packed = list(map(msgspec.msgpack.encode, values))
    return Ragged(np.frombuffer(b"".join(packed), np.uint8), offsets_of(list(map(len, packed))))


def _faults(store: Store) -> Iterator[str]:
    for row, files in zip(store.rows, store.examples.ragged(_FILES), strict=True):
        for path, *known in msgspec.msgpack.decode(files.data):
            if fault := fault_since(path, *known):
                yield f'{store.place(row)}: the image "{path}" {fault} since the data was prepared.'


@dataclass(kw_only=True, eq=False, repr=False)
class VisionChatDataModule(ChatOptions, DataModule):
    """Trains the assistant's turns of chats with images. `tokenizer` is the model's processor, or its name."""

    causal = True
    overflows = ("whole_turns", "drop", "error")

    image_root: str | os.PathLike[str] | None = None
    """The folder that relative image paths start from. By default the data file's, or else the working folder."""
    image_kwargs: dict[str, Any] | None = None
    """Settings for the image processor, such as `size` or `do_image_splitting`."""

    @cached_property
    def engine(self) -> Engine:
        if importlib.util.find_spec("PIL") is None:
            raise DataError('VisionChatDataModule needs Pillow. Install litfeed with its "vision" extra.')
        given = self.tokenizer
        if isinstance(given, str | os.PathLike):
            try:
                given = transformers.AutoProcessor.from_pretrained(given)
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
        return Engine(given)

    def make_encoder(self, prompts_only: bool = False) -> Encoder:
        root = None if self.image_root is None else os.fspath(self.image_root)
        return VisionChatEncoder(self.chat_options(), self.image_kwargs or {}, root, prompts_only)

    def make_prompt_encoder(self) -> Encoder:
        return self.make_encoder(prompts_only=True)

    def remarks(self, train: Split) -> Iterable[str]:
        return describe_growth(train)

    def wrap_collator(self, collator: Collator) -> Collator:
        if collator.packs:
            raise DataError("Chats with images cannot be packed. Use TokenBudgetSampler or BucketSampler.")
        return ImageCollator(collator, lambda: self.engine.processor, self.image_kwargs or {})

    def check_store(self, store: Store) -> None:
        """The cache key covers the rows, and not the files that they name."""
        if _FILES in store.examples.columns and (fault := next(_faults(store), None)):
            raise DataError(f"{fault}\nRestore it, or set rebuild=True to prepare the data as it is now.")

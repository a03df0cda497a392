"""Chats with images to examples. The cache holds where each image is, and not its pixels."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from litfeed.chat import Chat, ChatReader
from litfeed.chat.vision import VisionTokenizer, place_images
from litfeed.columns import make_column
from litfeed.datamodules.chat import TemplateEncoder
from litfeed.datamodules.vision_chat.collator import IMAGES
from litfeed.errors import DataError
from litfeed.events import RowEvents
from litfeed.examples import CUTS, ROW, TRAINED, Examples
from litfeed.images import Image, describe_change, read_image
from litfeed.kinds import Bytes
from litfeed.layouts.columns import VISION_CHAT
from litfeed.preparation import FILE
from litfeed.sources import Row
from litfeed.store import Store

_FILES = "_files"
"""Per example, as MessagePack: the path, hash and stamp of each image file, by which a change is noticed."""


class ChatWithImages(NamedTuple):
    chat: Chat
    images: list[Image]


@dataclass
class VisionChatEncoder(TemplateEncoder):
    schema = VISION_CHAT
    reads_path = True
    outputs = {IMAGES: Bytes(), _FILES: Bytes()}

    image_kwargs: dict[str, Any]
    image_root: str | None = None

    @cached_property
    def chats(self) -> VisionTokenizer:
        return VisionTokenizer(self.engine, self.options, self.image_kwargs)

    @cached_property
    def reader(self) -> ChatReader:
        return self.options.reader(self.engine, self.leftovers, untrained=not self.has_answers, media=True)

    def read(self, row: Row) -> ChatWithImages:
        chat = self.read_chat(row)
        folders = [Path(self.image_root).expanduser()] if self.image_root else [Path(row[FILE]).parent, Path()]
        return ChatWithImages(*place_images(chat, row.get("images"), lambda value: read_image(value, folders)))

    def key(self, record: ChatWithImages) -> bytes:
        return super().key([record.chat, [image.digest for image in record.images]])

    def encode(self, records: list[Any], events: RowEvents) -> Examples:
        examples = self.encode_chats([record.chat for record in records], events)
        if not len(examples):
            return examples
        examples = self._with_bos(self._with_images(examples, records))
        if self.has_answers:  # with train_on="all" too, no model writes an image
            examples.ragged(TRAINED).values[examples.ids.values == self.chats.image_id] = False
        return examples

    def check_cached(self, store: Store) -> None:
        """The cache key covers the rows, and not the image files that they name."""
        if _FILES not in store.examples.columns:
            return
        for row, files in zip(store.rows, store.examples.ragged(_FILES), strict=True):
            for path, digest, stamp in msgspec.msgpack.decode(files.data):
                if fault := describe_change(path, digest, stamp):
                    raise DataError(
                        f'{store.place(row)}: the image "{path}" {fault} since the data was prepared.\n'
                        "Restore it, or set rebuild=True to prepare the data as it is now."
                    )

    def _with_images(self, examples: Examples, records: list[ChatWithImages]) -> Examples:
        rows, pack = examples.numbers(ROW).tolist(), msgspec.msgpack.encode
        sources, files = {}, {}
        for row in set(rows):
            chat, images = records[row]
            counts = self.chats.token_counts(chat)
            sources[row] = pack([(image.source, count) for image, count in zip(images, counts, strict=False)])
            files[row] = pack([(image.source, image.digest, image.stamp) for image in images if image.stamp])
        by_row = {IMAGES: sources, _FILES: files}
        return examples.with_columns(
            {name: make_column(name, [values[row] for row in rows], Bytes()) for name, values in by_row.items()}
        )

    def _with_bos(self, examples: Examples) -> Examples:
        """Unlike a tokenizer, a processor adds BOS if the template does not."""
        bos = self.engine.bos_id
        if bos is None:
            return examples
        lacking = ~examples.ids.opens_with(bos)
        examples.columns["input_ids"] = examples.ids.prepend(bos, lacking)
        if self.has_answers:
            cuts = examples.ragged(CUTS)
            examples.columns[CUTS] = cuts.with_values(cuts.values + lacking.repeat(cuts.lengths))
            examples.columns[TRAINED] = examples.ragged(TRAINED).prepend(False, lacking)
        return examples


class VisionPromptEncoder(VisionChatEncoder):
    has_answers = False

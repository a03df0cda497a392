"""Text batches with their images, which are read and processed here and nowhere stored."""

from collections.abc import Callable
from typing import Any, Self

import msgspec
import numpy as np

from litfeed.collators.base import Collator, CollatorContext
from litfeed.collators.wrapping import WrappingCollator
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.images import image_token_id, open_image, process

IMAGES = "images"
"""Per example, as MessagePack: the path or bytes of each image, and how many image tokens it takes."""

_TOKEN_TYPES = ("token_type_ids", "mm_token_type_ids")


class ImageCollator(WrappingCollator):
    """Adds what the processor makes of the examples' images to the batch of `inner`."""

    processor: Any

    def __init__(self, inner: Collator, load_processor: Callable[[], Any], options: dict[str, Any]) -> None:
        super().__init__(inner)
        self.load_processor, self.options = load_processor, options

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        collator.processor = vars(collator).pop("load_processor")()  # workers get the processor, not what loads it
        return collator

    def collate(self, examples: Examples) -> Any:
        ids, token = examples.ids, image_token_id(self.processor)
        columns = {name: column for name, column in examples.columns.items() if name != IMAGES}
        counts = ids.with_values(ids.values == token).reduce(np.add).tolist()
        images = [_within(listed, count) for listed, count in zip(examples.ragged(IMAGES), counts, strict=True)]
        made = process(self.processor, images, self.options)
        own_ids = made.pop("input_ids")
        if [own.count(token) for own in own_ids] != counts:
            raise DataError("An image no longer takes the tokens that it took when it was prepared. Set rebuild=True.")
        made.pop("attention_mask", None)
        for name in made.keys() & _TOKEN_TYPES:  # a token's type goes by its id
            types = np.concatenate(made.pop(name)).astype(np.int64)
            is_typed = np.isin(ids.values, np.concatenate(own_ids)[types > 0])
            columns[name] = ids.with_values(is_typed * types.max())
        batch = self.inner.collate(Examples(columns))
        batch.update(made)
        return batch


def _within(listed: Any, tokens: int) -> list[Any]:
    """An example that ends before its chat does has only the first images."""
    images = []
    for source, count in msgspec.msgpack.decode(listed.data):
        if (tokens := tokens - count) >= 0:
            images.append(open_image(source))
    return images

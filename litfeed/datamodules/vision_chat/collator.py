"""Text batches with their images, which are read and processed here and nowhere stored."""

from collections.abc import Iterable
from typing import Any, Self

import msgspec
import numpy as np

from litfeed.collators.base import Collator, CollatorContext
from litfeed.collators.wrapping import WrappingCollator
from litfeed.errors import DataError
from litfeed.examples import Examples
from litfeed.images import TOKEN_TYPES, image_token_id, open_image, process
from litfeed.kinds import PerToken

IMAGES = "images"
"""Per example, as MessagePack: the path or bytes of each image, and how many image tokens it takes."""


class ImageCollator(WrappingCollator):
    """Adds what the processor makes of the examples' images to the batch of `inner`."""

    processor: Any

    def __init__(self, inner: Collator, options: dict[str, Any]) -> None:
        super().__init__(inner)
        self.options = options

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        collator.processor = context.processor
        return collator

    def collate(self, examples: Examples) -> Any:
        ids, token = examples.ids, image_token_id(self.processor)
        counts = ids.with_values(ids.values == token).reduce(np.add).tolist()
        images = [_open_images(listed, count) for listed, count in zip(examples.ragged(IMAGES), counts, strict=True)]
        made = process(self.processor, images, self.options)
        own_ids = made.pop("input_ids")
        if [own.count(token) for own in own_ids] != counts:
            raise DataError("An image no longer takes the tokens that it took when it was prepared. Set rebuild=True.")
        made.pop("attention_mask", None)
        self._refuse_overwriting(made, examples.columns.keys() - {IMAGES})
        for name in made.keys() & TOKEN_TYPES:  # a token's type goes by its id
            types = np.concatenate(made.pop(name)).astype(np.int64)
            is_typed = np.isin(ids.values, np.concatenate(own_ids)[types > 0])
            examples = examples.with_columns({name: ids.with_values(is_typed * types.max())}, {name: PerToken()})
        batch = self.inner.collate(examples.without([IMAGES]))
        self._refuse_overwriting(made, batch)
        batch.update(made)
        return batch

    def _refuse_overwriting(self, made: dict[str, Any], keys: Iterable[str]) -> None:
        if shared := sorted(made.keys() & keys):
            raise DataError(
                f'{type(self.processor).__name__} gives "{shared[0]}", which the batch has already. If it is a kept '
                "column, copy it to another name with `transform` and keep that. Otherwise use another processor."
            )


def _open_images(listed: Any, tokens: int) -> list[Any]:
    """Open the images that fill this many image tokens. An example that ends before its chat has only the first."""
    images = []
    for source, count in msgspec.msgpack.decode(listed.data):
        tokens -= count
        if tokens >= 0:
            images.append(open_image(source))
    return images

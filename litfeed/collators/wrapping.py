"""A task's own step around whichever collator the user chose."""

from typing import Self

from litfeed.collators.base import Collator, CollatorContext
from litfeed.errors import DataError


class WrappingCollator(Collator):
    """Adds a task's own step to another collator. A subclass defines `collate`, and leaves the layout to `inner`."""

    def __init__(self, inner: Collator) -> None:
        if inner.cuts or inner.height or getattr(inner, "as_tuple", False):
            raise DataError(
                f"This {type(inner).__name__} would leave out tokens or columns that the task needs. "
                "Leave collator unset, or use a PaddingCollator that gives dicts."
            )
        self.inner = inner
        self.packs, self.keeps_labels, self.seeded = inner.packs, inner.keeps_labels, inner.seeded

    def bound(self, context: CollatorContext) -> Self:
        collator = super().bound(context)
        collator.inner = self.inner.bound(context)
        return collator

"""A DataModule's collator, for trainers that form their own batches from `DataModule.dataset`."""

from collections.abc import Sequence
from typing import Any

from litfeed.collators.base import Collator
from litfeed.errors import DataError
from litfeed.examples import Example, Examples
from litfeed.kinds import Bytes, Tokens


class RowCollator:
    """Turns rows of `DataModule.dataset` into the batch that the DataModule's own loader makes of them.

    Args:
        collator: The DataModule's collator, bound.
        sample: Some examples of the split. A dataset's rows do not say what kind each column is, and these do.
    """

    def __init__(self, collator: Collator, sample: Examples) -> None:
        if collator.packs:
            raise DataError(
                f"{type(collator).__name__} would pack another trainer's batches, for a model that nobody has checked "
                "to keep packed examples apart. Leave sampler and collator unset; that trainer forms its own batches."
            )
        self.collator = collator
        self.kinds = {name: sample.kind(name) for name in sample.columns}
        inputs = [name for name, kind in self.kinds.items() if isinstance(kind, Tokens | Bytes) and not kind.kept]
        self.required = set(inputs)
        """A trainer may remove the other columns, as a model that does not name them has no use for them."""

    def __call__(self, rows: Sequence[Example]) -> Any:
        if missing := sorted(self.required - rows[0].keys()):
            raise DataError(
                f'The rows to collate have no "{missing[0]}". Give the trainer data.dataset() and '
                "remove_unused_columns=False."
            )
        kinds = {name: kind for name, kind in self.kinds.items() if name in rows[0]}
        return self.collator.collate(Examples.from_dicts(rows, kinds))

"""What a task decides. A new task overrides some of these, and no Lightning hook."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from litfeed.collators import Collator, PackingCollator, PaddingCollator
from litfeed.datamodules.base.options import Options
from litfeed.errors import DataError
from litfeed.preparation import Encoder
from litfeed.samplers import Sampler, TokenBudgetSampler
from litfeed.sources import Part, Source
from litfeed.splits import ExampleView, Selection, Split, View
from litfeed.splits.selection import Splitter
from litfeed.store import Store
from litfeed.tokenization import Engine


@dataclass(eq=False, repr=False)
class Task(Options):
    causal: ClassVar[bool] = False
    """Whether `labels` are those of a causal LM, so that batches can be packed and carry `num_items_in_batch`."""
    overflows: ClassVar[tuple[str, ...]] = ("drop", "truncate", "error")
    """What `overflow` may be, the default first."""

    @cached_property
    def engine(self) -> Engine:
        """`engine.tokenizer` is the loaded tokenizer."""
        if self.tokenizer is None:
            raise DataError("No tokenizer was given. Set tokenizer to a model name, a folder or a tokenizer object.")
        return Engine(self.tokenizer)

    @property
    def length_limit(self) -> int | None:
        return self.max_length or self.engine.limit

    @property
    def window(self) -> int | None:
        """The length of the windows, for a task that cuts documents into them."""
        return None

    def make_encoder(self) -> Encoder:
        raise DataError(f"{type(self).__name__} has no Encoder. Set encoder, or use the DataModule of a task.")

    def make_prompt_encoder(self) -> Encoder | None:
        """For a task that predicts by generating: the Encoder of prompts alone."""
        return None

    def make_parts(self, source: Source, split: str, parts: list[Part]) -> Sequence[Part]:
        """What is encoded of one split of a source."""
        return parts

    def make_splitter(self) -> Splitter:
        return Splitter(self.split_seed, self.shuffle_split)

    def make_view(self, selection: Selection, split: str) -> View:
        return ExampleView(selection, self.length_limit, self.overflow or self.overflows[0])

    def default_sampler(self) -> Sampler:
        return TokenBudgetSampler()

    def make_collator(self, sampler: Sampler) -> Collator:
        if sampler.packs and not self.causal:
            raise DataError(f"{type(self).__name__} cannot be packed. Use TokenBudgetSampler or BucketSampler.")
        return PackingCollator() if sampler.packs else PaddingCollator()

    def make_prompt_collator(self) -> Collator | None:
        """For a task whose predictions need a collator of their own, as prompts that a model continues do."""
        return PaddingCollator(side="left") if self.causal else None

    def wrap_collator(self, collator: Collator) -> Collator:
        """For a task that has a step of its own around whichever collator was chosen."""
        return collator

    def check_store(self, store: Store) -> None:
        """Raise a `DataError` if something that the cached examples refer to has changed."""

    def remarks(self, train: Split) -> Iterable[str]:
        """Lines for the log, when fitting starts."""
        return ()

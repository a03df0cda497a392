"""Which sampler and collator each split gets."""

from dataclasses import dataclass
from functools import cached_property

from litfeed.collators import Collator, CollatorContext
from litfeed.collators.base import FunctionCollator
from litfeed.datamodules.base.task import Task
from litfeed.errors import DataError, excerpt
from litfeed.samplers import BucketSampler, RandomSampler, Sampler, SourceOrderSampler, TokenBudgetSampler
from litfeed.splits import Split

_FIXED_WIDTH = 2048


@dataclass(eq=False, repr=False)
class Batching(Task):
    @cached_property
    def splits(self) -> dict[str, Split]:
        """What `setup` has made."""
        return {}

    def check_batching(self) -> None:
        """Refuse at once a sampler and a collator that cannot work together."""
        for split in ("train", "validation"):
            self.wrap_collator(self._choose_collator(split, self.sampler_for(split)))

    def sampler_for(self, split: str) -> Sampler:
        sampler = self._train_sampler() if split == "train" else self.eval_sampler or self._train_sampler()
        if split != "predict" or (not sampler.packs and (self.eval_sampler or self.row_ids or not sampler.shuffle)):
            return sampler
        # Predictions can be matched to their rows only by their order.
        if batch_size := getattr(sampler, "batch_size", None):
            return RandomSampler(batch_size, shuffle=False)
        return SourceOrderSampler(getattr(sampler, "max_tokens", None))

    def collator_for(self, split: str) -> Collator:
        sampler = self.sampler_for(split)
        collator = self.make_prompt_collator() if split == "predict" else None
        collator = self.wrap_collator(collator or self._choose_collator(split, sampler))
        # A tokenizer's own limit can be far too wide to pad every batch to.
        longest = max([_FIXED_WIDTH, *(int(found.lengths.max()) for found in self.splits.values())])
        width = self.max_length or min(self.length_limit or longest, longest)
        return collator.bound(
            CollatorContext(self.engine.tokenizer, self.engine.pad_id, self.length_limit, sampler, width)
        )

    def _train_sampler(self) -> Sampler:
        if self.batch_size or self.max_tokens:
            return BucketSampler(self.batch_size) if self.batch_size else TokenBudgetSampler(self.max_tokens)
        wanted = self.collator.default_sampler() if isinstance(self.collator, Collator) else None
        return self.sampler or wanted or self.default_sampler()

    def _choose_collator(self, split: str, sampler: Sampler) -> Collator:
        if (given := self.collator) is None:
            return self.make_collator(sampler)
        if not isinstance(given, Collator):
            if not callable(given) or isinstance(given, type):
                raise DataError(f"collator is {excerpt(given)}; expected a Collator object or a function.")
            return FunctionCollator(given)
        name = type(given).__name__
        if given.causal_only and not self.causal:
            raise DataError(
                f"{name} is for next-token labels, which {type(self).__name__} does not have. Leave collator unset."
            )
        given.check(sampler)
        if given.packs or not sampler.packs:
            return given
        if split != "train":  # only the evaluation sampler packs
            return self.make_collator(sampler)
        raise DataError(
            f"{type(sampler).__name__} lays examples end to end, which {name} does not. "
            "Leave collator unset, or use PackingCollator."
        )

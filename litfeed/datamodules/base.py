"""The base of every DataModule: the common options, the hooks that a task overrides, and Lightning's hooks."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn, Self

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.trainer.states import TrainerFn, TrainerStatus
from lightning.pytorch.utilities import rank_zero_info, rank_zero_warn

from litfeed.batches import real_rows
from litfeed.collators import CollateFunction, Collator, CollatorContext, PackingCollator, PaddingCollator
from litfeed.collators.base import as_collator
from litfeed.collators.rows import RowCollator
from litfeed.datamodules import checks
from litfeed.datamodules.hyperparameters import PlainHyperparameters
from litfeed.datamodules.secrets import hide_secrets
from litfeed.digests import digest
from litfeed.errors import DataError, check_choice, check_count
from litfeed.in_trainer import LoaderHooks, TrainerLoader
from litfeed.loading import DataIdentity, EpochOrder, Loader, Placement, Schedule
from litfeed.options import ContentsOfOptions, HasOptions
from litfeed.preparation import Catalog, Encoder, RowOptions, SplitEntry, TaskSource, Transform, Workers, resolve
from litfeed.preparation.catalog import SOURCE_OPTIONS, distinct_names
from litfeed.ragged import Array
from litfeed.samplers import (
    BucketSampler,
    EqualCountSampler,
    EqualLabelsSampler,
    MixedLengthSampler,
    RandomSampler,
    Sampler,
    SourceOrderSampler,
    TokenBudgetSampler,
)
from litfeed.sources import Source, SourceLike, as_sources
from litfeed.sources.source import check_ignore_columns
from litfeed.splits import ExampleView, LengthLimit, Mixture, Selection, Split, Splitter, View
from litfeed.splits.checks import (
    refuse_empty,
    refuse_large_loss,
    refuse_misaligned_labels,
    refuse_unlike_ranks,
    refuse_unlike_sources,
)
from litfeed.splits.holdout import Selections, head_of_train, resize_split, rows_to_choose_from, same_rows
from litfeed.splits.summary import describe_splits
from litfeed.store import Cache, Store
from litfeed.tokenization import Engine, TokenizerLike

if TYPE_CHECKING:
    import datasets

_SPLIT_ALIASES = {"val": "validation", "valid": "validation", "validate": "validation"}
_HOW_TO_GET_A_SPLIT = {
    "train": "Set source; to train on another split, name it with Source(..., split=...).",
    "validation": "Set val_size or val_source.",
    "test": "Set test_size or test_source.",
    "minitrain": "Set minitrain_size.",
}
# Changing one of these leaves the splits as they are.
_LOADER_OPTIONS = ("batch_size", "max_tokens", "row_ids", "num_items_in_batch", "num_workers", "pin_memory")
# A tokenizer's own limit can be far too wide to pad every batch to.
_DEFAULT_FIXED_WIDTH = 2048


class DataModule(HasOptions, PlainHyperparameters):
    """Prepares, splits and batches a task's data, for any LightningModule under a default Trainer.

    A task is a subclass. Its annotated attributes become options, and it overrides `make_encoder` and, if need be, the
    other methods under "What a task overrides". An option may be set again later; what depends on it is then made anew.

    Args:
        source: A file, folder, glob, URL or Hub id; a `Source`; a `datasets` object; a list of rows; or a list of
            sources, which is a mixture.
        tokenizer: A model name, a folder, or a tokenizer or processor object, which is never changed.
        val_source: Validation data, given like `source`.
        test_source: Test data, given like `source`.
        predict_source: What to predict on. By default the test split, or all of `source` if there is none.
        columns: Maps the task's fields to the data's columns. A column is a name, a dotted path, or a position if the
            file has no header; the texts of a list of columns are joined.
        ignore_columns: Columns or message keys to leave unread on purpose.
        keep_columns: Columns to carry to the batch, one entry an example: numbers and arrays as tensors, anything else
            as a list.
        transform: A function, or its import path, that takes a row and returns a row, several rows or None. It runs
            before `columns`.
        encoder: An Encoder of your own, or its import path, to use in place of the task's.
        max_bad_rows: How many bad rows of a source are skipped and listed. One more is an error.
        max_length: The most tokens in an example. By default the tokenizer's own limit.
        overflow: How to handle examples over `max_length`: `drop`, `truncate` or `error`. Some tasks have another
            default or further choices.
        val_size: Rows to validate on, as a count or a fraction. It caps a source's own validation split.
        test_size: Rows to test on, as a count or a fraction. It caps a source's own test split.
        train_size: The most rows to train on, as a count or a fraction.
        minitrain_size: Offer this many rows from the head of train as a second validation loader.
        subset: The row numbers, from 0, to use of each source. They are picked before splitting.
        split_seed: The seed of the splits, and of nothing else.
        shuffle_split: If false, validation and test are a source's last rows.
        mix_by: Whether the weights of a mixture are shares of tokens or of rows.
        epoch_tokens: The tokens in an epoch of a weighted mixture. By default the sources' total.
        seed: The seed of the order of batches, and of sampling.
        max_tokens: Padded tokens in a batch, per device. The task's default sampler keeps to it.
        batch_size: Examples in a batch, per device. Short for a BucketSampler.
        sampler: Forms the batches. By default a TokenBudgetSampler; an EqualCountSampler where the loss is per example,
            and an EqualLabelsSampler in seq2seq and tagging.
        eval_sampler: Forms the batches of validation, test and prediction. By default `sampler`, if that is given.
        collator: Turns examples into a batch. A plain function gets a list of dicts. The prompts that a causal LM
            predicts on are always padded on the left instead.
        row_ids: Add `row_id` and `source_id` to each batch.
        num_items_in_batch: Add `num_items_in_batch` to a causal LM's training batches, so that every token of an
            optimizer step weighs the same.
        on_data_change: What resuming does when the training data is not the checkpoint's: raise an error, or restart
            the epoch.
        cache_dir: Where prepared data is kept. By default $LITFEED_CACHE, or else the platform's cache folder.
        rebuild: Encode the sources again even if they are cached.
        prepare_workers: Processes that encode a source. By default one a core, if the source is large enough.
        ray_address: Encode on this Ray cluster; "auto" finds a running one.
        prepare_data_per_node: Prepare on each node. Set it to false where all nodes share `cache_dir`.
        num_workers: Processes that make batches. They persist between epochs.
        pin_memory: Pin each batch. By default, whether the Trainer runs on CUDA.
    """

    causal: ClassVar[bool] = False
    """Whether `labels` are those of a causal LM, so that batches can be packed and carry `num_items_in_batch`."""
    loss_per_example: ClassVar[bool] = False
    """Whether the loss is a mean over examples, and not over labels, so that batches need equal numbers of them."""
    overflows: ClassVar[tuple[str, ...]] = ("drop", "truncate", "error")
    """What `overflow` may be, the default first."""

    source: SourceLike = field(default=None, kw_only=False)
    tokenizer: TokenizerLike | None = field(default=None, kw_only=False)
    val_source: SourceLike = None
    test_source: SourceLike = None
    predict_source: SourceLike = None
    columns: dict[str, int | str | list[int | str]] | None = None
    ignore_columns: list[int | str] | None = None
    keep_columns: list[str] | None = None
    transform: str | Transform | None = None
    encoder: Encoder | str | None = None
    max_bad_rows: int = 0

    max_length: int | None = None
    overflow: str | None = None
    val_size: int | float = 0
    test_size: int | float = 0
    train_size: int | float | None = None
    minitrain_size: int | None = None
    subset: list[int] | None = None
    split_seed: int = 0
    shuffle_split: bool = True
    mix_by: Literal["tokens", "rows"] = "tokens"
    epoch_tokens: int | None = None

    seed: int = 0
    max_tokens: int | None = None
    batch_size: int | None = None
    sampler: Sampler | None = None
    eval_sampler: Sampler | None = None
    collator: Collator | CollateFunction | None = None
    row_ids: bool = False
    num_items_in_batch: bool = True
    on_data_change: Literal["error", "restart"] = "error"

    cache_dir: str | os.PathLike[str] | None = None
    rebuild: bool = False
    prepare_workers: int | None = None
    ray_address: str | None = None
    prepare_data_per_node: bool = True
    num_workers: int = 0
    pin_memory: bool | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        checks.refuse_unused_hooks(cls)
        super().__init_subclass__(**kwargs)

    def __post_init__(self) -> None:
        self._init_lightning()
        self._preparation_error: DataError | None = None
        self._tokenizer_changed_after_setup = False
        self.check_options()

    def __str__(self) -> str:
        given = [source for sources in self._given_sources.values() for source in sources]
        return f"{type(self).__name__}({', '.join(map(repr, given))})"

    def __iter__(self) -> NoReturn:
        """`pytorch_lightning`'s Trainer takes a DataModule that is not its own for a loader, and ends up here."""
        raise DataError(f'A DataModule is not a loader; loop over data.loader("train"). {checks.OTHER_LIGHTNING}')

    def __setattr__(self, name: str, value: Any) -> None:
        """Setting an option takes effect: every cached property is forgotten, and is made anew at its next use."""
        if name in self.__dataclass_fields__:
            value = value.item() if isinstance(value, np.generic) else value
            # After `data.source += [more]` it is the same list, with other items.
            is_changed = vars(self).get(name, value) is not value or isinstance(value, list | dict)
            if is_changed and name not in _LOADER_OPTIONS:
                self._forget_cached_properties(keep_engine=name != "tokenizer")
        if name == "trainer":
            checks.refuse_other_lightning(value)
        if name == "rebuild":
            self._rebuilt_keys: set[str] = set()
        super().__setattr__(name, value)

    # What a task overrides

    def make_encoder(self) -> Encoder:
        """Return what turns the task's rows into examples."""
        raise DataError(f"{type(self).__name__} has no Encoder. Set encoder, or use the DataModule of a task.")

    def make_prompt_encoder(self) -> Encoder | None:
        """Return the Encoder of the rows to predict on, for a task that predicts by generating from a prompt."""
        return None

    def make_view(self, selection: Selection, split: str) -> View:
        """Return the examples that some rows of one source give to a split."""
        return ExampleView(selection, self.overflow_policy)

    def make_collator(self, sampler: Sampler) -> Collator:
        """Return the collator to use when the user gives none."""
        if sampler.packs and not self.causal:
            raise DataError(f"{type(self).__name__} cannot be packed. Use TokenBudgetSampler or BucketSampler.")
        return PackingCollator() if sampler.packs else PaddingCollator()

    def check_options(self) -> None:
        """Raise a `DataError` for an option that cannot work. It runs at construction and again before each use."""
        while changed_in_place := self._contents_of_options.changed():
            setattr(self, *changed_in_place.popitem())
        for name in ("max_length", "minitrain_size", "epoch_tokens", "max_tokens", "batch_size", "prepare_workers"):
            check_count(name, getattr(self, name))
        for name in ("max_bad_rows", "num_workers", "seed", "split_seed"):
            check_count(name, getattr(self, name), least=0, required=True)
        check_choice("overflow", self.overflow, None, *self.overflows)
        check_choice("mix_by", self.mix_by, "tokens", "rows")
        check_choice("on_data_change", self.on_data_change, "error", "restart")
        check_ignore_columns(self.ignore_columns)
        checks.check_kept(self.keep_columns)
        checks.check_sizes(self._sizes)
        checks.check_subset(self.subset)
        checks.check_weights(self._weights, self.epoch_tokens)
        checks.check_samplers(self.max_tokens, self.batch_size, self.sampler, self.eval_sampler)
        for split in ("train", "validation"):
            self.collator_for(split)

    def remarks(self, train: Split) -> Iterable[str]:
        """Return lines for the log, when fitting starts."""
        return ()

    # What is made of the options. Each method can be overridden, but few tasks need to.

    @cached_property
    def engine(self) -> Engine:
        """Wraps the loaded tokenizer, which is `engine.tokenizer`."""
        if self.tokenizer is None:
            raise DataError("No tokenizer was given. Set tokenizer to a model name, a folder or a tokenizer object.")
        return Engine(self.tokenizer)

    @property
    def length_limit(self) -> int | None:
        """The `max_length` in force: the user's, or else the tokenizer's own limit."""
        return self.max_length or self.engine.limit

    @property
    def overflow_policy(self) -> LengthLimit:
        """That length and the `overflow` in force, as the object that applies them."""
        return LengthLimit(self.length_limit, self.overflow or self.overflows[0])

    @cached_property
    def sources(self) -> list[TaskSource]:
        """All the sources. A batch's `source_id` is a position in this list."""
        return self.make_sources()

    @property
    def source_names(self) -> list[str]:
        return distinct_names(self.sources)

    @cached_property
    def splits(self) -> dict[str, Split]:
        """Splits by name, filled by `setup()`."""
        return {}

    @property
    def prepares_on_each_rank(self) -> bool:
        """Whether ranks have different sources, so that each must build its own cache entries."""
        return False

    def sources_in(self, given: SourceLike) -> list[Source]:
        """Return the sources that the value of an option such as `source` names."""
        return as_sources(given)

    def make_sources(self) -> list[TaskSource]:
        """Return every source, with what it is used for."""
        subset = None if self.subset is None else np.asarray(self.subset).tolist()
        return [
            TaskSource(source, role, subset if role == "train" else None)
            for role, sources in self._given_sources.items()
            for source in sources
        ]

    def entries(self, predicting: bool = False) -> list[SplitEntry]:
        """Return the cache entries that fitting and evaluating read, or else those that predicting does."""
        if not self.sources:
            raise DataError("No source was given. Set source to a file, folder, URL or Hub id.")
        if predicting:
            return self._catalog.prediction_entries(self._prompt_encoder)
        return self._catalog.entries(self._encoder)

    def make_splitter(self) -> Splitter:
        """Return what chooses the rows of validation and test."""
        return Splitter(self.split_seed, self.shuffle_split)

    def make_splits(self, predicting: bool) -> dict[str, Split]:
        """Return the splits for fitting and evaluating, or else the one to predict on."""
        selections = {"predict": self._rows_to_predict()} if predicting else self._rows_of_splits()
        splits = {name: self._make_split(name, own) for name, own in selections.items() if own}
        if self.minitrain_size and "train" in splits:
            head = head_of_train(splits["train"].views, self.minitrain_size, self.make_splitter().window)
            splits["minitrain"] = self._make_split("minitrain", head)
        return splits

    def mixture(self, train: Split) -> Mixture | None:
        """Return what draws each epoch's examples, if the sources have weights."""
        weights = self._weights
        if not any(weights):
            return None
        for view in train.views:
            if not len(view):
                name = self.source_names[view.selection.source_id]
                raise DataError(f"{name} has a weight but no training example left.")
        own_weights = [weights[view.selection.source_id] or 0 for view in train.views]
        return Mixture(train, own_weights, self.mix_by, self.epoch_tokens, self.seed)

    def default_sampler(self) -> Sampler:
        """Return the sampler to use when the user gives neither one nor a size."""
        return self.budget_sampler(None)

    def budget_sampler(self, max_tokens: int | None) -> Sampler:
        """Return the sampler that the option `max_tokens` stands for."""
        return EqualCountSampler(max_tokens) if self.loss_per_example else TokenBudgetSampler(max_tokens)

    def sampler_for(self, split: str) -> Sampler:
        """Return the sampler in force for a split."""
        sampler = self._train_sampler() if split == "train" else self.eval_sampler or self._train_sampler()
        if split not in ("train", "predict") and self._mixes_lengths_to_evaluate:
            return RandomSampler(self.batch_size) if self.batch_size else MixedLengthSampler(self.max_tokens)
        rows_can_be_matched = self.eval_sampler is not None or self.row_ids or not sampler.shuffle
        if split != "predict" or (rows_can_be_matched and not sampler.packs):
            return sampler
        # Predictions can be matched to their rows only by their order.
        if batch_size := getattr(sampler, "batch_size", None):
            return RandomSampler(batch_size, shuffle=False)
        return SourceOrderSampler(getattr(sampler, "max_tokens", None))

    def collator_for(self, split: str) -> Collator:
        """Return the collator in force for a split. A task that adds a step to every collator wraps it here."""
        if split == "predict" and self.causal:
            return PaddingCollator(side="left")  # the model continues each prompt
        sampler = self.sampler_for(split)
        if self.collator is None:
            return self.make_collator(sampler)
        collator = as_collator(self.collator)
        if isinstance(self.collator, Collator):  # what a plain function does with a pack is the user's matter
            if sampler.packs and not collator.packs and split != "train":  # only the evaluation sampler packs
                collator.check(sampler)
                return self.make_collator(sampler)
            checks.check_collator(collator, sampler, self.causal, type(self).__name__)
        return collator

    def placement(self, rank: int | None, world_size: int | None) -> Placement:
        """Return how a split's batches are shared among the ranks."""
        return Placement(rank, world_size)

    # What users call

    def loader(
        self,
        split: str = "train",
        *,
        rank: int | None = None,
        world_size: int | None = None,
        epoch: int | None = None,
        start_batch: int = 0,
        accumulate: int = 1,
        repeat: bool = False,
    ) -> Loader:
        """Return one rank's batches, for use without a Trainer.

        Args:
            split: "train", "validation", "test", "predict" or "minitrain".
            rank: By default this process's, if `torch.distributed` is running.
            world_size: By default that of `torch.distributed`, or 1.
            epoch: Serve this epoch on every pass. By default each complete pass moves on, from epoch 0.
            start_batch: Begin the first pass at this batch.
            accumulate: Batches to an optimizer step, for `num_items_in_batch`. An epoch is then made of whole steps.
            repeat: Never end: go on to the next epoch, in its own order, whenever one is over.
        """
        check_count("epoch", epoch, least=0)
        check_count("start_batch", start_batch, least=0)
        check_count("accumulate", accumulate)
        placement = self.placement(rank, world_size)
        return self._make_loader(split, placement, accumulate, epoch=epoch, start_batch=start_batch, repeat=repeat)

    def dataset(self, split: str = "train", *, epochs: int | None = None) -> "datasets.Dataset":
        """Return the split in memory, for other trainers.

        Args:
            split: As for `loader`.
            epochs: How many epochs the dataset holds, by default one. Each epoch of a weighted mixture draws other
                rows, so ask for all of them here, and have the trainer make one pass.
        """
        check_count("epochs", epochs)
        found = self.split(split)
        mixture = self.mixture(found) if found.name == "train" else None
        if mixture is None:
            return found.to_dataset(np.tile(np.arange(len(found)), epochs or 1))
        drawn = mixture.draw(0, mixture.epoch_tokens * (epochs or 1))
        if epochs is None and (left_out := len(found) - len(np.unique(drawn))):
            rank_zero_warn(
                f"One epoch of the mixture leaves out {left_out:,} of {len(found):,} examples, and further passes over "
                "this dataset will not reach them. To train for n epochs, use dataset(epochs=n) and make one pass."
            )
        return found.to_dataset(drawn)

    def data_collator(self, split: str = "train") -> CollateFunction:
        """Return the function that makes a batch of some rows of `dataset(split)`, for other trainers."""
        found = self.split(split)
        collator = self.collator_for(found.name).bound(self._collator_context(self.sampler_for(found.name)))
        return RowCollator(collator, found.take(np.zeros(1, np.int64)))

    def split(self, name: str) -> Split:
        """Return a split by name, running `setup()` first if need be."""
        self._follow_tokenizer(in_passing=True)
        name = _SPLIT_ALIASES.get(name, name)
        check_choice("split", name, *_HOW_TO_GET_A_SPLIT, "predict")
        if name == "predict" and name not in self.splits:
            self.setup("predict")
        elif name != "predict" and name not in self._splits_after_setup():
            raise DataError(f"There is no {name} split, only {' and '.join(self.splits)}. {_HOW_TO_GET_A_SPLIT[name]}")
        return self.splits[name]

    def stores(self, split: str) -> list[Store]:
        """Return the cache entries of one of the sources' own splits, for what must be known before `setup()`."""
        self._follow_tokenizer(in_passing=True)
        return [self._prepare(each) for each in self.entries() if each.split == split]

    def schedule(self, split: str, world_size: int) -> Schedule:
        """Return which examples each rank gets at each step."""
        return Placement(0, world_size).schedule(self._epoch_order(self.split(split))).schedule

    def accumulation_for(self, tokens_per_step: int, world_size: int = 1) -> int:
        """Return the `accumulate_grad_batches` that comes closest to this many real tokens an optimizer step."""
        return max(round(tokens_per_step / self.schedule("train", world_size).tokens_per_step), 1)

    def with_options(self, **changes: Any) -> Self:
        """Return a copy with other options. It shares the loaded tokenizer, and belongs to no Trainer."""
        other = copy.copy(self)
        other._init_lightning()
        other._forget_cached_properties(keep_engine=True)
        for name, value in changes.items():
            check_choice("the option to change", name, *self.__dataclass_fields__)
            setattr(other, name, value)
        other.check_options()
        return other

    @staticmethod
    def real_rows(batch: Mapping[str, Any] | Sequence[Any]) -> torch.Tensor:
        """Return which rows of a batch are examples, and not fillers; of a packed batch, which segments."""
        return real_rows(batch)

    # Lightning's hooks

    def prepare_data(self) -> None:
        """Build whatever the cache lacks."""
        self._follow_tokenizer()
        self.check_options()
        predicting = self._trainer_is(TrainerFn.PREDICTING) or self._roles == {"predict"}
        try:
            if self.sources:
                self._catalog.look_again(ask_servers=True)
            entries = self.entries(predicting)
            if predicting and self._predicts_held_out_rows:
                entries += self.entries()
            for each in entries:
                self._prepare(each)
        except DataError as error:
            if self.trainer is None or self.trainer.world_size == 1:
                raise
            self._preparation_error = error  # raised now, it would reach the other ranks only as a broken connection

    def setup(self, stage: str | None = None) -> None:
        """Open the cache and make the splits. In a lone process, first build what `prepare_data` has not."""
        error, self._preparation_error = self._preparation_error, None
        if error is not None:
            raise error
        self._follow_tokenizer()
        self.check_options()
        hide_secrets(self, [each.source for each in self.sources])
        if self._rank_zero_prepares and self.sources:
            self._catalog.look_again(ask_servers=False)
        splits = self.make_splits(predicting=stage == "predict")
        self.splits = self.splits | splits if stage == "predict" else splits
        _log(describe_splits(splits.values()))
        if stage == "fit":
            if self.trainer is not None:
                LoaderHooks.of(self.trainer)  # from here on it sees the checkpoint
            if self.sources:
                if self._rank_zero_prepares:
                    refuse_unlike_ranks(self.split("train"))
                _log(self.remarks(self.split("train")))

    def train_dataloader(self) -> Any:
        return self.loader_for_trainer("train")

    def val_dataloader(self) -> Any:
        names = [name for name in ("validation", "minitrain") if name in self._splits_after_setup()]
        if not names and (self._trainer_is(TrainerFn.VALIDATING) or not self.splits):
            names = ["validation"]  # asking for it gives the error
        loaders = [self.loader_for_trainer(name) for name in names]
        return loaders[0] if len(loaders) == 1 else loaders

    def test_dataloader(self) -> Any:
        return self.loader_for_trainer("test")

    def predict_dataloader(self) -> Any:
        return self.loader_for_trainer("predict")

    def state_dict(self) -> dict[str, Any]:
        """Return the position in the training data."""
        return {} if self.trainer is None else LoaderHooks.of(self.trainer).position()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict and self.trainer is not None and self._trainer_is(TrainerFn.FITTING):
            LoaderHooks.of(self.trainer).offer_position(state_dict, self.trainer)

    def loader_for_trainer(self, split: str) -> Any:
        """Return a new loader of a split, with the rank, accumulation and device of the Trainer."""
        if self.trainer is None:
            return self.loader(split)
        loader = self._make_loader(split, self.placement(None, None), accumulate=1)
        loader.attach(self.trainer)
        return loader

    # From sources to splits

    @cached_property
    def _catalog(self) -> Catalog:
        options = RowOptions(self.columns, self.transform, self.ignore_columns or (), self.keep_columns or ())
        return Catalog(self.sources, Cache(self.cache_dir), self.engine, options, self.max_bad_rows)

    @cached_property
    def _encoder(self) -> Encoder:
        encoder = self.make_encoder() if self.encoder is None else resolve("encoder", self.encoder)
        if not isinstance(encoder, Encoder):
            raise DataError(f"encoder is a {type(encoder).__name__}; expected a subclass of litfeed.Encoder.")
        return encoder

    @cached_property
    def _prompt_encoder(self) -> Encoder:
        prompt_encoder = self.make_prompt_encoder() if self.encoder is None else None
        return prompt_encoder or self._encoder

    def _follow_tokenizer(self, *, in_passing: bool = False) -> None:
        """If the tokenizer has been changed, forget all that was made with it. A running Trainer keeps its data."""
        is_running = self.trainer is not None and self.trainer.state.status == TrainerStatus.RUNNING
        if "engine" not in vars(self) or (in_passing and is_running):
            return
        if (engine := self.engine.current()) is not self.engine:
            # No `prepare_data` follows, so each rank must see to its entries.
            self._tokenizer_changed_after_setup = in_passing and bool(self.splits)
            self._forget_cached_properties(keep_engine=False)
            self.engine = engine

    def _prepare(self, each: SplitEntry) -> Store:
        rebuild = self.rebuild and each.entry.key not in self._rebuilt_keys
        store = each.entry.prepare(Workers(self.prepare_workers, self.ray_address), rebuild=rebuild)
        if rebuild:
            self._rebuilt_keys.add(each.entry.key)
        return store

    def _all_rows(self, predicting: bool) -> Selections:
        selections: Selections = {}
        for each in self.entries(predicting):
            only_opens = self._rank_zero_prepares and not self._tokenizer_changed_after_setup
            store = each.entry.open_prepared() if only_opens else self._prepare(each)
            subset = self.sources[each.source_id].subset if each.split == "train" else None
            selections.setdefault(each.split, []).append(Selection.of(store, each.source_id, subset))
        return selections

    def _rows_of_splits(self) -> Selections:
        selections, splitter = self._all_rows(predicting=False), self.make_splitter()
        # Test comes first, so that no other size moves it.
        for split, size in (("test", self.test_size), ("validation", self.val_size), ("train", self.train_size)):
            if size:
                pool = rows_to_choose_from(selections, split, hold_out=split != "train" and split not in self._roles)
                counts_rows = size >= 1 and not splitter.window
                usable = [self._usable_rows(selection, split) for selection in pool] if counts_rows else []
                selections = resize_split(selections, split, pool, size, splitter, usable)
        return {split: selections.get(split, []) for split in ("train", "validation", "test")}

    def _usable_rows(self, selection: Selection, split: str) -> Array:
        """Return which rows are not lost to the length limit or for want of a label, and so count towards a size."""
        try:
            view = self.make_view(selection, split)
        except DataError:  # it is raised again if the row at fault falls to a split
            return np.ones(len(selection.rows), bool)
        return ~np.isin(selection.rows, view.lost_rows())

    def _rows_to_predict(self) -> list[Selection]:
        found = self._all_rows(predicting=True)
        if not self._predicts_held_out_rows:
            return found.get("predict") or found.get("test") or found.get("train") or found["validation"]
        # Rows with no answer give prompts too, so splitting the prompts would choose other rows than the test split's.
        return same_rows([*found.get("train", ()), *found.get("test", ())], self._rows_of_splits()["test"])

    def _make_split(self, name: str, selections: list[Selection]) -> Split:
        split = Split(name, [self.make_view(selection, name) for selection in selections])
        refuse_empty(split, self.length_limit, self._sizes)
        refuse_unlike_sources(split)
        if self.causal:
            refuse_misaligned_labels(split)
        if self.max_length is None and self.overflow is None:
            refuse_large_loss(split, self.length_limit)
        return split

    def _splits_after_setup(self) -> dict[str, Split]:
        if not self.splits.keys() - {"predict"}:
            self.setup()
        return self.splits

    # From splits to loaders

    def _train_sampler(self) -> Sampler:
        if self.batch_size:
            return BucketSampler(self.batch_size, random_remainder=self.loss_per_example)
        if self.max_tokens:
            return self.budget_sampler(self.max_tokens)
        wanted_by_collator = self.collator.default_sampler() if isinstance(self.collator, Collator) else None
        return self.sampler or wanted_by_collator or self.default_sampler()

    def _epoch_order(self, split: Split) -> EpochOrder:
        sampler = self.sampler_for(split.name)
        if split.name != "train":
            return EpochOrder(split, sampler)
        overfits = getattr(self.trainer, "overfit_batches", 0) > 0
        return EpochOrder(split, sampler, self.seed, varies=not overfits, mixture=self.mixture(split))

    def _make_loader(self, name: str, placement: Placement, accumulate: int, **position: Any) -> TrainerLoader:
        self.check_options()
        split = self.split(name)
        order, is_train = self._epoch_order(split), split.name == "train"
        collator = self.collator_for(split.name).bound(self._collator_context(order.sampler))
        has_labels = collator.keeps_labels and split.take(np.zeros(1, np.int64)).has_token_labels()
        counts_labels = is_train and self.causal and self.num_items_in_batch and has_labels
        if counts_labels:  # accelerate and DeepSpeed would carry a short last step over into the next epoch
            order = replace(order, whole_steps_of=accumulate)
        return TrainerLoader(
            order,
            collator,
            placement,
            self._identity_of(split) if is_train else DataIdentity(split),
            causal=self.causal and collator.keeps_labels,
            loss_per_example=self.loss_per_example,
            shows_steps=self.num_items_in_batch and not counts_labels,
            restart_on_change=self.on_data_change == "restart",
            accumulate=accumulate,
            num_items_in_batch=counts_labels,
            row_ids=self.row_ids,
            num_workers=self.num_workers,
            pin_memory=self.pin_memory,
            log=_log,
            **position,
        )

    def _collator_context(self, sampler: Sampler) -> CollatorContext:
        longest = max([_DEFAULT_FIXED_WIDTH, *(int(split.lengths.max()) for split in self.splits.values())])
        width = self.max_length or min(self.length_limit or longest, longest)
        engine = self.engine
        return CollatorContext(engine.tokenizer, engine.pad_id, self.length_limit, sampler, width, engine.processor)

    def _identity_of(self, train: Split) -> DataIdentity:
        subset = None if self.subset is None else np.asarray(self.subset).tolist()
        causes = {
            "the splits": digest(*self._sizes.values(), self.split_seed, subset),
            "max_length or overflow": digest(self.length_limit, self.overflow),
        }
        names = self.source_names
        for view in train.views:
            source_id = view.selection.source_id
            causes[f"the content of {names[source_id]}"] = digest([part.digest for part in view.store.manifest.parts])
            for name, value in self._catalog.chunk_encoder(source_id, self._encoder).hashes.items():
                causes[f"the {name}"] = digest(causes.get(f"the {name}"), value)
        mixture = [self._weights, self.mix_by, self.epoch_tokens, self.seed] if any(self._weights) else None
        return DataIdentity(train, mixture, causes)

    # Small facts about the options and the Trainer

    @cached_property
    def _contents_of_options(self) -> ContentsOfOptions:
        return ContentsOfOptions(self)

    @cached_property
    def _given_sources(self) -> dict[str, list[Source]]:
        return {role: self.sources_in(getattr(self, option)) for role, option in SOURCE_OPTIONS.items()}

    @property
    def _sizes(self) -> dict[str, int | float | None]:
        return {"train_size": self.train_size, "val_size": self.val_size, "test_size": self.test_size}

    @property
    def _weights(self) -> list[float | None]:
        return [source.weight for source in self._given_sources["train"]]

    @property
    def _roles(self) -> set[str]:
        return {each.role for each in self.sources}

    @property
    def _predicts_held_out_rows(self) -> bool:
        return bool(self.test_size) and "predict" not in self._roles

    @property
    def _mixes_lengths_to_evaluate(self) -> bool:
        """Over batches of one length, a mean per token is right only if the module weighs it as litfeed's models do."""
        if self.sampler or self.eval_sampler or self.loss_per_example:
            return False
        is_ours = self.trainer is not None and hasattr(self.trainer.lightning_module, "count_step_items")
        return not is_ours and isinstance(
            self._train_sampler(), TokenBudgetSampler | EqualLabelsSampler | BucketSampler
        )

    @property
    def _rank_zero_prepares(self) -> bool:
        return self.trainer is not None and self.trainer.world_size > 1 and not self.prepares_on_each_rank

    def _trainer_is(self, function: TrainerFn) -> bool:
        return self.trainer is not None and self.trainer.state.fn == function

    def _init_lightning(self) -> None:
        per_node = self.prepare_data_per_node
        LightningDataModule.__init__(self)  # which resets that option
        self.prepare_data_per_node = per_node

    def _forget_cached_properties(self, *, keep_engine: bool) -> None:
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property) and not (keep_engine and name == "engine"):
                del vars(self)[name]


def _log(lines: Iterable[str]) -> None:
    for line in lines:
        rank_zero_info(f"litfeed: {line}")

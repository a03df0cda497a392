"""A few hundred examples, for quantization, pruning and layer fusion."""

from typing import Any, Literal

from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities import rank_zero_warn
from torch.utils.data import DataLoader

from litfeed.chat import TemplateOptions
from litfeed.datamodules.base import DataModule
from litfeed.datamodules.calibration.encoder import CalibrationEncoder
from litfeed.datamodules.calibration.placement import FixedShares
from litfeed.datamodules.calibration.sample import SampleOptions
from litfeed.datamodules.calibration.sources import CalibrationSource, apportion
from litfeed.datamodules.calibration.views import ChunkView, RowView
from litfeed.datamodules.instruction.styles import check_style
from litfeed.errors import DataError, check_choice, check_count
from litfeed.loading import AsDataLoader, Placement
from litfeed.preparation import Encoder, SplitEntry, TaskSource
from litfeed.samplers import RandomSampler, Sampler
from litfeed.sources import Source, SourceLike, as_sources
from litfeed.splits import Selection, Split, Splitter, View

_DEFAULT_CHUNK = 2048


class CalibrationDataModule(TemplateOptions, DataModule):
    """Takes `num_samples` examples from text, instruction, chat or tokenized rows, and tokenizes no others.

    The calibration set is the train split. It also serves validation and prediction, unless they have their own. With
    no source there is no loader, and a `DataLoader` given as `source` is served as it is.

    Args:
        overflow: How to handle examples over `max_length`: `truncate` (the default), `drop` or `error`.
        sampler: Forms the batches. By default one example a batch, so that no pad token enters a statistic.
        num_samples: How many examples to take, shared among the sources evenly or by weight. By default all.
        pick: Which rows to take. Their order is decided by the sampler.
        chunks: Join the rows and cut them into chunks of exactly `max_length`, which `num_samples` then counts.
        separator: The text put after each row when rows are joined.
        add_special_tokens: Add the tokenizer's special tokens. By default rows get them, and chunks do not.
        extra_source: Data to take whole, on top of `num_samples`; given like `source`.
        texts: Strings to take on top of `num_samples`.
        pre_sharded: Each rank's source is already its own share, as with `rank_slice`.
        style: How instruction rows are written out, as in InstructionDataModule.

    Example:
        loader = CalibrationDataModule("chats.jsonl", tokenizer, num_samples=512, max_length=2048).loader()
    """

    overflows = ("truncate", "drop", "error")

    num_samples: int | None = None
    pick: Literal["random", "first", "longest"] = "random"
    chunks: bool = False
    separator: str = ""
    add_special_tokens: bool | None = None
    extra_source: SourceLike = None
    texts: list[str] | None = None
    pre_sharded: bool = False
    style: str | None = None

    def check_options(self) -> None:
        super().check_options()
        check_count("num_samples", self.num_samples)
        check_choice("pick", self.pick, "random", "first", "longest")
        check_style(self.style)
        if isinstance(self.texts, str):
            raise DataError("texts is one string; expected a list of them.")
        if self.chunks and self.pick == "longest":
            raise DataError('pick="longest" chooses among rows, but chunks are all of one length. Leave one out.')
        if self.separator and not self.chunks:
            raise DataError("separator stands between joined rows. Set chunks=True, or leave it out.")
        if isinstance(self.source, DataLoader) and (self.texts or self.extra_source is not None):
            raise DataError("A ready DataLoader is served as it is, so texts and extra_source cannot be added to it.")
        if self.num_samples is None and any(source.weight for source in self.sources_in(self.source)):
            raise DataError("Weights are shares of num_samples, which is not set. Set it, or leave the weights out.")
        as_sources(self.extra_source)

    @property
    def length_limit(self) -> int | None:
        limit = self.engine.limit
        return self.max_length or (min(_DEFAULT_CHUNK, limit or _DEFAULT_CHUNK) if self.chunks else limit)

    @property
    def prepares_on_each_rank(self) -> bool:
        return self.pre_sharded

    def sources_in(self, given: SourceLike) -> list[Source]:
        return [] if isinstance(given, DataLoader) else as_sources(given)

    def make_sources(self) -> list[TaskSource]:
        given = super().make_sources()
        train = [each for each in given if each.role == "train"]
        counts: list[int | None] = [None] * len(train)
        if train and self.num_samples is not None:
            counts = list(apportion(self.num_samples, [each.source.weight or 1 for each in train]))
        sampled = [self._sampled(each, count) for each, count in zip(train, counts, strict=True)]
        extra = as_sources(self.extra_source) + ([Source(list(self.texts))] if self.texts else [])
        return [*sampled, *given[len(train) :], *(CalibrationSource(source, "train") for source in extra)]

    def entries(self, predicting: bool = False) -> list[SplitEntry]:
        return super().entries(predicting and self.predict_source is not None) if self.sources else []

    def make_encoder(self) -> Encoder:
        special_tokens = not self.chunks if self.add_special_tokens is None else self.add_special_tokens
        chat = self.chat_options(train_on="all")
        return CalibrationEncoder(chat, self.style, special_tokens, self.chunks, self.separator)

    def make_splitter(self) -> Splitter:
        return Splitter(self.split_seed, self.shuffle_split, window=self._chunk_width)

    def make_view(self, selection: Selection, split: str) -> View:
        count = self._count_asked_of(selection.source_id) if split == "train" else None
        if self._chunk_width:
            return ChunkView(selection, self._chunk_width, count)
        return RowView(selection, self.overflow_policy, count)

    def make_splits(self, predicting: bool) -> dict[str, Split]:
        if predicting and self.predict_source is not None:
            return super().make_splits(predicting)
        splits = super().make_splits(predicting=False) if self.sources else {}
        if "train" not in splits:
            return splits
        self._warn_of_shortfall([split for name, split in splits.items() if name != "minitrain"])
        if predicting:
            return {"predict": Split("predict", splits["train"].views)}
        return splits | {"validation": splits.get("validation") or Split("validation", splits["train"].views)}

    def mixture(self, train: Split) -> None:
        """Weights have decided how many examples each source gives, and an epoch is all of them."""
        return

    def default_sampler(self) -> Sampler:
        return RandomSampler(1)

    def sampler_for(self, split: str) -> Sampler:
        """Every split is batched alike: no loss is logged, and no prediction is matched to its row."""
        return (self.eval_sampler if split != "train" else None) or super().sampler_for("train")

    def placement(self, rank: int | None, world_size: int | None) -> Placement:
        is_fitting = self.trainer is not None and self.trainer.state.fn == TrainerFn.FITTING
        if is_fitting and not self.pre_sharded:  # gradients need the same number of steps on every rank
            return super().placement(rank, world_size)
        return FixedShares(rank, world_size, self.seed, self.pre_sharded, needs_a_batch=self.trainer is not None)

    def loader(self, split: str = "train", **options: Any) -> DataLoader[Any] | None:  # type: ignore[override]
        """Return a real `DataLoader`, as compression libraries demand; None if there is no source.

        The options are those of `DataModule.loader`.
        """
        if isinstance(self.source, DataLoader):
            return self.source
        return AsDataLoader(super().loader(split, **options)) if self.sources else None

    def loader_for_trainer(self, split: str) -> Any:
        if isinstance(self.source, DataLoader):
            return self.source
        if not self.sources and self.trainer is not None:
            return []  # Lightning takes no None
        return super().loader_for_trainer(split)

    @property
    def _chunk_width(self) -> int | None:
        return self.length_limit if self.chunks else None

    def _sampled(self, each: TaskSource, count: int | None) -> CalibrationSource:
        if count is None:
            return CalibrationSource(each.source, "train", each.subset)
        sample = SampleOptions(
            count=count,
            seed=self.seed if self.pick == "random" else None,
            chunk_width=self._chunk_width,
            dropped_above=self.length_limit if self.overflow == "drop" else None,
            subset=each.subset,
            max_bad_rows=self.max_bad_rows,
        )
        return CalibrationSource(each.source, "train", each.subset, sample=sample, longest=self.pick == "longest")

    def _count_asked_of(self, source_id: int) -> int | None:
        source = self.sources[source_id]
        return source.sample.count if isinstance(source, CalibrationSource) and source.sample else None

    def _warn_of_shortfall(self, splits: list[Split]) -> None:
        for source_id, name in enumerate(self.source_names):
            asked = self._count_asked_of(source_id)
            found = sum(len(view) for split in splits for view in split.views if view.selection.source_id == source_id)
            if asked is not None and found < asked and self.train_size is None:
                rank_zero_warn(f"{name} has only {found:,} of the {asked:,} examples asked of it; taking all.")

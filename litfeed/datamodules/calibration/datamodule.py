"""A few hundred examples, for quantization, pruning and layer fusion."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from lightning.pytorch.trainer.states import TrainerFn
from torch.utils.data import DataLoader

from litfeed.chat import TemplateOptions
from litfeed.datamodules.base import DataModule, summary
from litfeed.datamodules.calibration.catalog import CalibrationCatalog
from litfeed.datamodules.calibration.encoder import CalibrationEncoder
from litfeed.datamodules.calibration.views import ChunkView, RowView
from litfeed.datamodules.instruction.styles import check_style
from litfeed.errors import DataError, check_choice, check_count
from litfeed.loading import AsDataLoader, Schedule
from litfeed.preparation import Encoder
from litfeed.samplers import RandomSampler, Sampler
from litfeed.samplers.ordering import longest_first
from litfeed.splits import Selection, View

_DEFAULT_CHUNK = 2048


@dataclass(kw_only=True, eq=False, repr=False)
class CalibrationDataModule(TemplateOptions, DataModule):
    """Takes `num_samples` examples from text, instruction, chat or tokenized rows, and tokenizes no others.

    With no source there is no loader, and a `DataLoader` given as `source` is served as it is.
    """

    overflows = ("truncate", "drop", "error")

    num_samples: int | None = None
    """How many examples, shared among the sources evenly or by weight. By default all."""
    pick: Literal["random", "first", "longest"] = "random"
    """Which rows are taken. Their order is the sampler's matter."""
    chunks: bool = False
    """Join the rows and cut them into chunks of exactly `max_length`, which `num_samples` then counts."""
    separator: str = ""
    """What follows each text when rows are joined."""
    add_special_tokens: bool | None = None
    """By default rows get the tokenizer's special tokens, and chunks get none."""
    extra_source: Any = None
    """Taken whole, on top of `num_samples`; given like `source`."""
    texts: list[str] | None = None
    """Strings that are taken on top of `num_samples`."""
    pre_sharded: bool = False
    """Each rank's source is already its share, as with `rank_slice`."""
    style: str | None = None
    """How instruction rows are written out, as in InstructionDataModule."""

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

    @property
    def length_limit(self) -> int | None:
        limit = self.engine.limit
        return self.max_length or (min(_DEFAULT_CHUNK, limit or _DEFAULT_CHUNK) if self.chunks else limit)

    @property
    def window(self) -> int | None:
        return self.length_limit if self.chunks else None

    def default_sampler(self) -> Sampler:
        return RandomSampler(1)  # so that no pad token enters a statistic

    def make_catalog(self) -> CalibrationCatalog:
        return CalibrationCatalog(self)

    def make_encoder(self) -> Encoder:
        chat = self.chat_options(train_on="all")
        special = not self.chunks if self.add_special_tokens is None else self.add_special_tokens
        return CalibrationEncoder(chat, self.style, special, self.chunks, self.separator)

    def make_view(self, selection: Selection, split: str) -> View:
        assert isinstance(self.catalog, CalibrationCatalog)
        count = self.catalog.counts.get(selection.source_id) if split == "train" else None
        if self.window:
            return ChunkView(selection, self.window, count)
        return RowView(selection, self.length_limit, self.overflow or "truncate", count)

    def loader(self, split: str = "train", **options: Any) -> Any:
        """A real `DataLoader`, as compression libraries demand; None if there is no source. See `DataModule.loader`."""
        if isinstance(self.source, DataLoader):
            return self.source
        return AsDataLoader(super().loader(split, **options)) if self.catalog.sources else None

    def _trainer_loader(self, split: str) -> Any:
        if self.catalog.sources and not isinstance(self.source, DataLoader):
            return super()._trainer_loader(split)
        return [] if self.source is None and self.trainer is not None else self.loader(split)

    def sampler_for(self, split: str) -> Sampler:
        return super().sampler_for("validation" if split == "predict" else split)

    def _deal(self, split: str, rank: int, world_size: int, accumulate: int) -> tuple[int, Schedule]:
        """Each rank batches its own share, the same way on every pass: libraries match passes by position."""
        if self.pre_sharded:
            rank, world_size = 0, 1
        elif self.trainer is not None and self.trainer.state.fn == TrainerFn.FITTING:  # gradients need equal steps
            return super()._deal(split, rank, world_size, accumulate)
        found, sampler = self.split(split), self.sampler_for(split)
        if self.trainer is not None and len(found) < world_size:
            raise DataError(f"{len(found)} examples leave some of {world_size} ranks none. Raise num_samples.")
        dealt = longest_first(found.lengths)
        shares = [np.sort(dealt[each::world_size]) for each in range(world_size)]
        schedules = [Schedule(found, sampler, self.seed, 1, None, varies=False, share=share) for share in shares]
        most = max(schedule.steps for schedule in schedules)
        for schedule, share in zip(schedules, shares, strict=True):
            schedule.steps = min(most, len(share))  # as even as splitting batches can make them
        self._log(summary.describe_shapes(schedules, self.collator_for(split)) if rank == 0 else ())
        return 0, schedules[rank]

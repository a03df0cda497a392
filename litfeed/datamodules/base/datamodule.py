"""The base of every DataModule. It alone has Lightning hooks."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities import rank_zero_info

from litfeed.collators.isolation import refuse_known_leaks
from litfeed.datamodules.base import summary
from litfeed.datamodules.base.batching import Batching
from litfeed.datamodules.base.catalog import Catalog
from litfeed.datamodules.base.resume import TrainerLoader
from litfeed.errors import DataError, check_choice, check_count
from litfeed.examples import IGNORE
from litfeed.loading import AsDataLoader, BatchMaker, Loader, Schedule
from litfeed.preparation import Entry
from litfeed.preparation.cluster import run_on_ray
from litfeed.preparation.workers import run_locally
from litfeed.samplers import Sampler
from litfeed.splits import Split
from litfeed.store import Store

_ALIASES = {"val": "validation", "valid": "validation", "validate": "validation"}
_BATCHING_OPTIONS = ("batch_size", "max_tokens", "row_ids", "num_items_in_batch", "num_workers", "pin_memory")
_REMEDIES = {
    "train": "Set source; to train on another split, name it with Source(..., split=...).",
    "validation": "Set val_size or val_source.",
    "test": "Set test_size or test_source.",
    "minitrain": "Set minitrain_size.",
}


@dataclass(eq=False, repr=False)
class DataModule(Batching, LightningDataModule):
    """Prepares, splits and batches a task's data, for any LightningModule under a default Trainer."""

    def __post_init__(self) -> None:
        per_node = self.prepare_data_per_node
        LightningDataModule.__init__(self)
        self.prepare_data_per_node = per_node
        self.check_options()
        check_choice("overflow", self.overflow, None, *self.overflows)
        self.check_batching()
        self.catalog  # noqa: B018 - sources that cannot work are refused at once
        self._rebuilt: set[str] = set()
        self._training: TrainerLoader | None = None
        self._loaders: list[Loader] = []

    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.catalog.sources))})"

    def __setattr__(self, name: str, value: Any) -> None:
        """Whatever was made from an option is forgotten when it changes, as under Lightning's Tuner."""
        if name in self.__dataclass_fields__:
            value = value.item() if isinstance(value, np.generic) else value
            if "_loaders" in vars(self) and vars(self).get(name, value) is not value:
                self._training = None
                for made in () if name in _BATCHING_OPTIONS else ("catalog", "splits", "engine", "labels"):
                    vars(self).pop(made, None)
        super().__setattr__(name, value)

    @functools.cached_property
    def catalog(self) -> Catalog:
        return self.make_catalog()

    def make_catalog(self) -> Catalog:
        return Catalog(self)

    def prepare_data(self) -> None:
        """Build whatever the cache lacks."""
        self.catalog.forget_parts()
        predicting = self.trainer is not None and self.trainer.state.fn == TrainerFn.PREDICTING
        try:
            for _, _, entry in self.catalog.entries(predicting or set(self.catalog.roles) == {"predict"}, refresh=True):
                self._build(entry)
        except DataError as error:
            if self.trainer is None or self.trainer.world_size == 1:
                raise
            self._failure = error  # raised now, it would reach the other ranks only as a broken connection

    def setup(self, stage: str | None = None) -> None:
        """Open the cache and make the splits."""
        if (failure := vars(self).pop("_failure", None)) is not None:
            raise failure
        others_build = self.trainer is not None and self.trainer.world_size > 1 and not self.catalog.per_rank
        if others_build:
            self.catalog.forget_parts()
        splits = self.catalog.splits(Entry.wait if others_build else self._build, stage == "predict")
        self.splits = splits if stage != "predict" else self.splits | splits
        self._log(summary.describe_splits(splits.values()))
        if stage == "fit":
            self._training = None
            self._log(self.remarks(self.split("train")) if self.catalog.sources else ())

    def teardown(self, stage: str) -> None:
        while self._loaders:
            self._loaders.pop().close()

    def train_dataloader(self) -> Any:
        if self.trainer is None or not self.catalog.sources:
            return self._trainer_loader("train")
        if self._training is None or self._training.trainer is not self.trainer:
            self._training = TrainerLoader(self._trainer_loader("train"), self.trainer)
        return self._training

    def val_dataloader(self) -> Any:
        validating = self.trainer is not None and self.trainer.state.fn == TrainerFn.VALIDATING
        names = [name for name in ("validation", "minitrain") if name in self._made_splits()]
        loaders = [self._trainer_loader(name) for name in names or ["validation"] * (validating or not self.splits)]
        return loaders[0] if len(loaders) == 1 else loaders

    def test_dataloader(self) -> Any:
        return self._trainer_loader("test")

    def predict_dataloader(self) -> Any:
        return self._trainer_loader("predict")

    def state_dict(self) -> dict[str, Any]:
        """The position in the training data."""
        return {} if self._training is None else self._training.position()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict and self.trainer is not None and self.trainer.state.fn == TrainerFn.FITTING:
            self.train_dataloader().resume(state_dict, restart_on_change=self.on_data_change == "restart")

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
        """One rank's batches, for use without a Trainer.

        Args:
            rank: By default this process's, if `torch.distributed` is running.
            epoch: Serve this epoch on every pass. By default each complete pass moves on, from epoch 0.
            accumulate: Batches to an optimizer step, for `num_items_in_batch`.
            repeat: Never end: go on to the next epoch, in its own order, whenever one is over.
        """
        for option, value, least in (
            ("epoch", epoch, 0),
            ("start_batch", start_batch, 0),
            ("accumulate", accumulate, 1),
        ):
            check_count(option, value, least)
        found = self.split(split)
        collator = self.collator_for(found.name)
        training = found.name == "train"
        has_labels = "labels" in found.take(np.zeros(1, np.int64)).per_token()
        counts = training and self.causal and self.num_items_in_batch and collator.keeps_labels and has_labels
        return Loader(
            functools.partial(self._place, found.name, rank, world_size, accumulate),
            BatchMaker(found, collator),
            epoch=epoch,
            start_batch=start_batch,
            repeat=repeat,
            accumulate=accumulate if counts else None,
            row_ids=self.row_ids,
            num_workers=self.num_workers,
            pin_memory=bool(self.pin_memory),
            data_identity=self.catalog.identity(found) if training else {"examples": found.identity},
        )

    def dataset(self, split: str = "train") -> Any:
        """The split as a `datasets.Dataset` in memory, for other trainers; of a weighted mixture, its first epoch."""
        found = self.split(split)
        mixture = self.catalog.mixture(found) if found.name == "train" else None
        return found.to_dataset(mixture.draw(0, mixture.epoch_tokens) if mixture else np.arange(len(found)))

    def split(self, name: str) -> Split:
        name = _ALIASES.get(name, name)
        check_choice("split", name, *_REMEDIES, "predict")
        if name == "predict" and name not in self.splits:
            self.setup("predict")
        elif name != "predict" and name not in self._made_splits():
            raise DataError(f"There is no {name} split, only {' and '.join(self.splits)}. {_REMEDIES[name]}")
        return self.splits[name]

    def stores(self, split: str) -> list[Store]:
        """The cache entries of one of the sources' own splits, built if need be, for what is needed before setup."""
        return [self._build(entry) for name, _, entry in self.catalog.entries(False, refresh=False) if name == split]

    def schedule(self, split: str, world_size: int, sampler: Sampler | None = None) -> Schedule:
        """Which examples each rank gets at each step."""
        found = self.split(split)
        sampler = sampler or self.sampler_for(found.name)
        if found.name != "train":
            return Schedule(found, sampler, 0, world_size, None, varies=False)
        overfits = getattr(self.trainer, "overfit_batches", 0) > 0
        schedule = Schedule(found, sampler, self.seed, world_size, self.catalog.mixture(found), varies=not overfits)
        if not schedule.steps or (schedule.mixture is None and len(found) < world_size):
            raise DataError(
                f"The train split has {len(found)} examples, too few to give each of {world_size} ranks a batch. "
                "Use more data, a larger epoch_tokens or fewer devices."
            )
        return schedule

    def accumulation_for(self, tokens_per_step: int, world_size: int = 1) -> int:
        """The `accumulate_grad_batches` that comes closest to this many real tokens an optimizer step."""
        return max(round(tokens_per_step / self.schedule("train", world_size).tokens_per_step), 1)

    @staticmethod
    def real_rows(batch: Any) -> torch.Tensor:
        """Which rows of a batch are examples, and not fillers; of a packed batch, which segments."""
        if not isinstance(batch, Mapping):  # a tuple has no row_id; of a pipeline's rows, the fillers have no labels
            return (batch[-1] != IGNORE).any(dim=1)
        if "row_id" in batch:
            return batch["row_id"] >= 0
        ids = next(value for name, value in batch.items() if name.endswith("input_ids"))
        count = len(batch["cu_seq_lens_q"]) - 1 if "cu_seq_lens_q" in batch else len(ids)
        return torch.ones(count, dtype=torch.bool, device=ids.device)

    def _made_splits(self) -> dict[str, Split]:
        if not self.splits.keys() - {"predict"}:
            self.setup()
        return self.splits

    def _build(self, entry: Entry) -> Store:
        run = functools.partial(run_locally, workers=self.prepare_workers)
        if self.ray_address is not None:
            run = functools.partial(run_on_ray, address=self.ray_address)
        store = entry.build(run, rebuild=self.rebuild and entry.key not in self._rebuilt)
        self._rebuilt.add(entry.key)
        self.check_store(store)
        return store

    def _trainer_loader(self, split: str) -> Loader:
        if (trainer := self.trainer) is None:
            return self.loader(split)
        # Under tensor parallelism these are not the global rank and size.
        placing = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        accumulate = trainer.accumulate_grad_batches
        loader = self.loader(split, rank=placing["rank"], world_size=placing["num_replicas"], accumulate=accumulate)
        loader = loader.loader if isinstance(loader, AsDataLoader) else loader
        if loader.maker.collator.packs:
            refuse_known_leaks(trainer.lightning_module)
        loader.pin_memory = trainer.strategy.root_device.type == "cuda" if self.pin_memory is None else self.pin_memory
        self._loaders.append(loader)
        return loader

    def _place(self, split: str, rank: int | None, world_size: int | None, accumulate: int) -> tuple[int, Schedule]:
        running = torch.distributed.is_available() and torch.distributed.is_initialized()
        if world_size is None:
            world_size = torch.distributed.get_world_size() if running else 1
        if rank is None:
            rank = torch.distributed.get_rank() if running and world_size > 1 else 0
        if not 0 <= rank < world_size:
            raise DataError(f"rank is {rank}; with world_size={world_size} it must be from 0 to {world_size - 1}.")
        return self._deal(split, rank, world_size, accumulate)

    def _deal(self, split: str, rank: int, world_size: int, accumulate: int) -> tuple[int, Schedule]:
        """A schedule, and which of its ranks this one is."""
        schedule, collator = self.schedule(split, world_size), self.collator_for(split)
        if rank == 0:
            self._log(summary.describe_schedule(schedule, accumulate))
            self._log(summary.describe_shapes([schedule], collator) if collator.cuts or collator.height else ())
        return rank, schedule

    def _log(self, lines: Iterable[str]) -> None:
        for line in lines:
            rank_zero_info(f"litfeed: {line}")

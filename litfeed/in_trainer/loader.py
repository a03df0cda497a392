"""A loader that follows the Trainer which uses it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.utilities import rank_zero_warn

from litfeed.errors import DataError
from litfeed.in_trainer import internals
from litfeed.in_trainer.hooks import LoaderHooks, callback_of
from litfeed.loading import Loader
from litfeed.model_checks import ModelGuard

_UNEVEN = 0.2


class TrainerLoader(Loader):
    """A `Loader` that takes its rank, its accumulation and its position from a Trainer, once one starts to use it.

    Anywhere else it is a plain `Loader`, also when a callback looks into it during training.

    Args:
        loader_args: Those of `Loader`.
        causal: Whether the labels are those of a causal LM.
        loss_per_example: Whether the task's loss is a mean over examples, and not over labels.
        shows_steps: Show each optimizer step's batches beforehand to a module that has `count_step_items`.
        restart_on_change: On resuming with other data than the checkpoint's, start the epoch again.
        loader_options: Those of `Loader`.
    """

    def __init__(
        self,
        *loader_args: Any,
        causal: bool,
        loss_per_example: bool,
        shows_steps: bool,
        restart_on_change: bool,
        **loader_options: Any,
    ) -> None:
        super().__init__(*loader_args, **loader_options)
        self.causal, self.loss_per_example = causal, loss_per_example
        self.shows_steps, self.restart_on_change = shows_steps, restart_on_change
        self._given_placement = self.placement
        self._has_own_position = self._stays_in_epoch or self.start_batch > 0
        self._trainer: Trainer | None = None
        """The Trainer that trains on it."""
        self._serving: tuple[int, int] | None = None
        """The epoch that the Trainer is being served, and the batch at which that began."""

    def __len__(self) -> int:
        self._join_calling_trainer()
        return super().__len__()

    def __iter__(self) -> Iterator[Any]:
        # This runs at the first `next()`. Lightning can call `iter()` before it has restored its counters.
        caller = self._join_calling_trainer()
        if caller is None:
            yield from super().__iter__()
            return
        LoaderHooks.of(caller.trainer).begin_pass(self)
        if caller.trains:
            batches = self._training_batches(caller.trainer)
        else:
            batches = self.batches(self.epoch, self.start_batch, self.schedule.steps)
        guard = callback_of(caller.trainer, ModelGuard)
        for batch in batches:
            guard.note_served(batch)
            yield batch

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_trainer": None, "_serving": None}

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch handed out; in a Trainer, after the last optimizer step."""
        if self._trainer is None or self._serving is None:
            return super().state_dict()
        (epoch, start), progress = self._serving, internals.batch_progress(self._trainer)
        done = progress.current.processed
        if progress.is_last_batch and done == progress.current.ready:
            return self.saved(epoch + 1, 0)
        if not self._is_alone:
            return self.saved(epoch, done % self._batches_an_epoch)
        if done >= self._batches_an_epoch:
            return self.saved(epoch + 1, 0)
        # A checkpoint holds no pending gradients, so the batches of an unfinished optimizer step come again.
        return self.saved(epoch, max(done - done % self.accumulate, start))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        caller = self._join_calling_trainer()
        if caller is None:
            super().load_state_dict(state)
            self._has_own_position = True
        elif state:
            LoaderHooks.of(caller.trainer).resume(self, state)

    def attach(self, trainer: Trainer) -> None:
        """Take the ranks, the accumulation and the device of this Trainer, and give it litfeed's callbacks."""
        # Under tensor parallelism these are not the global rank and size.
        ranks = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
        if self._given_placement.rank is None and self._given_placement.world_size is None:
            self.placement = replace(self.placement, rank=ranks["rank"], world_size=ranks["num_replicas"])
        self.accumulate = trainer.accumulate_grad_batches
        guard = callback_of(trainer, ModelGuard)
        if self.order.split.name == "train":
            guard.causal = self.causal
            # DeepSpeed counts the batches itself, and does not step at the end of an epoch as Lightning does.
            counts_across_epochs = trainer.strategy.handles_gradient_accumulation
            self.order = replace(self.order, whole_steps_of=self.accumulate if counts_across_epochs else 1)
        if self.pin_memory is None:
            self.pin_memory = trainer.strategy.root_device.type == "cuda"
        LoaderHooks.of(trainer).add(self)

    def resume(self, state: dict[str, Any]) -> None:
        """Take up a checkpoint's position, and move the Trainer's counters to match."""
        assert self._trainer is not None
        if self.restart_on_change and self.changes_since(state):
            self.epoch, self.start_batch, self._reached = state["epoch"], 0, None
        else:
            super().load_state_dict(state)
        if not self._is_alone:
            if self.start_batch != state["step"]:
                raise DataError(
                    "Several training loaders can resume in the middle of an epoch only with the data, devices and "
                    "batching that they had. Restore those, or resume from a checkpoint of an epoch's end."
                )
            return
        if self.start_batch >= self._batches_an_epoch:  # limit_train_batches ends the epoch before the saved step
            self.epoch, self.start_batch = self.epoch + 1, 0
        internals.move_counters(self._trainer, self.epoch, self.start_batch)

    def take_over_from(self, earlier: "TrainerLoader") -> None:
        """Go on where another loader stands, as the Trainer has reloaded its loader."""
        position = earlier.state_dict() if earlier._serving is None else earlier.saved(self.epoch, 0)
        if not self.changes_since(position):
            super().load_state_dict(position)

    def is_filler(self, step: int) -> bool:
        """Return whether the Trainer's batch at this step only keeps the rank in step with the others."""
        if self._serving is None or not self._is_alone:
            return False
        return self._has_no_examples(self._serving[0], step)

    def evaluates_filler(self, batch_idx: int) -> bool:
        """Return the same for a batch of a pass that is not training."""
        return self._has_no_examples(self.epoch, self.start_batch + batch_idx)

    def _has_no_examples(self, epoch: int, step: int) -> bool:
        schedule, rank, _ = self._rank_schedule()
        return step < schedule.steps and not len(schedule.epoch(epoch).batch(step, rank))

    @property
    def _is_alone(self) -> bool:
        """Whether the Trainer has no other training loader, so that its batches are this loader's."""
        return self._trainer is not None and len(internals.training_loaders(self._trainer)) <= 1

    @property
    def _batches_an_epoch(self) -> int:
        assert self._trainer is not None
        return internals.batches_an_epoch(self._trainer, self.schedule.steps)

    def _join_calling_trainer(self) -> internals.Caller | None:
        caller = internals.calling_loop()
        if caller is None:
            return None
        hooks = LoaderHooks.of(caller.trainer)
        if not caller.trains:
            if self not in hooks.training:
                self.attach(caller.trainer)
        elif self not in hooks.training:
            if self._has_own_position:
                raise DataError(
                    "This loader was given an epoch, a start_batch or a saved state, but a Trainer keeps the position "
                    "itself. Give it data.train_dataloader(), and resume with ckpt_path."
                )
            self._trainer, self._serving, self._placed = caller.trainer, None, None
            self.epoch, self.start_batch, self._reached = caller.trainer.current_epoch, 0, None
            self.attach(caller.trainer)
            self._refuse_steps_across_epochs()
            hooks.start_training_on(self, caller.trainer)
        return caller

    def _refuse_steps_across_epochs(self) -> None:
        if self._batches_an_epoch % self.order.whole_steps_of:
            raise DataError(
                f"limit_train_batches leaves {self._batches_an_epoch} batches an epoch, and this strategy would carry "
                f"the last ones over to the next epoch's first step. Make it a multiple of {self.accumulate}."
            )

    def _training_batches(self, trainer: Trainer) -> Iterator[Any]:
        epoch, stop = trainer.current_epoch, self._batches_an_epoch
        start = internals.batch_progress(trainer).current.ready
        if not self._is_alone:  # Lightning cycles through the shorter of several loaders
            start %= stop
        self._serving, self.accumulate = (epoch, start), trainer.accumulate_grad_batches
        batches = self.batches(epoch, start, stop, counted_from=start)
        count_step_items = getattr(trainer.lightning_module, "count_step_items", None)
        if count_step_items is None:
            self._warn_of_uneven_batches(epoch)
        if count_step_items is None or not self.shows_steps or not self._is_alone:
            yield from batches
            return
        usual_examples = self._usual_examples_a_step(epoch)
        while window := list(islice(batches, self.accumulate - start % self.accumulate)):
            real = [batch for step, batch in enumerate(window, start) if not self.is_filler(step)]
            count_step_items(real, usual_examples)
            start += len(window)
            yield from window

    def _warn_of_uneven_batches(self, epoch: int) -> None:
        sizes = self.schedule.epoch(epoch).plan.batches.lengths
        if self.loss_per_example and not self.order.sampler.equal_counts and sizes.std() > _UNEVEN * sizes.mean():
            rank_zero_warn(
                f"{type(self.order.sampler).__name__} puts from {sizes.min()} to {sizes.max()} examples in a batch, so "
                "a mean over the batch weighs long examples more. Sum the losses, or set max_tokens in its place."
            )

    def _usual_examples_a_step(self, epoch: int) -> float | None:
        """Return the mean examples in an optimizer step, where dividing by a step's own would favour the long ones."""
        if not self.loss_per_example or self.order.sampler.equal_counts:
            return None
        steps = -(-self.schedule.steps // self.accumulate)
        return len(self.schedule.epoch(epoch).members) / steps

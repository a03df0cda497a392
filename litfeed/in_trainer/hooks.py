"""The callback that a loader adds to the Trainer which uses it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakSet

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from litfeed.in_trainer import internals
from litfeed.in_trainer.log_weights import restore_log, weigh_log

if TYPE_CHECKING:
    from litfeed.in_trainer.loader import TrainerLoader

_POSITION_KEYS = {"format", "epoch", "step", "seen", "data"}


class LoaderHooks(Callback):
    """Saves and restores the position, keeps fillers from moving the weights, and weighs what the module logs.

    Attributes:
        training: The loaders that the latest `fit` trains on.
        is_filler: Whether the running step's batch only keeps the rank in step. A batch without `row_id` cannot say.
    """

    def __init__(self) -> None:
        self.training: list[TrainerLoader] = []
        self._loaders: WeakSet[TrainerLoader] = WeakSet()
        self._saved_position: dict[str, Any] | None = None
        """What the checkpoint holds as a DataModule's state."""
        self._resumed: list[TrainerLoader] = []
        self._is_loader_stateful = False
        self._starting: TrainerLoader | None = None
        self._loader_of: dict[tuple[bool, int], TrainerLoader] = {}
        """By whether it trains, and by `dataloader_idx`."""
        self.is_filler = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # a spawned process makes its own loaders

    @classmethod
    def of(cls, trainer: Trainer) -> Self:
        """Return the Trainer's one instance, adding it if there is none."""
        return callback_of(trainer, cls)

    def position(self) -> dict[str, Any]:
        """Return the position in the training data; nothing if there is no one loader that has it."""
        return self.training[0].state_dict() if len(self.training) == 1 else {}

    # What the loaders and the DataModule report

    def add(self, loader: "TrainerLoader") -> None:
        self._loaders.add(loader)

    def begin_pass(self, loader: "TrainerLoader") -> None:
        self._starting = loader

    def start_training_on(self, loader: "TrainerLoader", trainer: Trainer) -> None:
        """Give a loader that the Trainer is about to train on its position."""
        given = internals.training_loaders(trainer)
        self._is_loader_stateful = given == [loader]
        if len(given) == 1 and self.training:
            earlier, self.training = self.training[0], [loader]
            loader.take_over_from(earlier)
            self._resumed.append(loader)
            earlier.close()
            return
        self.training.append(loader)
        self._resume_from_checkpoint(trainer)

    def offer_position(self, position: dict[str, Any], trainer: Trainer) -> None:
        self._saved_position = position
        self._resume_from_checkpoint(trainer)

    def resume(self, loader: "TrainerLoader", position: dict[str, Any]) -> None:
        if loader not in self._resumed:
            self._resumed.append(loader)
            loader.resume(position)

    # Lightning's hooks

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._loader_of = {}
        if stage == "fit":
            self.training, self._resumed, self._saved_position = [], [], None

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        for loader in self._loaders:
            loader.close()

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":
            self._saved_position = self._saved_position or _position_in(checkpoint)
            self._resume_from_checkpoint(trainer)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        data: Any = getattr(trainer, "datamodule", None)
        if hasattr(data, "plain_hparams") and data.CHECKPOINT_HYPER_PARAMS_KEY in checkpoint:
            checkpoint[data.CHECKPOINT_HYPER_PARAMS_KEY] = data.plain_hparams
        # After `fit`, any other call of the Trainer makes it forget its training loader.
        states = internals.loader_states_in(checkpoint)
        if self._is_loader_stateful and not states and (position := self.position()):
            states.append(position)

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        self.is_filler = any(loader.is_filler(batch_idx) for loader in self.training)
        self._start_batch(trainer, pl_module, batch, 0)

    def on_before_backward(self, trainer: Trainer, pl_module: LightningModule, loss: torch.Tensor) -> None:
        # A filler is a copy of a real row. Even with no labels it would give a router's loss a gradient.
        if self.is_filler and loss.requires_grad:
            loss.register_hook(torch.zeros_like)

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._start_batch(trainer, pl_module, batch, dataloader_idx)
        loader = self._loader_of.get((False, dataloader_idx))
        self.is_filler = loader is not None and loader.evaluates_filler(batch_idx)

    def on_validation_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        restore_log(pl_module)

    on_test_batch_start = on_validation_batch_start
    on_train_batch_end = on_test_batch_end = on_exception = on_validation_batch_end

    def _start_batch(self, trainer: Trainer, module: LightningModule, batch: Any, dataloader_idx: int) -> None:
        key = trainer.training, dataloader_idx
        if self._starting is not None:
            self._loader_of[key], self._starting = self._starting, None
        if key in self._loader_of and isinstance(batch, Mapping):
            loader = self._loader_of[key]
            weigh_log(module, batch, causal=loader.causal, loss_per_example=loader.loss_per_example)

    def _resume_from_checkpoint(self, trainer: Trainer) -> None:
        """Resume each training loader, once both it and the checkpoint are there. Either can come first."""
        given = internals.training_loaders(trainer)
        stateful = [each for each in given if hasattr(each, "state_dict") and hasattr(each, "load_state_dict")]
        states = internals.loader_states_to_load(trainer)
        of_datamodule = self._saved_position or _position_in(internals.checkpoint_being_loaded(trainer))
        for loader in self.training:
            if of_datamodule and len(given) == 1:
                self.resume(loader, of_datamodule)
            elif len(states) == len(stateful):
                own = [state for each, state in zip(stateful, states, strict=True) if each is loader or len(given) == 1]
                if own and _is_position(own[0]):
                    self.resume(loader, own[0])


def callback_of(trainer: Any, kind: type[Any]) -> Any:
    """Return the Trainer's callback of this class, adding one if there is none."""
    for callback in trainer.callbacks:
        if isinstance(callback, kind):
            return callback
    place = internals.first_place_for_callback(trainer)
    # A new list, since Lightning may be looping over the old one.
    trainer.callbacks = [*trainer.callbacks[:place], kind(), *trainer.callbacks[place:]]
    return trainer.callbacks[place]


def _position_in(checkpoint: dict[str, Any]) -> dict[str, Any] | None:
    """Lightning files a DataModule's state under the name of its class, which may have changed since."""
    return next(filter(_is_position, checkpoint.values()), None)


def _is_position(value: object) -> bool:
    return isinstance(value, dict) and value.keys() >= _POSITION_KEYS

"""`save_hyperparameters()` for a DataModule, whose arguments are often objects."""

import inspect
import os
from collections.abc import Mapping
from types import FrameType
from typing import Any

from lightning.pytorch import LightningDataModule
from lightning.pytorch.core.mixins.hparams_mixin import _given_hyperparameters
from lightning.pytorch.utilities.parsing import collect_init_args


class PlainHyperparameters(LightningDataModule):
    """Keeps every argument in `hparams`, and gives loggers and checkpoints only those that are plain values.

    A checkpoint that held a tokenizer or a sampler would not load under `weights_only`.
    """

    def save_hyperparameters(self, *args: Any, frame: FrameType | None = None, **options: Any) -> None:
        frame = frame or inspect.stack(0)[1].frame
        if _given_hyperparameters.get() is not None or frame.f_code.co_name != "__init__":
            return super().save_hyperparameters(*args, frame=frame, **options)
        # Of a dataclass Lightning would save the fields, and not the arguments of the subclass's own `__init__`.
        arguments: dict[str, Any] = {}
        for each in collect_init_args(frame, [], classes=(LightningDataModule,)):
            arguments |= each
        token = _given_hyperparameters.set(arguments)
        try:
            return super().save_hyperparameters(*args, frame=frame, **options)
        finally:
            _given_hyperparameters.reset(token)

    @property
    def hparams_initial(self) -> Any:
        """What loggers are given."""
        return _plain_entries(getattr(self, "_hparams_initial", {}))

    @property
    def plain_hparams(self) -> dict[str, Any]:
        """What checkpoints are given."""
        return _plain_entries(self.hparams)


def _plain_entries(values: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in values.items()}
    return {name: value for name, value in values.items() if _is_plain(value)}


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple):
        return type(value) in (list, tuple) and all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, str)

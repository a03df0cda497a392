"""The data's classes reach the model's constructor, and stay with its checkpoints.

`link_arguments` would also write them into the hyperparameters of models that take none, which then fail to load.
"""

import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import Callback, LightningModule, Trainer

from litfeed.datamodules.supervised.base import ClassesDataModule
from litfeed.datamodules.supervised.labels.reading import class_name
from litfeed.errors import DataError, excerpt
from litfeed.models.labelled import CHECKPOINT_KEY

_PARAMETERS = {"label_names", "num_labels", "problem_type"}


class SaveLabels(Callback):
    def __init__(self, data: ClassesDataModule) -> None:
        self.data = data

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = {name: getattr(self.data, name) for name in self.data.given}


def excuse_parameters(parser: ArgumentParser, excused: bool) -> None:
    """While they are excused, a config may leave the parameters out even if the model requires them."""
    model: Any = next(action for action in parser._actions if action.dest == "model")
    model.sub_add_kwargs["linked_targets"] = _PARAMETERS if excused else set()


def has_classes(config: Namespace) -> bool:
    made = (path := config.get("data.class_path")) and pkgutil.resolve_name(path)
    return isinstance(made, type) and issubclass(made, ClassesDataModule)


def pass_labels(data: ClassesDataModule, config: Namespace) -> bool:
    """Write the classes into the model's config, if they are known. A checkpoint's outrank those of today's source."""
    is_users_order = data.given["label_names"] is not None
    for name, saved in (kept := _saved_labels(config.get("ckpt_path"))).items():
        if (given := data.given.get(name, saved)) is None:
            setattr(data, name, saved)
        elif (list(map(class_name, given)) if isinstance(given, list) else given) != saved:
            raise DataError(f"{name} is {excerpt(given)}, but the checkpoint has {excerpt(saved)}. Leave it unset.")
    if kept and not is_users_order:
        data.labels = replace(data.labels, explain_numbers=False)
    if not data.knows_labels:
        return False
    for name, value in data.model_arguments().items():
        for section in ("init_args", "dict_kwargs"):
            if name in (arguments := config["model"].get(section) or {}):
                arguments[name] = value
    return True


def _saved_labels(path: Any) -> dict[str, Any]:
    if not path or not Path(path).is_file():
        return {}
    return torch.load(path, map_location="meta", weights_only=True).get(CHECKPOINT_KEY, {})

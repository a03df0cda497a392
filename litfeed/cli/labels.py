"""Passing the data's classes to the model's constructor, and saving them in its checkpoints.

LightningCLI's `link_arguments` is not used: it would also write them into the hyperparameters of models that do not
take them, whose checkpoints then fail to load.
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

_LABEL_PARAMETERS = {"label_names", "num_labels", "problem_type"}


class SaveLabels(Callback):
    """Saves the classes in every checkpoint, whatever the model.

    Args:
        data: The DataModule whose classes are saved.
    """

    def __init__(self, data: ClassesDataModule) -> None:
        self.data = data

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = {name: getattr(self.data, name) for name in self.data.given}


def set_label_parameters_optional(parser: ArgumentParser, optional: bool) -> None:
    """Let a config leave out the model's label parameters, even required ones, since the data will supply them."""
    model: Any = next(action for action in parser._actions if action.dest == "model")
    model.sub_add_kwargs["linked_targets"] = _LABEL_PARAMETERS if optional else set()


def has_classes(config: Namespace) -> bool:
    """Return whether the config names a DataModule that has classes."""
    class_path = config.get("data.class_path")
    data_class = pkgutil.resolve_name(class_path) if class_path else None
    return isinstance(data_class, type) and issubclass(data_class, ClassesDataModule)


def pass_labels(data: ClassesDataModule, config: Namespace) -> bool:
    """Write the classes into the model's config, and return whether there were any to write.

    The classes saved in `ckpt_path` take precedence over those of the source, which may have changed since.
    """
    is_users_order = data.given["label_names"] is not None
    from_checkpoint = _saved_labels(config.get("ckpt_path"))
    for name, saved in from_checkpoint.items():
        given = data.given.get(name, saved)
        if given is None:
            setattr(data, name, saved)
        elif (list(map(class_name, given)) if isinstance(given, list) else given) != saved:
            raise DataError(f"{name} is {excerpt(given)}, but the checkpoint has {excerpt(saved)}. Leave it unset.")
    if from_checkpoint and not is_users_order:  # we chose the order, so numbers in the data are not positions in it
        data.labels = replace(data.labels, numbers_are_indices=False)
    if not data.knows_labels:
        return False
    for name, value in data.model_arguments().items():
        for section in ("init_args", "dict_kwargs"):
            arguments = config["model"].get(section) or {}
            if name in arguments:
                arguments[name] = value
    return True


def _saved_labels(path: Any) -> dict[str, Any]:
    if not path or not Path(path).is_file():
        return {}
    return torch.load(path, map_location="meta", weights_only=True).get(CHECKPOINT_KEY, {})

"""What models with a head of named classes share. A class keeps its output, or there is an error."""

import re
from pathlib import Path
from typing import Any

import transformers

from litfeed.datamodules.supervised.base import ClassesDataModule
from litfeed.datamodules.supervised.labels.reading import class_name
from litfeed.errors import DataError, excerpt
from litfeed.models.base import Model

CHECKPOINT_KEY = "litfeed_labels"


class LabelledModel(Model):
    """Args:
    label_names: The classes, in order; the CLI fills them in. By default those of the model's own configuration.
    """

    load_options = {"ignore_mismatched_sizes": True}

    def __init__(
        self, model: Any, *, label_names: list[str] | None = None, config: dict[str, Any] | None = None, **kwargs: Any
    ) -> None:
        if label_names is not None and isinstance(model, str | Path):
            if kwargs.get("pretrained", True):
                _refuse_reordering(_names_of(transformers.AutoConfig.from_pretrained(model)), label_names)
            numbers = {name: number for number, name in enumerate(label_names)}
            config = {"id2label": dict(enumerate(label_names)), "label2id": numbers} | (config or {})
        super().__init__(model, config=config, **kwargs)
        self.label_names = list(label_names or _names_of(self.model.config))

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.data is not None and self.model.config.get_text_config().pad_token_id is None:
            self.model.config.get_text_config().pad_token_id = self.data.engine.pad_id  # to find a row's last token
        if isinstance(self.data, ClassesDataModule) and stage != "predict" and self.data.knows_labels:
            names = self.data.labels.names
            if len(names) == len(self.label_names) and _is_unnamed(self.label_names):
                self.label_names = names
            _require_same(self.label_names, names, "The model")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(CHECKPOINT_KEY, {})["label_names"] = self.label_names

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.get(CHECKPOINT_KEY, {}).get("label_names", self.label_names)
        if _is_unnamed(self.label_names):
            self.label_names = saved
        _require_same(saved, self.label_names, "The checkpoint")


def _names_of(config: Any) -> list[str]:
    return [class_name(name) for _, name in sorted(config.id2label.items())]


def _is_unnamed(names: list[str]) -> bool:
    return all(re.fullmatch(r"LABEL_\d+", name) for name in names)


def _require_same(trained: list[str], names: list[str], owner: str) -> None:
    if trained != names:
        raise DataError(
            f"{owner} has the {len(trained)} classes {excerpt(trained)}, but here they are the {len(names)} classes "
            f"{excerpt(names)}. Give the model and the DataModule the same label_names."
        )


def _refuse_reordering(own: list[str], names: list[str]) -> None:
    """A trained head would be kept with its outputs mixed up, or thrown away for a class that the data lacks."""
    folded = [name.casefold() for name in own]
    wanted = [name.casefold() for name in names]
    if wanted != folded and set(wanted) <= set(folded) and not _is_unnamed(own):
        spelt = dict(zip(wanted, names, strict=True))
        order = [spelt.get(name.casefold(), name) for name in own]
        raise DataError(f"The model already knows these classes, in another order. Set the data's label_names={order}.")

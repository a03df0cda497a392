"""Keeping the class names of a model's head in step with the data and with checkpoints."""

import re
from pathlib import Path
from typing import Any

import transformers

from litfeed.datamodules.supervised.base import ClassesDataModule
from litfeed.datamodules.supervised.labels.reading import class_name
from litfeed.errors import DataError, excerpt
from litfeed.models.base import Model, ModelOrName

CHECKPOINT_KEY = "litfeed_labels"


class LabelledModel(Model):
    """Base class of the models that have one output for each named class.

    It raises a `DataError` if the pretrained head, a checkpoint and the data disagree on the classes or their order.

    Args:
        model: A name on the Hub, a folder, or a `transformers` model.
        label_names: The classes, in order. The `litfeed` command fills them in from the data. By default those
            of the model's own configuration.
        pretrained: Load the trained weights. If false, the weights are random.
        config: Changes to the model's configuration, such as `{"num_hidden_layers": 2}`.
        learning_rate: AdamW's peak learning rate.
        weight_decay: AdamW's weight decay.
        warmup_steps: Steps over which the learning rate rises. It then falls linearly to zero at the last step.
    """

    load_options = {"ignore_mismatched_sizes": True}

    def __init__(
        self,
        model: ModelOrName,
        *,
        label_names: list[str] | None = None,
        config: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if label_names is not None and isinstance(model, str | Path):
            if kwargs.get("pretrained", True):
                _refuse_reordering(_class_names(transformers.AutoConfig.from_pretrained(model)), label_names)
            numbers = {name: number for number, name in enumerate(label_names)}
            config = {"id2label": dict(enumerate(label_names)), "label2id": numbers} | (config or {})
        super().__init__(model, config=config, **kwargs)
        self.label_names = list(label_names or _class_names(self.model.config))

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.data is not None and self.model.config.get_text_config().pad_token_id is None:
            # A decoder classifies from each row's last token, which it finds by the pad token.
            self.model.config.get_text_config().pad_token_id = self.data.engine.pad_id
        if isinstance(self.data, ClassesDataModule) and stage != "predict" and self.data.knows_labels:
            names = self.data.labels.names
            if len(names) == len(self.label_names) and _are_placeholders(self.label_names):
                self.label_names = names
            _require_same(self.label_names, names, "The model")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint.setdefault(CHECKPOINT_KEY, {})["label_names"] = self.label_names

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.get(CHECKPOINT_KEY, {}).get("label_names", self.label_names)
        if _are_placeholders(self.label_names):
            self.label_names = saved
        _require_same(saved, self.label_names, "The checkpoint")


def _class_names(config: Any) -> list[str]:
    return [class_name(name) for _, name in sorted(config.id2label.items())]


def _are_placeholders(names: list[str]) -> bool:
    return all(re.fullmatch(r"LABEL_\d+", name) for name in names)


def _require_same(trained: list[str], names: list[str], owner: str) -> None:
    if trained != names:
        raise DataError(
            f"{owner} has the {len(trained)} classes {excerpt(trained)}, but here they are the {len(names)} classes "
            f"{excerpt(names)}. Give the model and the DataModule the same label_names."
        )


def _refuse_reordering(head_names: list[str], data_names: list[str]) -> None:
    """Raise if a trained head has all the data's classes, but in another order or among others.

    Loading it would mix up its outputs in the first case, and discard it in the second.
    """
    in_head = [name.casefold() for name in head_names]
    in_data = [name.casefold() for name in data_names]
    if in_data != in_head and set(in_data) <= set(in_head) and not _are_placeholders(head_names):
        data_spelling = dict(zip(in_data, data_names, strict=True))
        order = [data_spelling.get(name.casefold(), name) for name in head_names]
        raise DataError(f"The model already knows these classes, in another order. Set the data's label_names={order}.")

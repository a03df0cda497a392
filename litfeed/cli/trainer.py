"""`litfeed fit`, `validate`, `test` and `predict`: a LightningCLI."""

import sys
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities import rank_zero_info

import litfeed.models  # noqa: F401 - a short class name resolves only once its class is imported
from litfeed.cli.config import MaskingParser, make_data, unwrap_data_errors
from litfeed.cli.labels import SaveLabels, has_classes, pass_labels, set_label_parameters_optional
from litfeed.cli.predictions import PredictionWriter, check_output
from litfeed.datamodules import DataModule
from litfeed.datamodules.secrets import mask_hyperparameters
from litfeed.errors import DataError
from litfeed.sources.local import suggest_similar_paths


class Parser(MaskingParser, LightningArgumentParser):
    """The parser that writes `config.yaml`."""


class MaskDataHyperparameters(Callback):
    """Masks URLs for any DataModule, also one that wraps ours. It waits for `setup`, which may still read them."""

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        mask_hyperparameters(trainer.datamodule)  # type: ignore[attr-defined]


class CLI(LightningCLI):
    """A LightningCLI that also gives the data's classes to the model, checks `ckpt_path` and writes predictions."""

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--output", default="predictions.jsonl", help="Where `predict` writes.")
        set_label_parameters_optional(parser, True)

    def instantiate_classes(self) -> None:
        parser = self._parser(self.subcommand)
        config = self.config.get(str(self.subcommand), self.config)
        # A DataModule with classes is made first, since the model's constructor needs them.
        data: Any = make_data(parser, config) if has_classes(config) else None
        has_labels = data is not None and pass_labels(data, config)
        set_label_parameters_optional(parser, False)
        with unwrap_data_errors():
            super().instantiate_classes()
        self.trainer.callbacks.append(MaskDataHyperparameters())  # type: ignore[attr-defined]
        if has_labels:
            self.datamodule = data
            self.trainer.callbacks.append(SaveLabels(data))  # type: ignore[attr-defined]

    def before_instantiate_classes(self) -> None:
        path = self.config.get(f"{self.subcommand}.ckpt_path")
        if path in ("last", "best") and self.subcommand != "fit":  # Lightning would warn and go on with the base model
            raise DataError(f'A new run has no "{path}" checkpoint. Give --ckpt_path the file that fit saved.')
        if path and path not in ("last", "best", "hpc") and ":" not in str(path) and not Path(path).exists():
            raise DataError(f"The checkpoint {path} does not exist. {suggest_similar_paths(str(path))}".strip())
        if self.subcommand == "predict":
            check_output(self._parser("predict"), self.config["predict"])

    def after_fit(self) -> None:
        if path := getattr(self.trainer.checkpoint_callback, "best_model_path", None):
            rank_zero_info(f"litfeed: saved {path}")

    def before_predict(self) -> None:
        if isinstance(self.datamodule, DataModule):
            self.datamodule.row_ids = True
        self.trainer.callbacks.append(PredictionWriter(Path(self.config["predict"]["output"])))  # type: ignore[attr-defined]


def run(arguments: list[str]) -> None:
    sys.argv[1:] = arguments  # Lightning starts the other ranks with these
    parser_options = {"prog": "litfeed", "exit_on_error": False}
    CLI(save_config_kwargs={"overwrite": True}, parser_class=Parser, parser_kwargs=parser_options)

"""`litfeed fit`, `validate`, `test` and `predict`: a LightningCLI."""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities import rank_zero_info

import litfeed.models  # noqa: F401 - a short class name resolves only once its class is imported
from litfeed.cli.config import instantiate, make_data
from litfeed.cli.labels import SaveLabels, excuse_parameters, has_classes, pass_labels
from litfeed.datamodules import DataModule
from litfeed.datamodules.supervised.views import FIRST_WORD
from litfeed.errors import DataError
from litfeed.sources.local import close_matches


class PredictionWriter(Callback):
    """Gathers every rank's predictions, and writes them as JSONL in source order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: list[dict[str, Any]] = []

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)

    def on_predict_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        if outputs is not None:
            self.rows += _as_rows(outputs, batch)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Ranks that share their data, as under tensor parallelism, predict the same rows.
        shares: list[Any] = [((trainer.distributed_sampler_kwargs or {}).get("rank", 0), self.rows)]
        if trainer.world_size > 1:
            own, shares = shares[0], [None] * trainer.world_size
            torch.distributed.all_gather_object(shares, own)
        if trainer.is_global_zero:
            rows = [row for share in dict(shares).values() for row in share]
            rows.sort(key=lambda row: (row.get("source_id", 0), row.get("row_id", 0), row.get(FIRST_WORD, 0)))
            rows = _join_windows(rows)
            with self.path.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(row, ensure_ascii=False, default=_plain) + "\n" for row in rows)
            rank_zero_info(f"litfeed: wrote {len(rows):,} predictions to {self.path}")


def _as_rows(outputs: Any, batch: Any) -> list[dict[str, Any]]:
    """Our models give finished rows. Another module gives one value a row, or a dict of such."""
    if isinstance(outputs, list) and all(isinstance(row, dict) and "row_id" in row for row in outputs):
        return outputs
    columns = dict(outputs) if hasattr(outputs, "keys") else {"prediction": outputs}
    places = {
        name: batch[name].tolist() for name in ("source_id", "row_id") if isinstance(batch, dict) and name in batch
    }
    columns = places | {name: values for name, values in columns.items() if getattr(values, "ndim", 1)}
    rows = [dict(zip(columns, values, strict=False)) for values in zip(*columns.values(), strict=False)]
    return [row for row in rows if row.get("row_id") != -1]


def _join_windows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A sentence that was tagged in several windows becomes one row again."""
    joined: list[dict[str, Any]] = []
    for row in rows:
        if isinstance(row.get("prediction"), list) and row.pop(FIRST_WORD, 0):
            joined[-1]["prediction"] += row["prediction"]
        else:
            joined.append(row)
    return joined


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


class CLI(LightningCLI):
    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--output", default="predictions.jsonl", help="Where `predict` writes.")
        excuse_parameters(parser, True)

    def instantiate_classes(self) -> None:
        parser, config = self._parser(self.subcommand), self.config.get(str(self.subcommand), self.config)
        # Only a DataModule that may have classes is made ahead of the model.
        data: Any = make_data(parser, config) if has_classes(config) else None
        has_labels = data is not None and pass_labels(data, config)
        excuse_parameters(parser, False)
        instantiate(super().instantiate_classes)
        if has_labels:
            self.datamodule = data
            self.trainer.callbacks.append(SaveLabels(data))  # type: ignore[attr-defined]

    def before_instantiate_classes(self) -> None:
        path = self.config.get(f"{self.subcommand}.ckpt_path")
        if path in ("last", "best") and self.subcommand != "fit":  # Lightning would warn and go on with the base model
            raise DataError(f'A new run has no "{path}" checkpoint. Give --ckpt_path the file that fit saved.')
        if path and path not in ("last", "best", "hpc") and ":" not in str(path) and not Path(path).exists():
            raise DataError(f"The checkpoint {path} does not exist. {close_matches(str(path))}".strip())

    def after_fit(self) -> None:
        if path := getattr(self.trainer.checkpoint_callback, "best_model_path", None):
            rank_zero_info(f"litfeed: saved {path}")

    def before_predict(self) -> None:
        if isinstance(self.datamodule, DataModule):
            self.datamodule.row_ids = True
        self.trainer.callbacks.append(PredictionWriter(Path(self.config["predict"]["output"])))  # type: ignore[attr-defined]


def run(arguments: list[str]) -> None:
    sys.argv[1:] = arguments  # Lightning starts the other ranks with these
    CLI(save_config_kwargs={"overwrite": True}, parser_kwargs={"prog": "litfeed", "exit_on_error": False})

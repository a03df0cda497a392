"""Writing the output of `litfeed predict`."""

import contextlib
import json
import pkgutil
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_info, rank_zero_only

from litfeed.cli.config import make_data
from litfeed.cli.outputs import check_not_an_input, check_writable
from litfeed.datamodules import DataModule
from litfeed.datamodules.supervised.views import FIRST_WORD

Row = dict[str, Any]


@rank_zero_only
def check_output(parser: ArgumentParser, config: Namespace) -> None:
    """Refuse a bad `--output` before the model is loaded, and make its folder. Only rank zero writes it."""
    output, task = Path(config["output"]), config.get("data.class_path")
    is_ours = task is not None and DataModule in getattr(pkgutil.resolve_name(task), "__mro__", ())
    sources = [each.source for each in make_data(parser, config).sources] if is_ours else []
    check_not_an_input("--output", output, config, sources)
    with contextlib.suppress(OSError):  # the next check names the cause
        output.parent.mkdir(parents=True, exist_ok=True)
    check_writable("--output", output)


class PredictionWriter(Callback):
    """Gathers every rank's predictions, and writes them as JSONL in source order.

    Args:
        path: The file to write.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: list[Row] = []

    def on_predict_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, *_: Any
    ) -> None:
        if outputs is not None:
            self.rows += _as_rows(outputs, batch)

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        rows = self._gather_rows(trainer)
        if trainer.is_global_zero:
            rows.sort(key=lambda row: (row.get("source_id", 0), row.get("row_id", 0), row.get(FIRST_WORD, 0)))
            rows = _join_windows(rows)
            with self.path.open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(row, ensure_ascii=False, default=_to_json) + "\n" for row in rows)
            rank_zero_info(f"litfeed: wrote {len(rows):,} predictions to {self.path}")

    def _gather_rows(self, trainer: Trainer) -> list[Row]:
        """Return the rows of each data-parallel replica once. Under tensor parallelism several ranks have the same."""
        if trainer.world_size == 1:
            return list(self.rows)
        replica = (trainer.distributed_sampler_kwargs or {}).get("rank", 0)
        gathered: list[Any] = [None] * trainer.world_size
        torch.distributed.all_gather_object(gathered, (replica, self.rows))
        rows_by_replica = dict(gathered)
        return [row for rows in rows_by_replica.values() for row in rows]


def _as_rows(outputs: Any, batch: Any) -> list[Row]:
    """Convert the result of `predict_step` to one dict per row, leaving out filler rows.

    litfeed's models return such dicts already. Any other module returns one value per row, or a dict of such columns.
    """
    if isinstance(outputs, list) and all(isinstance(row, dict) and "row_id" in row for row in outputs):
        return outputs
    columns = {}
    if isinstance(batch, dict):
        columns = {name: batch[name].tolist() for name in ("source_id", "row_id") if name in batch}
    predicted = dict(outputs) if hasattr(outputs, "keys") else {"prediction": outputs}
    # A scalar, such as the batch's loss, belongs to no row.
    columns |= {name: values for name, values in predicted.items() if getattr(values, "ndim", 1) > 0}
    rows = [dict(zip(columns, values, strict=False)) for values in zip(*columns.values(), strict=False)]
    return [row for row in rows if row.get("row_id") != -1]


def _join_windows(rows: list[Row]) -> list[Row]:
    """Merge the windows of a sentence that was tagged in several parts into one row."""
    joined: list[Row] = []
    for row in rows:
        first_word = row.pop(FIRST_WORD, 0) if isinstance(row.get("prediction"), list) else 0
        if first_word:
            joined[-1]["prediction"] += row["prediction"]
        else:
            joined.append(row)
    return joined


def _to_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)

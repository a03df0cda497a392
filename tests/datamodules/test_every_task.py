"""Every DataModule, as its config sets it up, through every Trainer call and a resume, on two ranks."""

import math
import sys

import pytest
import torch
import yaml
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning_utilities import apply_to_collection

import litfeed.datamodules
from litfeed.cli.trainer import CLI
from tests.helpers import ROOT, Stranger, trainer
from tests.ranks import on_ranks

CONFIGS = {path: yaml.safe_load(path.read_text()) for path in sorted((ROOT / "configs").glob("*.yaml"))}
NARROW = {"num_hidden_layers": 1, "hidden_size": 36}
NARROW_VISION = {"text_config": NARROW, "vision_config": NARROW}


class Record(Callback):
    def __init__(self):
        self.batches = []

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.batches.append(apply_to_collection(batch, torch.Tensor, lambda values: values.flatten()[:500].tolist()))


class Unlabelled(Stranger):
    """For calibration, whose own model trains nothing."""

    def training_step(self, batch, batch_idx):
        return self.model(**batch, labels=batch["input_ids"]).loss

    validation_step = training_step


def test_every_datamodule_has_a_config():
    named = {config["data"]["class_path"].removeprefix("litfeed.") for config in CONFIGS.values()}
    assert named == set(litfeed.datamodules.__all__) - {"DataModule"}


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_fit_resume_validate_test_and_predict(path, tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    sizes = NARROW_VISION if path.stem == "vision_chat" else NARROW
    arguments = [f"--config={path}", "--model.pretrained=false", f"--model.config={sizes}"]
    held = 2 if path.stem == "calibration" else 1  # it has no fillers, so each rank needs an example
    cli = CLI(args=[*arguments, f"--data.val_size={held}", f"--data.test_size={held}"], run=False)
    model, data = cli.model, cli.datamodule
    model.max_new_tokens = 2

    def fit(ckpt_path=None):
        saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=1, save_top_k=-1 if ckpt_path is None else 0)
        flags = {"enable_checkpointing": True, "callbacks": [saver, record := Record()], "limit_val_batches": 1}
        runner = trainer(devices=2, strategy="ddp_find_unused_parameters_true", max_steps=3, max_epochs=-1, **flags)
        runner.fit(Unlabelled(50_000) if path.stem == "calibration" else model, data, ckpt_path=ckpt_path)
        return runner, record.batches

    def run(_):
        (_, whole), (runner, resumed) = fit(), fit("saved/step=1.ckpt")
        assert len(whole) == 3 and resumed == whole[1:]
        metrics = [*runner.validate(model, data, verbose=False), *runner.test(model, data, verbose=False)]
        return whole, metrics, [row["row_id"] for rows in runner.predict(model, data) for row in rows]

    (ours, metrics, predicted), (theirs, other_metrics, other_predicted) = on_ranks(run)
    assert ours != theirs
    assert metrics == other_metrics and all(found and all(map(math.isfinite, found.values())) for found in metrics)
    assert sorted(predicted + other_predicted) == sorted(data.split("predict").rows.tolist())

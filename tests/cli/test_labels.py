import json
import sys
from pathlib import Path

import pytest
import torch
import yaml
from lightning.pytorch import LightningModule

from litfeed.cli import main
from tests.helpers import write_jsonl
from tests.supervised import labelled, saved_encoder

QUIET = {"accelerator": "cpu", "max_epochs": 1, "enable_progress_bar": False, "enable_model_summary": False}


class Counter(LightningModule):
    """A module that knows nothing of litfeed, and requires one of the three parameters."""

    def __init__(self, num_labels: int):
        super().__init__()
        self.save_hyperparameters()
        self.bias = torch.nn.Parameter(torch.zeros(num_labels))

    def training_step(self, batch, batch_idx):
        return -self.bias.log_softmax(0)[batch["labels"]].mean()

    def validation_step(self, batch, batch_idx):
        self.log("mean_label", batch["labels"].float().mean(), batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.fixture
def litfeed(monkeypatch):
    """Runs a command; after `fit`, from its checkpoint."""
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    monkeypatch.setitem(sys.modules, "strangers", sys.modules[__name__])
    monkeypatch.setattr(Counter, "__module__", "strangers")
    saved_encoder("bert")

    def run(command, model, data, *options, **settings):
        sections = {"model": model, "data": {"class_path": data, "init_args": {"tokenizer": "bert", **settings}}}
        Path("run.yaml").write_text(yaml.safe_dump(sections | {"trainer": QUIET}))
        checkpoints = [f"--ckpt_path={path}" for path in Path().glob("lightning_logs/version_0/checkpoints/*")]
        sys.argv[1:] = []
        main([command, "--config=run.yaml", *checkpoints, *options])

    return run


def ours(name):
    return {"class_path": f"litfeed.models.{name}", "init_args": {"model": "bert"}}


def predictions():
    return [json.loads(line) for line in Path("predictions.jsonl").read_text().splitlines()]


def test_a_strangers_model_gets_the_classes_and_its_checkpoint_keeps_them(litfeed):
    task = {"class_path": "strangers.Counter"}, "litfeed.ClassificationDataModule"
    litfeed("fit", *task, source=write_jsonl("train.jsonl", labelled("abc")))
    other = write_jsonl("other.jsonl", labelled("c"))
    litfeed("validate", *task, source=other, val_source=other)
    assert Path("lightning_logs/version_1/metrics.csv").read_text().split() == ["epoch,mean_label,step", "0,2.0,0"]
    with pytest.raises(SystemExit, match="but the checkpoint has"):
        litfeed("validate", *task, val_source=other, label_names=list("cba"))


@pytest.mark.parametrize(("labels", "kind"), [("abc", str), ([0.5, 2], float), ([["a"], ["b", "c"]], list)])
def test_a_checkpoint_predicts_on_rows_without_labels(litfeed, labels, kind):
    task = ours("Classifier"), "litfeed.ClassificationDataModule"
    litfeed("fit", *task, source=write_jsonl("train.jsonl", labelled(labels)))
    litfeed("predict", *task, source=write_jsonl("new.jsonl", [{"text": "the tide"}, {"text": "sand"}]))
    assert [(row["row_id"], type(row["prediction"])) for row in predictions()] == [(0, kind), (1, kind)]


def test_the_windows_of_a_sentence_are_predicted_as_one_row(litfeed):
    task = ours("TokenClassifier"), "litfeed.TokenClassificationDataModule"
    source = write_jsonl("train.jsonl", [{"words": "a day", "tags": "O B-x"}])
    litfeed("fit", *task, source=source)
    new = write_jsonl("new.jsonl", [{"words": "the tide comes in by oslo"}, {"words": "sand"}])
    litfeed("predict", *task, source=source, predict_source=new, max_length=6)
    assert [len(row["prediction"]) for row in predictions()] == [6, 1]
    assert {tag for row in predictions() for tag in row["prediction"]} <= {"O", "B-x"}

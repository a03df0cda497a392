import json
import sys

import pytest
import torch
import yaml

from litfeed.cli import main
from tests.helpers import ROOT, instruction_rows, tiny_tokenizer, write_jsonl

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))


@pytest.fixture
def config(tmp_path):
    tiny_tokenizer().save_pretrained("tokenizer")
    data = {"source": write_jsonl("rows.jsonl", instruction_rows(41)), "tokenizer": "tokenizer", "batch_size": 2}
    settings = {
        "model": {"class_path": "tests.helpers.Stranger"},
        "data": {"class_path": "litfeed.InstructionDataModule", "init_args": data},
        "trainer": {"accelerator": "cpu", "devices": 2, "accumulate_grad_batches": 3, "max_epochs": 2},
    }
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(settings))
    return "run.yaml"


@pytest.fixture
def report(capsys):
    def run(*arguments):
        main(["inspect", *arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.stem)
def test_every_config_can_be_inspected(path, tmp_path, capsys):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    main(["inspect", "--config", str(path), "--html", "report.html"])
    for text in (capsys.readouterr().out, (tmp_path / "report.html").read_text()):
        assert "configs/samples/" in text
        assert "an epoch on 1 device" in text
        assert "Training would stop" not in text


def test_the_steps_are_those_of_fit_with_the_same_config(config, report, tmp_path, monkeypatch):
    training = report("--config", config)["training"]
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    main(["fit", "--config", config, "--trainer.strategy=ddp_fork", "--trainer.enable_progress_bar=false"])
    (checkpoint,) = tmp_path.glob("lightning_logs/*/checkpoints/*.ckpt")
    assert training["total_steps"] == torch.load(checkpoint, weights_only=False)["global_step"] == 8


@pytest.mark.parametrize(
    ("arguments", "devices"),
    [
        (["--devices", "5"], 5),
        (["--config", "{trainer: {num_nodes: 4, callbacks: [{class_path: not.Installed}]}}"], 8),
        (["--trainer.accelerator=gpu", "--trainer.devices=[0, 3, 4]", "--trainer.num_nodes", "2"], 6),
        (["--trainer.devices=0,1,2"], 3),
        (["--trainer.strategy={class_path: ModelParallelStrategy, init_args: {data_parallel_size: 4}}"], 4),
    ],
)
def test_devices_need_not_be_present(config, report, arguments, devices):
    training = report("--config", config, *arguments)["training"]
    assert (training["devices"], training["accumulate"]) == (devices, 3)


def test_a_file_and_a_tokenizer_are_enough(config, report):
    found = report("rows.jsonl", "--tokenizer", "tokenizer", "--data.val_size", "5", "--data.separator=>")
    assert found["task"] == "InstructionDataModule"
    assert [(portion["split"], portion["rows"]) for portion in found["splits"]] == [("train", 36), ("validation", 5)]


def test_row_shows_only_that_row(config, capsys):
    main(["inspect", config, "--row", "7"])
    text = capsys.readouterr().out
    assert "row 7 · rows.jsonl, line 8 · train" in text
    assert "Findings" not in text


def test_strict_fails_on_a_finding_alone(config, capsys):
    main(["inspect", "--config", config, "--strict"])
    main(["inspect", "--config", config, "--data.max_length=30"])
    with pytest.raises(SystemExit, match=r"^1$"):
        main(["inspect", "--config", config, "--data.max_length=30", "--strict"])
    assert "longer than max_length=30" in capsys.readouterr().out


def test_columns_are_joined_and_ignored_from_the_command_line(config, report):
    row = {"ask": "Tide?", "where": "At Elm.", "reply": "Low.", "images": ["a.png"], "hint": "Look at the table first."}
    source = write_jsonl("more.jsonl", [row])
    options = ["--data.columns", "{question: [ask, where], completion: reply}", "--data.ignore_columns", "[images]"]
    found = report(source, "--tokenizer", "tokenizer", *options)
    assert [finding["kind"] for finding in found["findings"]] == ["unread_prose", "reading"]
    assert r"Tide?\n\nAt Elm." in json.dumps(found["examples"])

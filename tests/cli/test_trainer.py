import gzip
import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import yaml

from litfeed.cli import main
from tests.helpers import ROOT, TEXT, chat, tiny_model, tiny_tokenizer

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))
HUB_ROWS = {
    "c4": {"text": TEXT, "timestamp": "2019-04-25T12:57:54Z", "url": "https://example.com"},
    "cnn_dailymail": {"article": TEXT, "highlights": "tide", "id": "0"},
    "gsm8k": {"question": "What comes in?", "answer": TEXT},
    "open_platypus": {"input": "", "output": TEXT, "instruction": "What comes in?", "data_source": "sample"},
    "ultrachat": {"prompt": "What comes in?", "prompt_id": "0", "messages": chat("What comes in?", TEXT)},
    "wikitext2": {"text": f" {TEXT} \n"},
}


@pytest.fixture(autouse=True)
def _arguments(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["litfeed"])


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_config_runs_through_the_cli(config, tmp_path):
    """With the real architecture cut to one layer of random weights."""
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    settings = yaml.safe_load(config.read_text())["model"]["init_args"].get("config", {})
    small = ["--model.pretrained=false", f"--model.config={ {**settings, 'num_hidden_layers': 1} }"]
    short = ["--trainer.max_steps=2", "--trainer.limit_val_batches=1", "--trainer.enable_checkpointing=false"]
    command, metric = ("validate", "activation_absmax") if config.stem == "calibration" else ("fit", "loss")
    main([command, "--config", str(config), *small, *short])
    assert metric in next(tmp_path.glob("lightning_logs/*/metrics.csv")).read_text()


@pytest.mark.parametrize("config", sorted((ROOT / "configs/calibration").glob("*.yaml")), ids=lambda path: path.stem)
def test_hub_config_runs_on_a_local_file_of_its_schema(config):
    settings, rows = yaml.safe_load(config.read_text()), [HUB_ROWS[config.stem]] * 20
    data = settings["data"]["init_args"]
    source = data["source"]
    Path("hub/en").mkdir(parents=True)
    if "data_files" in source:
        Path("hub", source["data_files"]).write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    else:
        pq.write_table(pa.Table.from_pylist(rows), "hub/train.parquet")
        source["split"] = source["split"].removesuffix("_sft")
    tiny_tokenizer().save_pretrained("tiny")
    tiny_model().save_pretrained("tiny")
    settings["model"]["init_args"]["model"] = "tiny"
    data |= {"source": source | {"path": "hub", "name": None}, "tokenizer": "tiny", "num_samples": 3, "max_length": 16}
    Path("local.yaml").write_text(yaml.safe_dump(settings))
    main(["validate", "--config", "local.yaml"])
    assert {int(layer["tokens"]) for layer in torch.load("activation_statistics.pt").values()} == {3 * 16}


@pytest.mark.parametrize(("path", "message"), [("last", 'no "last" checkpoint'), ("nope.ckpt", "does not exist")])
def test_a_checkpoint_that_is_not_there_is_an_error(path, message):
    with pytest.raises(SystemExit, match=message):
        main(["predict", "--config", str(ROOT / "configs/chat.yaml"), "--ckpt_path", path])

import sys

import pytest
import yaml

from litfeed.cli import main
from tests.helpers import ROOT

CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.stem)
def test_config_runs_through_the_cli(config, tmp_path, monkeypatch):
    """With the real architecture cut to one layer of random weights."""
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    settings = yaml.safe_load(config.read_text())["model"]["init_args"].get("config", {})
    small = ["--model.pretrained=false", f"--model.config={ {**settings, 'num_hidden_layers': 1} }"]
    short = ["--trainer.max_steps=2", "--trainer.limit_val_batches=1", "--trainer.enable_checkpointing=false"]
    main(["fit", "--config", str(config), *small, *short])
    assert "loss" in next(tmp_path.glob("lightning_logs/*/metrics.csv")).read_text()

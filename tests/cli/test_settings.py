import shlex
import sys
from pathlib import Path

import pytest

from litfeed.cli import main
from tests.helpers import ROOT

CONFIG = (ROOT / "configs" / "chat.yaml").read_text()


def refusal(line, config, capsys, monkeypatch):
    """Run a command line that must exit with status 2, and return what it printed."""
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    Path("run.yaml").write_text(config)
    with pytest.raises(SystemExit) as stopped:
        main(shlex.split(line))
    assert stopped.value.code == 2
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit", "model"),
        ("fit -c run.yaml --model.init_args.learning_rat=1", "no option learning_rat. Did you mean learning_rate?"),
        ("fit -c run.yaml --trainer.max_steps many", "trainer.max_steps"),
        ("fit -c run.yaml --max_steps 1 --data.sampler null", "--max_steps"),
        ("prepare -c run.yaml --data.sampler PackingSamplr", "Did you mean PackingSampler?"),
        ("prepare -c run.yaml --data.sampler PackingSampler --data.sampler.max_token 9", "Did you mean max_tokens?"),
        ("prepare -c run.yaml --data absent.Data", "absent.Data"),
    ],
)
def test_a_wrong_argument_is_named(line, words, capsys, monkeypatch):
    assert words in refusal(line, CONFIG, capsys, monkeypatch)


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("max_length", "max_lenght", "ChatDataModule has no option max_lenght. Did you mean max_length?"),
        ("ChatDataModule", "ChatDatamodule", "no class litfeed.ChatDatamodule. Did you mean ChatDataModule?"),
        ("PrintMetrics", "PrintMetric", "litfeed.callbacks.PrintMetric"),
        ("trainer:", "trainr:", "trainr"),
        ("max_steps: 12", "max_steps: [12", "line"),
    ],
)
def test_a_wrong_line_of_a_config_is_named(right, wrong, words, capsys, monkeypatch):
    assert words in refusal("fit -c run.yaml", CONFIG.replace(right, wrong), capsys, monkeypatch)

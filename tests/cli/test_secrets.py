"""No file that a run writes, and nothing that it prints, holds a URL's password or token."""

import json
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.cli import LightningCLI

from litfeed import InstructionDataModule, Source
from litfeed.cli import main
from tests.file_server import FileServer
from tests.helpers import Stranger, instruction_rows, tiny_tokenizer, trainer

TRAINER = ["--trainer.max_steps=1", "--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"]


class Remembering(InstructionDataModule):
    def __post_init__(self):
        super().__post_init__()
        self.save_hyperparameters("source", "val_source")


class Own(LightningDataModule):
    def __init__(self, url: str):
        super().__init__()
        self.save_hyperparameters()

    def setup(self, stage):
        self.batches = list(InstructionDataModule(self.hparams.url, "tiny").loader())

    def train_dataloader(self):
        return torch.utils.data.DataLoader(self.batches, batch_size=None)


@pytest.fixture
def url(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    tiny_tokenizer().save_pretrained("tiny")
    with FileServer() as server:
        server.files["/a.jsonl?token=SECRET"] = "\n".join(map(json.dumps, instruction_rows(8))).encode()
        yield server.url.replace("//", "//me:SECRET@") + "/a.jsonl?token=SECRET"


def leaks():
    files = [path for path in Path().rglob("*") if path.is_file()]
    return [path for path in files if "SECRET" in str(path) or b"SECRET" in path.read_bytes()]


@pytest.mark.parametrize("run", [main, lambda arguments: LightningCLI(args=arguments)], ids=["litfeed", "stock"])
def test_a_command_saves_no_secret(url, run, capsys, caplog):
    sources = [
        f"--data.source=[{{class_path: litfeed.Source, init_args: {{path: '{url}'}}}}, {{path: '{url}'}}]",
        f"--data.val_source={url}",
    ]
    classes = ["--model=tests.helpers.Stranger", f"--data={__name__}.Remembering", "--data.tokenizer=tiny"]
    run(["fit", *classes, *sources, *TRAINER])
    saved = Path("lightning_logs/version_0")
    [checkpoint] = saved.glob("checkpoints/*")
    assert "token=REDACTED" in (saved / "hparams.yaml").read_text()
    assert "token=REDACTED" in torch.load(checkpoint)["datamodule_hyper_parameters"]["val_source"]
    with pytest.raises(SystemExit, match="Give the whole URL again"):
        main(["prepare", "--config", str(saved / "config.yaml")])
    main(["prepare", "--config", str(saved / "config.yaml"), *sources])
    assert not leaks() and "SECRET" not in str(capsys.readouterr()) + caplog.text


def test_a_users_datamodule_gets_the_url_and_saves_no_secret(url):
    main(["fit", "--model=tests.helpers.Stranger", f"--data={__name__}.Own", f"--data.url={url}", *TRAINER])
    assert list(Path().rglob("*.ckpt")) and not leaks()


def test_a_script_saves_no_secret(url):
    data, model = Remembering([Source(url, ignore_columns=["id"])], "tiny"), Stranger()
    model.save_hyperparameters({"data": url, "own": "http://127.0.0.1/weights?id=abc"})
    fitted = trainer(max_steps=1, logger=True)
    fitted.fit(model, datamodule=data)
    fitted.save_checkpoint("last.ckpt")
    assert not leaks() and "SECRET" not in f"{data} {data!r} {data.source} {data.sources}"
    assert data.source[0].path == url and model.hparams.own.endswith("id=abc")


def test_reports_and_usage_errors_show_no_secret(url, capsys):
    main(["inspect", url, "--tokenizer=tiny", "--json", "--html=report.html"])
    data = ["--data=InstructionDataModule", f"--data.source={url}"]
    for arguments in (["prepare", *data, "--print_config"], ["prepare", *data, url], ["inspect", "a", url], [url]):
        with pytest.raises(SystemExit):
            main(arguments)
    printed = str(capsys.readouterr())
    assert "token=REDACTED" in printed and "SECRET" not in printed and not leaks()

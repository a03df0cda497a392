"""The model that these configs name does not exist, so each refusal comes before it is loaded."""

import sys
from pathlib import Path

import pytest
import torch
import yaml

from litfeed import DataError, Source
from litfeed.cli import main
from litfeed.cli.outputs import check_not_an_input, check_writable
from litfeed.cli.predictions import check_output
from tests.helpers import instruction_rows, write_jsonl


@pytest.fixture(autouse=True)
def _inputs(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["litfeed"])
    for folder in ("set", "globbed", "model"):
        Path(folder).mkdir()
    for name in ("a.jsonl", "set/b.jsonl", "globbed/c.jsonl", "far.jsonl", "model/config.json"):
        write_jsonl(name, instruction_rows(2))
    torch.save({}, "a.ckpt")
    Path("soft.jsonl").symlink_to("a.jsonl")
    Path("hard.jsonl").hardlink_to("a.jsonl")
    Path("set/near.jsonl").symlink_to("../far.jsonl")
    sources = {"source": [{"path": "set"}, "globbed/*.jsonl"], "predict_source": "a.jsonl", "tokenizer": "./model"}
    config = {
        "data": {"class_path": "litfeed.InstructionDataModule", "init_args": sources},
        "model": {"class_path": "litfeed.models.CausalLM", "init_args": {"model": "./model"}},
    }
    Path("run.yaml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize(
    "output", ["set/../a.jsonl", "soft.jsonl", "hard.jsonl", "set/new.jsonl", "far.jsonl", "globbed/new.jsonl"]
)
def test_a_place_that_a_source_reads_is_refused_by_any_name(output):
    sources = [Source("a.jsonl"), Source("set"), Source("globbed/*.jsonl")]
    with pytest.raises(DataError, match="the source"):
        check_not_an_input("--output", Path(output), {}, sources)
    check_not_an_input("--output", Path("globbed/notes.txt"), {}, sources)


def test_a_models_files_are_refused_but_not_earlier_predictions_beside_them():
    Path("model/out.jsonl").touch()
    check_not_an_input("--output", Path("model/out.jsonl"), {"model": "model", "output": "model/out.jsonl"}, [])
    with pytest.raises(DataError, match="overwrite an input"):
        check_not_an_input("--output", Path("model/config.json"), {"model": "model"}, [])


@pytest.mark.parametrize("output", ["nowhere/out.jsonl", "a.jsonl/out.jsonl"])
def test_a_missing_folder_is_refused(output):
    with pytest.raises(DataError, match="does not exist"):
        check_writable("--output", Path(output))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("a.jsonl", "the source a.jsonl"),
        ("run.yaml", "overwrite an input .config"),
        ("a.ckpt", "overwrite an input .ckpt_path"),
        ("model", "is a folder"),
    ],
)
def test_predict_refuses_an_output_at_once(output, message):
    with pytest.raises(SystemExit, match=f"--output .*{message}"):
        main(["predict", "--config", "run.yaml", "--ckpt_path", "a.ckpt", "--output", output])


def test_predict_makes_the_folder_of_its_output():
    config = {"output": "new/deeper/out.jsonl"}
    check_output(None, config)
    assert Path("new/deeper").is_dir()


def test_inspect_refuses_a_page_that_is_an_input():
    Path("page.html").hardlink_to("a.jsonl")
    for output in ("page.html", "set/page.html"):
        with pytest.raises(SystemExit, match=r"--html .* the source"):
            main(["inspect", "--config", "run.yaml", "--html", output])

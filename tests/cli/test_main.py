import shlex
import subprocess
import sys

import pytest

from litfeed.cli import main
from tests.helpers import ROOT, tiny_tokenizer


def test_help_and_version_import_nothing_slow():
    program = """
import contextlib, sys
from litfeed.cli import main
for line in ("--help", "--version", "inspect --help", "cache --help", "fit --help", "prepare -h", "cache list"):
    with contextlib.suppress(SystemExit):
        main(line.split())
print({"torch", "lightning", "transformers", "datasets"} & set(sys.modules))
"""
    text = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert text.endswith("set()\n")
    assert all(words in text for words in ("litfeed 0.", "--strict", "--older-than", "--trainer.OPTION"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("inspcet", 'no command "inspcet". Did you mean inspect?'),
        ("inspect", "give --config FILE"),
        ("inspect -c run.yaml --devics 2", "no option --devics. Did you mean --devices?"),
        ("inspect -c run.yaml --max-length 2", "--data.max_length"),
        ("inspect -c run.yaml --data.max_lenght 2", "no option max_lenght. Did you mean max_length?"),
        ("inspect -c run.yaml --data.max_length many", "data.max_length: Expected a <class 'int'>. Got value: many"),
        ("inspect -c run.yaml --data.mix_by row", "data.mix_by: Expected a typing.Literal['tokens', 'rows']"),
        ("inspect -c run.yaml --trainer.max_step 2", "Trainer has no option max_step. Did you mean max_steps?"),
        ("inspect -c run.yaml --data ChatDatamodule", "no class ChatDatamodule. Did you mean ChatDataModule?"),
        ("inspect -c run.yaml --html rows.jsonl", "would overwrite rows.jsonl"),
        ("inspect -c run.yaml --devices 0", "devices is 0"),
        ("inspect rosw.jsonl -t tokenizer", "DataError: rosw.jsonl does not exist. Did you mean rows.jsonl?"),
        ("inspect rows.jsonl", "DataError: No tokenizer was given."),
        ("prepare -c rnu.yaml", "rnu.yaml does not exist. Did you mean"),
        ("cache --dir tokeniser", "tokeniser is not a folder. Did you mean tokenizer?"),
    ],
)
def test_a_mistake_is_named_in_a_line_or_two(line, words, tmp_path, capsys):
    tiny_tokenizer().save_pretrained("tokenizer")
    (tmp_path / "rows.jsonl").write_text('{"text": "tide"}')
    (tmp_path / "run.yaml").symlink_to(ROOT / "configs" / "chat.yaml")
    with pytest.raises(SystemExit) as stopped:
        main(shlex.split(line))
    said = capsys.readouterr().err or stopped.value.code
    assert stopped.value.code
    assert words in said
    assert len(said.splitlines()) <= 2

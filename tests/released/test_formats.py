"""What users stored with a release opens in every later one.

`v1/` was written by 0.1.0, and `v2/` by the first code that had those formats. Neither ever changes.
"""

import json
import shutil
from pathlib import Path

import pytest
import tokenizers
import transformers

from litfeed import ClassificationDataModule, DataError, InstructionDataModule
from litfeed.cli import main
from litfeed.splits import ExampleView, Selection
from litfeed.store import Cache
from tests.helpers import WORDS, examples, row_ids
from tests.released import settings
from tests.supervised import bert

STORED = Path(__file__).parent / "v1"
ROWS = [{"prompt": " ".join(WORDS[: n + 1]), "completion": f" {WORDS[n]}"} for n in range(12)]


def make_data(cache_dir=None):
    vocabulary = {word: number for number, word in enumerate(["</s>", *WORDS])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "</s>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, eos_token="</s>")
    return InstructionDataModule(ROWS, tokenizer, val_size=2, batch_size=2, row_ids=True, cache_dir=cache_dir)


def test_a_version_1_entry_opens():
    shutil.copytree(STORED / "entries-v1", "old/entries-v1")
    (entry,) = Path("old/entries-v1").iterdir()
    view = ExampleView(Selection.of(Cache("old").open(entry.name), 0))
    assert list(view.take(view.indices[1:2])) == [{"input_ids": [1, 2, 2, 0], "labels": [-100, -100, 2, 0]}]
    assert examples(make_data("old")) == examples(make_data())


def test_a_version_1_position_resumes_with_the_same_batches():
    saved = json.loads((STORED / "position.json").read_text())
    loader = make_data().loader("train")
    loader.load_state_dict(saved["state"])
    assert row_ids(loader) == saved["rest"]


def make_classes():
    rows = [{"text": row["prompt"], "label": "ab"[n % 2]} for n, row in enumerate(ROWS)]
    return ClassificationDataModule(rows, bert(), val_size=2, batch_size=2, row_ids=True)


def test_a_version_1_position_among_labelled_rows_resumes():
    saved = json.loads((STORED / "position-classes.json").read_text())
    loader = make_classes().loader("train")
    loader.load_state_dict(saved["state"])
    assert row_ids(loader) == saved["rest"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("name", settings.SETTINGS)
def test_a_stored_position_resumes_with_the_unseen_examples(name, version):
    saved = json.loads((STORED.parent / version / "positions.json").read_text())[name]
    assert saved["state"]["format"] == int(version[1])
    loader = settings.make_loader(name)
    loader.load_state_dict(saved["state"])
    rest = settings.served(loader)
    if name == "own encoder" and version == "v1":  # its second stream now counts, which changes who shares a batch
        rest, saved["rest"] = sorted(rest), sorted(saved["rest"])
    assert rest == saved["rest"] and rest


def test_a_version_1_position_is_refused_on_other_examples():
    saved = json.loads((STORED / "position.json").read_text())
    data = make_data()
    data.source = [row | {"completion": " sand"} for row in ROWS]
    with pytest.raises(DataError, match="the content of inline"):
        data.loader("train").load_state_dict(saved["state"])


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_stored_entry_is_listed_verified_and_removed(version, capsys):
    def cache(*arguments):
        main(["cache", *arguments, "--dir", "old"])
        return capsys.readouterr().out

    shutil.copytree(STORED.parent / version / f"entries-{version}", f"old/entries-{version}")
    listed = json.loads(cache("list", "--json"))
    assert {entry["format"] for entry in listed} == {int(version[1])} and all(entry["rows"] for entry in listed)
    assert "none damaged" in cache("verify")
    max(Path("old").glob("entries-*/*/*.[vs]*"), key=lambda path: path.stat().st_size).write_bytes(b"?")
    with pytest.raises(SystemExit):
        cache("verify")
    assert "has changed" in capsys.readouterr().out
    cache("remove", "--all")
    assert not list(Path(f"old/entries-{version}").iterdir())


def test_a_version_2_entry_opens_with_every_kind_of_column_and_a_shared_shard():
    shutil.copytree(STORED.parent / "v2" / "entries-v2", "old/entries-v2")
    store = max((Cache("old").open(folder.name) for folder in Path("old/entries-v2").iterdir()), key=len)
    assert len(store.manifest.shards) == 2 and store.place(2) == "set/b.jsonl, line 1"
    view = ExampleView(Selection.of(store, 0))
    assert list(view.take(view.indices[2:])) == [
        {
            "query": [3, 4, 5],
            "answer": [5],
            "logits": [[0.5, 3.0]],
            "spans": [[0, 3]],
            "vector": [3, 3],
            "size": 3,
            "title": "né 3",
            "raw": b"\x00\x03",
            "meta": {"n": 3},
        }
    ]
    assert store.examples.kind("logits").pad == -float("inf") and store.manifest.columns["logits"]["pad"] == "-inf"

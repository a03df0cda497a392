"""What users stored with a release opens in every later one. `v1/` was written by 0.1.0 and never changes."""

import json
import shutil
from pathlib import Path

import tokenizers
import transformers

from litfeed import ClassificationDataModule, InstructionDataModule
from litfeed.splits import ExampleView, Selection
from litfeed.store import Cache
from tests.helpers import WORDS, examples, row_ids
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

"""A user's Encoder or transform, named by its import path in Python and in YAML."""

import sys

import pytest
import transformers
import yaml

from litfeed import ChatDataModule
from litfeed.cli.config import data_parser, make_data
from tests.helpers import chat, examples, tiny_tokenizer, trained_text, write_jsonl

CODE = """
from litfeed import Encoder

class Shout(Encoder):
    def __init__(self, end: str = "!"):
        self.end = end

    def encode_row(self, row):
        ids = self.tokenizer.encode(row["messages"][1]["content"].upper() + self.end)
        return {"input_ids": ids, "labels": ids}

class NameProcessor(Encoder):
    def encode_row(self, row):
        ids = self.tokenizer.encode(type(self.processor).__name__)
        return {"input_ids": ids, "labels": ids}

def count(row, tokenizer):
    question = row["messages"][0]
    return {"messages": [question, {"role": "assistant", "content": str(len(tokenizer.encode(question["content"])))}]}

def name_processor(row, processor):
    return {"messages": [row["messages"][0], {"role": "assistant", "content": type(processor).__name__}]}
"""
FORCE = {"class_path": "litfeed.transforms.ForceAnswer", "init_args": {"prefix": "#"}}
CHAIN = {"class_path": "litfeed.transforms.Chain", "init_args": {"transforms": ["own_code.count", FORCE]}}


@pytest.fixture
def source(tmp_path, monkeypatch):
    (tmp_path / "own_code.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)
    yield write_jsonl("chats.jsonl", [{"messages": chat("the tide", "sand")}])
    sys.modules.pop("own_code", None)


def trained(data):
    [example] = examples(data)
    return trained_text(example, data.engine.tokenizer)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"encoder": "own_code.Shout"}, "SAND!"),
        ({"encoder": {"class_path": "own_code.Shout", "init_args": {"end": "?"}}}, "SAND?"),
        ({"transform": "own_code.count"}, "2<|im_end|>"),
        ({"transform": FORCE}, "sand"),
        (
            {"transform": {"class_path": "litfeed.transforms.AddSpan", "init_args": {"name": "a", "suffix": "!"}}},
            "sand<|im_end|>",
        ),
        ({"transform": CHAIN}, "2"),
    ],
)
def test_own_code_loads_and_gets_the_tokenizer(source, options, expected):
    tiny_tokenizer().save_pretrained("tokenizer")
    settings = {"source": source, "tokenizer": "./tokenizer", **options}
    parser = data_parser("prepare", "")
    config = yaml.safe_dump({"data": {"class_path": "litfeed.ChatDataModule", "init_args": settings}})
    assert trained(make_data(parser, parser.parse_string(config))) == [expected]
    if all(isinstance(value, str) for value in options.values()):
        assert trained(ChatDataModule(**settings)) == [expected]


class TextProcessor(transformers.ProcessorMixin):
    def __init__(self, tokenizer, chat_template=None):
        super().__init__(tokenizer, chat_template=chat_template)


@pytest.mark.parametrize("options", [{"encoder": "own_code.NameProcessor"}, {"transform": "own_code.name_processor"}])
def test_own_code_gets_the_processor(source, options):
    [text] = trained(ChatDataModule(source, TextProcessor(tiny_tokenizer()), **options))
    assert text.removesuffix("<|im_end|>") == "TextProcessor"

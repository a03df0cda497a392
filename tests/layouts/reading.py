"""Helpers that build chat rows and decode a DataModule's examples back to text."""

import functools
import json
import re

from litfeed import ChatDataModule
from tests.chat.stock import TEMPLATES, tokenizer_for
from tests.helpers import examples, tiny_tokenizer, trained_text


@functools.cache
def chatml():
    return tiny_tokenizer()


@functools.cache
def bare():
    """Return a tokenizer with no chat template."""
    return tiny_tokenizer(template=None)


@functools.cache
def qwen():
    """Return a tokenizer whose template writes tools, calls and results."""
    return tokenizer_for(TEMPLATES["qwen2_5"])


def user(content, **keys):
    return {"role": "user", "content": content, **keys}


def assistant(content, **keys):
    return {"role": "assistant", "content": content, **keys}


def turns(*texts):
    """Return the ChatML text of alternating user and assistant messages."""
    roles = ("user", "assistant")
    return "\n".join(f"<|im_start|>{roles[n % 2]}\n{text}<|im_end|>" for n, text in enumerate(texts))


def sequences(data, split="train"):
    """Yield the examples, and both sides of a preference pair."""
    for example in examples(data, split):
        yield example
        if "rejected_input_ids" in example:
            yield {name: example[f"rejected_{name}"] for name in ("input_ids", "labels")}


def decoded(data, column="input_ids", split="train"):
    return [data.engine.tokenizer.decode(example[column]) for example in sequences(data, split)]


def trained(data):
    return [run for example in sequences(data) for run in trained_text(example, data.engine.tokenizer)]


def chat_of(row, tokenizer=None, **options):
    return ChatDataModule([row], tokenizer or qwen(), **options)


def advice(error, option):
    """Return the value that an error suggests for `columns` or `ignore_columns`, or None if it suggests none."""
    found = re.search(rf"\b{option}=(?=[\[{{])", str(error))
    return found and json.JSONDecoder().raw_decode(str(error), found.end())[0]

"""Small encoders and rows for the tests of classification, tagging and seq2seq."""

import functools
import random

import torch
import transformers

from tests.helpers import WORDS, sentence

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def word_pieces(**options):
    """A new BERT tokenizer that knows the test words and spells out all others."""
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *(f"##{char}" for char in letters)]
    return transformers.BertTokenizer({token: n for n, token in enumerate(dict.fromkeys(tokens))}, **options)


bert = functools.cache(word_pieces)


def saved_encoder(folder, **settings):
    """A folder that serves as both `model` and `tokenizer`."""
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=128, **SIZES | settings)).save_pretrained(folder)
    bert().save_pretrained(folder)
    return str(folder)


def texts(count, seed=0, most=12):
    rng = random.Random(seed)
    return [f"{sentence(rng, most)} {row}" for row in range(count)]


def labelled(labels, seed=0):
    return [{"text": text, "label": label} for text, label in zip(texts(len(labels), seed), labels, strict=True)]

"""Padding changes no row's logits, whichever side the tokenizer is set to."""

import string

import pytest
import torch
import transformers

from litfeed import ClassificationDataModule, TokenClassificationDataModule
from litfeed.collators import PaddingCollator
from tests.helpers import tiny_tokenizer
from tests.supervised import SIZES, labelled, texts, word_pieces


def xlnet_tokenizer():
    tokens = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "▁", *string.ascii_lowercase, *string.digits]
    return transformers.XLNetTokenizer([(token, -1.0) for token in tokens])


def xlm_tokenizer():
    """Like XLM's, it names its closing token as `cls_token`."""
    tokenizer = word_pieces()
    tokenizer.cls_token = tokenizer.sep_token
    return tokenizer


MODELS = {
    "xlm": (xlm_tokenizer, {"emb_dim": 16, "n_layers": 1, "n_heads": 2}),
    "xlnet": (xlnet_tokenizer, {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16}),
    "bert": (word_pieces, SIZES),
    "gpt2": (tiny_tokenizer, SIZES),
    "llama": (tiny_tokenizer, SIZES),
}


def tokenizer_for(kind, side):
    tokenizer = MODELS[kind][0]()
    tokenizer.padding_side = side
    return tokenizer


def logits_together_and_alone(auto_class, kind, data):
    settings = {"vocab_size": 700, "pad_token_id": data.engine.pad_id, "initializer_range": 0.5, **MODELS[kind][1]}
    torch.manual_seed(0)
    model = auto_class.from_config(transformers.AutoConfig.for_model(kind, **settings)).eval()
    [batch] = data.loader()
    assert not batch["attention_mask"].all()
    for row, (logits, real) in enumerate(zip(model(**batch).logits, batch["attention_mask"] > 0, strict=True)):
        inputs = {key: batch[key][row, real][None] for key in ("input_ids", "token_type_ids") if key in batch}
        yield logits[real] if logits.ndim > 1 else logits, model(**inputs).logits[0]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("collator", [None, PaddingCollator(multiple_of=8)])
def test_a_classifier(kind, side, collator):
    data = ClassificationDataModule(labelled("abab"), tokenizer_for(kind, side), batch_size=4, collator=collator)
    for together, alone in logits_together_and_alone(transformers.AutoModelForSequenceClassification, kind, data):
        torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", MODELS)
def test_a_tagger(kind):
    rows = [{"words": text.split(), "tags": [len(word) % 2 for word in text.split()]} for text in texts(4)]
    data = TokenClassificationDataModule(rows, tokenizer_for(kind, "left"), batch_size=4)
    for together, alone in logits_together_and_alone(transformers.AutoModelForTokenClassification, kind, data):
        torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("kind", "given", "expected"), [("llama", None, "left"), ("llama", "right", "right"), ("bert", None, "right")]
)
def test_the_side_for_a_tokenizer_that_pads_left(kind, given, expected, log):
    collator = given and PaddingCollator(side=given)
    data = ClassificationDataModule(labelled("abab"), tokenizer_for(kind, "left"), batch_size=4, collator=collator)
    data.setup("fit")
    [batch] = data.loader()
    assert batch["attention_mask"][:, -1 if expected == "left" else 0].all()
    assert any("would displace [CLS]" in line for line in log) == (kind == "bert")

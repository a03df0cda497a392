import itertools
import random

import pytest
import transformers

from litfeed import DataError
from litfeed.tokenization import Engine
from litfeed.tokenization.fast_backends import load_tokenizers
from litfeed.tokenization.inputs import InputEncoder
from tests.helpers import WORDS, tiny_tokenizer
from tests.supervised import word_pieces

TOKENIZERS = {
    "bert": word_pieces,
    "cuts left": lambda: word_pieces(truncation_side="left"),
    "no special tokens": tiny_tokenizer,
    "bos": lambda: tiny_tokenizer(sentencepiece=True),
    "python": transformers.ByT5Tokenizer,
}


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("limit", [None, 10, 11])
@pytest.mark.parametrize("kind", TOKENIZERS)
def test_inputs_equal_a_call_to_the_tokenizer(kind, limit, parts):
    tokenizer = TOKENIZERS[kind]()
    lengths = zip(*itertools.product(range(1, 13), repeat=parts), strict=True)
    texts = [[" ".join(WORDS[side : side + n]) for n in column] for side, column in enumerate(lengths)]
    examples, lost = InputEncoder(Engine(tokenizer), limit, parts).encode(*texts)
    assert not getattr(getattr(tokenizer, "backend_tokenizer", None), "truncation", None)

    expected = tokenizer(*texts, truncation=bool(limit), max_length=limit, return_attention_mask=False)
    assert {name: [example[name] for example in examples] for name in examples.columns} == dict(expected)
    assert (examples.ids.lengths + lost).tolist() == list(map(len, tokenizer(*texts)["input_ids"]))


def test_a_limit_that_only_special_tokens_fit_is_refused():
    with pytest.raises(DataError, match="leaves no room"):
        InputEncoder(Engine(word_pieces()), 3, parts=2)


@pytest.mark.parametrize("added", [[], ["grey rocks"]])
def test_encoding_bert_word_by_word_changes_no_id(added):
    tokenizer, rng = word_pieces(), random.Random(0)
    tokenizer.add_tokens(added)
    pieces = [*"aÉ.'\u0301\u200b\x1c\t\n\xa0你", " ", " ", " ", "[SEP]", "grey rocks", "tide"]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2000)]
    ids = load_tokenizers(tokenizer.backend_tokenizer.to_str())(texts)
    assert [row.tolist() for row in ids] == tokenizer(texts, add_special_tokens=False)["input_ids"]


@pytest.mark.parametrize("options", [{}, {"split_special_tokens": True}, {"truncation_side": "left"}])
def test_a_very_long_pair_is_cut_without_the_tokenizers_overflow(options):
    """Given the whole pair, the tokenizer takes gigabytes."""
    tok = word_pieces(**options)
    examples, lost = InputEncoder(Engine(tok), 11, parts=2).encode(["tide " * 20_000], ["sand " * 20_000])
    assert tok.decode(examples.ids[0].tolist()) == "[CLS] tide tide tide tide [SEP] sand sand sand sand [SEP]"
    assert lost.tolist() == [40_000 - 8]

import random
from pathlib import Path

import numpy as np
import pytest
import torch

from litfeed import DataError, Source, TextDataModule
from litfeed.models import CausalLM
from tests.helpers import examples, sentence, tiny_model, tiny_tokenizer, trainer

RNG = random.Random(0)
TEXTS = [f"{n} {sentence(RNG)}" for n in range(40)]
ROWS = [{"text": text} for text in TEXTS]


def stream(data, split="train"):
    return [token for example in examples(data, split) for token in example["input_ids"]]


def test_documents_are_joined_with_eos_and_no_token_is_lost(gpt2):
    data = TextDataModule(ROWS, gpt2, max_length=16, batch_size=100)
    assert gpt2.decode(stream(data)) == "".join(text + "<|endoftext|>" for text in TEXTS)
    assert {len(example["input_ids"]) for example in examples(data)[:-1]} == {16}
    (batch,) = data.loader()
    assert batch["attention_mask"].sum() == (batch["labels"] != -100).sum() == len(stream(data))
    assert TextDataModule(ROWS, gpt2).length_limit == 1024


@pytest.mark.parametrize(
    ("options", "text"),
    [({}, "<s>a</s><s>b</s>"), ({"add_bos": False}, "a</s>b</s>"), ({"add_eos": False}, "<s>a<s>b")],
)
def test_bos_and_eos_switches(options, text):
    tok = tiny_tokenizer(sentencepiece=True)
    assert (
        tok.decode(stream(TextDataModule([{"body": "a", "n": 1}, {"body": "b"}], tok, **options))).replace(" ", "")
        == text
    )


@pytest.mark.parametrize("stride", [1, 5, 15])
def test_a_stride_scores_each_token_once(stride):
    tok = tiny_tokenizer()
    data = TextDataModule(ROWS[:6], tok, val_source=ROWS[:6], max_length=16, stride=stride)
    assert examples(data) == examples(TextDataModule(ROWS[:6], tok, max_length=16))  # training does not overlap
    scored = [label for example in examples(data, "validation") for label in example["labels"][1:] if label != -100]
    assert scored == stream(TextDataModule(ROWS[:6], tok))[1:]
    assert data.split("validation").targets.sum() == len(scored)


@pytest.mark.parametrize(
    ("documents", "expected"), [("file", ["a\nb\n\nc\n"]), ("line", ["a", "b", "c"]), ("paragraph", ["a\nb", "c"])]
)
def test_documents_of_a_text_file(documents, expected):
    Path("a.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n\r\nc\r\n")
    data = TextDataModule("a.txt", tok := tiny_tokenizer(), documents=documents, join=False, add_eos=False)
    assert [tok.decode(example["input_ids"]) for example in examples(data)] == expected


def test_windows_are_cut_after_splitting():
    data = TextDataModule(ROWS, tok := tiny_tokenizer(), max_length=16, val_size=7)
    train, held = (tok.decode(stream(data, split)).split("</s>")[:-1] for split in ("train", "validation"))
    assert len(held) == 7 and sorted(train + held) == sorted(TEXTS)


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_a_large_file_is_tokenized_in_fragments_as_if_whole_and_gives_up_its_tail(sentencepiece):
    text = "\n".join(TEXTS) * 2800
    Path("book.txt").write_text(text)
    data = TextDataModule("book.txt", tok := tiny_tokenizer(sentencepiece=sentencepiece), val_size=0.1, test_size=2)
    train, validation, test = (stream(data, split) for split in ("train", "validation", "test"))
    assert data.split("train").views[0].store.row_count > 1
    assert train + validation + test == [*tok.backend_tokenizer.encode_batch_fast([text])[0].ids, tok.eos_token_id]
    assert len(test) == 2 * 2048 and len(validation) / len(train) == pytest.approx(1 / 9, rel=0.01)


def test_ready_ids_keep_their_numeric_columns():
    rows = [
        {"input_ids": [5, 6, 0], "attention_mask": [1, 1, 0], "labels": [-100, 6, -100], "score": 1, "url": "x"},
        {"input_ids": [7, 8, 9], "attention_mask": [1, 1, 1], "labels": [7, 8, 9], "score": 0.5, "url": "y"},
    ]
    data = TextDataModule(rows, tiny_tokenizer())
    assert examples(data) == [
        {"input_ids": [5, 6], "labels": [-100, 6], "score": 1.0},
        {"input_ids": [7, 8, 9], "labels": [7, 8, 9], "score": 0.5},
    ]
    assert next(iter(data.loader()))["num_items_in_batch"] == 3


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"title": "a", "body": "b"}], 'row 1: no column holds "text"; the columns found are "title", "body"'),
        ([{"text": "a"}, {"url": "b"}], 'row 2: no column holds "text"'),
        ([{"input_ids": [1, 70000]}], "outside the tokenizer's range"),
        ([{"text": " "}], "gave no example"),
    ],
)
def test_errors(rows, message):
    with pytest.raises(DataError, match=message):
        TextDataModule(rows, tiny_tokenizer()).setup()


def test_ready_columns_may_be_arrays_or_tensors():
    row = {"input_ids": np.array([5, 6, 0]), "labels": torch.tensor([-100, 6, -100]), "attention_mask": (1, 1, 0)}
    assert examples(TextDataModule([row], tiny_tokenizer())) == [{"input_ids": [5, 6], "labels": [-100, 6]}]


def test_the_perplexity_recipe_equals_a_plain_sliding_window():
    tok, model, text = tiny_tokenizer(), tiny_model(), "\n\n".join(row["text"] for row in ROWS[:6])
    ids, losses = torch.tensor(tok.encode(text)), []
    for start in range(0, len(ids) - 8, 8):
        window = ids[start : start + 16]
        each = torch.nn.functional.cross_entropy(model(window[None]).logits[0, :-1], window[1:], reduction="none")
        losses.append(each[7:] if start else each)
    data = TextDataModule(tokenizer=tok, test_source=Source([text]), max_length=16, stride=8, add_eos=False)
    [result] = trainer().test(CausalLM(model), datamodule=data, verbose=False)
    assert result["test_perplexity"] == pytest.approx(torch.cat(losses).mean().exp().item(), rel=1e-4)

import random

import pytest
import torch
import transformers

from litfeed import DataError, TextDataModule
from litfeed.collators.masked_lm import MaskedLMCollator
from litfeed.models.masked_lm import MaskedLM
from litfeed.samplers import PackingSampler
from tests.helpers import BERT, sentence, tiny_tokenizer, tokenizer, trainer


@pytest.fixture
def bert():
    return tokenizer(BERT)


def texts(count, most=20):
    rng = random.Random(0)
    return [{"text": f"{sentence(rng, most)} {n}"} for n in range(count)]


def masked(rows, tokenizer, masking=None, **options):
    return TextDataModule(rows, tokenizer, collator=MaskedLMCollator(**masking or {}), **options)


def rows_of(loader):
    """The ids and labels of every row, without padding."""
    return [
        (ids[real > 0].tolist(), labels[real > 0].tolist())
        for batch in loader
        for ids, labels, real in zip(batch["input_ids"], batch["labels"], batch["attention_mask"], strict=True)
    ]


def originals(loader):
    return [[i if label < 0 else label for i, label in zip(*row, strict=True)] for row in rows_of(loader)]


@pytest.mark.parametrize("join", [True, False])
def test_every_window_is_framed_once_and_no_word_is_lost(bert, join):
    rows = texts(40)
    data = masked(rows, bert, max_length=8, join=join)
    windows = originals(data.loader())
    for window in windows:
        text = bert.decode(window)
        assert len(window) <= 8 and text.startswith("[CLS]") and text.endswith("[SEP]") and text.count("[CLS]") == 1
        assert "[SEP] [SEP]" not in text and "[CLS] [SEP]" not in text
    expected = [token for row in rows for token in bert(row["text"])["input_ids"][1:-1]]
    assert sorted(token for window in windows for token in window if token not in bert.all_special_ids) == sorted(
        expected
    )


def test_a_text_or_a_ready_row_that_fits_has_the_tokenizers_own_ids(bert):
    ids = bert("the tide comes in")["input_ids"]
    for row in ({"text": "the tide comes in"}, dict(bert("the tide comes in")), {"input_ids": ids[1:-1]}):
        assert originals(masked([row], bert, max_length=len(ids), join=False).loader()) == [ids]


def test_shares_are_as_asked_and_special_tokens_are_left_alone(bert):
    batch = next(iter(masked(texts(3000), bert, max_length=128, max_tokens=10**6).loader()))
    ids, labels = batch["input_ids"], batch["labels"]
    chosen, special = labels >= 0, torch.tensor(bert.all_special_ids)
    assert chosen.sum() / (chosen | ~torch.isin(ids, special)).sum() == pytest.approx(0.15, abs=0.01)
    assert (ids[chosen] == bert.mask_token_id).float().mean() == pytest.approx(0.8, abs=0.02)
    assert (ids == labels).sum() / chosen.sum() == pytest.approx(0.1, abs=0.02)
    assert set(ids[chosen].tolist()) & set(bert.all_special_ids) == {bert.mask_token_id}
    assert not torch.isin(labels, special).any() and "num_items_in_batch" not in batch


def test_a_short_text_still_has_a_token_to_predict(bert):
    rows = rows_of(masked(texts(50, most=1), bert, join=False).loader())
    assert all(max(labels) >= 0 for _, labels in rows)


def test_masks_go_by_example_and_epoch_alone(bert):
    def seen(split, epoch, world_size=1, **options):
        data = masked(texts(60), bert, max_length=16, val_size=20, **options)
        loaders = [data.loader(split, epoch=epoch, rank=rank, world_size=world_size) for rank in range(world_size)]
        return sorted(row for loader in loaders for row in rows_of(loader))

    assert seen("train", 1, batch_size=2) == seen("train", 1, 3, max_tokens=80, num_workers=1) != seen("train", 2)
    assert seen("validation", 0) == seen("validation", 5, 2, batch_size=3, seed=9)
    data = masked(texts(60), bert, max_length=16, batch_size=1)
    assert rows_of(data.loader(epoch=1, start_batch=7)) == rows_of(data.loader(epoch=1))[7:]


@pytest.mark.parametrize("kind", ["WordPiece", "bytes", "SentencePiece"])
def test_whole_words_are_chosen_together(bert, kind):
    own = bert if kind == "WordPiece" else tiny_tokenizer(sentencepiece=kind == "SentencePiece")
    if own is not bert:
        own.add_special_tokens({"mask_token": "<mask>"})
    words = ["unharbourable", "tide", "zyxwvut", "quayside"]
    rows = [{"text": " ".join(random.Random(n).sample(words, 4)) + "!"} for n in range(60)]
    found = set()
    for _, labels in rows_of(masked(rows, own, {"whole_words": True}, join=False, max_length=64).loader()):
        found |= set(own.decode([label for label in labels if label >= 0]).replace("!", " !").split())
    assert found == {*words, "!"}


def test_overlapping_windows_offer_each_token_once(bert):
    text = " ".join(map(str, range(30)))
    rows = rows_of(masked([{"text": text}], bert, {"probability": 1.0}, max_length=10, stride=4).loader())
    assert sorted(int(bert.decode(label)) for _, labels in rows for label in labels if label >= 0) == list(range(30))


def test_it_serves_outside_a_datamodule(bert):
    batch = MaskedLMCollator(tokenizer=bert, probability=1, mask_share=1, random_share=0)([bert("a tide"), bert("in")])
    assert bert.batch_decode(batch["input_ids"]) == ["[CLS] [MASK] [MASK] [SEP]", "[CLS] [MASK] [SEP] [PAD]"]


def test_what_cannot_work_is_refused(bert):
    with pytest.raises(DataError, match="no mask token"):
        masked(texts(2), tiny_tokenizer()).loader()
    with pytest.raises(DataError, match="probability is 15"):
        MaskedLMCollator(probability=15)
    with pytest.raises(DataError, match="cannot be packed"):
        masked(texts(9), bert, val_size=2, eval_sampler=PackingSampler())


def test_the_model_learns_and_fills_in_masks(bert):
    torch.manual_seed(0)
    settings = transformers.DistilBertConfig(dim=16, n_layers=1, n_heads=2, hidden_dim=16)
    model = MaskedLM(transformers.DistilBertForMaskedLM(settings), learning_rate=0.1)
    rows, asked = [{"text": "tide " * n} for n in range(1, 9)], [{"text": "tide [MASK]"}]
    with pytest.raises(DataError, match="nothing masked"):
        trainer().fit(model, TextDataModule(rows, bert))
    data = masked(rows, bert, val_source=rows, predict_source=asked)
    trainer(max_steps=8, limit_val_batches=0).fit(model, data)
    assert trainer().validate(model, data, verbose=False)[0]["val_accuracy"] == 1
    [[predicted]] = trainer().predict(model, data)
    assert (predicted["prediction"], predicted["tokens"]) == ("tide tide", ["tide"])

import pytest
import transformers

from litfeed import DataError, Seq2SeqDataModule
from tests.helpers import T5, examples, tokenizer
from tests.supervised import bert, texts, word_pieces


def decoded(data, split="train"):
    decode = data.engine.tokenizer.decode
    return [
        tuple(decode(ids, skip_special_tokens=True) for ids in example.values()) for example in examples(data, split)
    ]


def test_ids_are_the_tokenizers_and_cuts_are_counted(log):
    t5, sources, targets = tokenizer(T5), texts(20), texts(20, seed=1)
    rows = [{"document": source, "summary": target} for source, target in zip(sources, targets, strict=True)]
    found = examples(Seq2SeqDataModule(rows, t5, prefix="summarize: ", max_length=12, max_target_length=6))
    whole = t5([f"summarize: {source}" for source in sources], text_target=targets)
    for name, limit, cause in ("input_ids", 12, "source"), ("labels", 6, "target"):
        assert [example[name] for example in found] == [ids[:-1][: limit - 1] + ids[-1:] for ids in whole[name]]
        assert f"cut: {sum(len(ids) > limit for ids in whole[name])} ({cause} longer" in log[1]


def test_the_budget_counts_both_sides():
    rows = [{"source": a, "target": b} for a, b in zip(texts(200, most=30), texts(200, 1, most=30), strict=True)]
    sizes = [
        b["input_ids"].numel() + b["labels"].numel() for b in Seq2SeqDataModule(rows, bert(), max_tokens=256).loader()
    ]
    assert 200 < max(sizes) <= 256


def test_listed_sources_are_joined_and_each_listed_target_is_trained(log):
    rows = [{"source": ["the tide", "comes in"], "target": ["twice", "a day"]}, {"source": "sand", "target": " "}]
    data = Seq2SeqDataModule(rows, bert())
    assert decoded(data) == [("the tide comes in", "twice"), ("the tide comes in", "a day")]
    assert "dropped: 1 (no label)" in log[1]
    assert decoded(data, "predict") == [("the tide comes in",), ("sand",)]


def test_long_rows_can_be_dropped():
    pairs = [("a day", "wall"), ("the tide comes in", "wall"), ("sand", "on grey rocks")]
    data = Seq2SeqDataModule([{"source": a, "target": b} for a, b in pairs], bert(), max_length=4, overflow="drop")
    assert decoded(data) == pairs[:1]


def test_targets_are_not_cut_much_unasked():
    data = Seq2SeqDataModule([{"source": "a", "target": "the tide comes in twice"}], word_pieces(model_max_length=5))
    with pytest.raises(DataError, match="would lose 29% of the trained tokens"):
        data.setup()


def test_sources_alone_can_only_be_predicted_on(tmp_path):
    (tmp_path / "a.txt").write_text("the tide\nsand\n")
    assert decoded(Seq2SeqDataModule("a.txt", bert()), "predict") == [("the tide",), ("sand",)]
    with pytest.raises(DataError, match="aligned_with"):
        Seq2SeqDataModule("a.txt", bert()).setup("fit")


@pytest.mark.parametrize(("kind", "language"), [("NllbTokenizer", "deu_Latn"), ("MBartTokenizer", "de_DE")])
def test_a_multilingual_tokenizer_needs_its_target_language(kind, language):
    rows, make = [{"source": "a", "target": "a"}], getattr(transformers, kind)
    with pytest.raises(DataError, match="has no tgt_lang"):
        Seq2SeqDataModule(rows, make()).setup()
    make(tgt_lang=language).save_pretrained("saved")
    data = Seq2SeqDataModule(rows, "saved")
    assert language in data.engine.tokenizer.convert_ids_to_tokens(examples(data)[0]["labels"])

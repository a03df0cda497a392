from pathlib import Path

import datasets
import pytest
import transformers

from litfeed import DataError, TokenClassificationDataModule
from tests.helpers import GPT2, examples, tiny_tokenizer
from tests.supervised import bert

WORDS = ["the", "Oslo", "old", "harbour", "wall", "isn't", "42"]
TAGS = ["O", "B-place", "B-site", "I-site", "I-site", "O", "B-age"]
ROW = {"tokens": WORDS, "ner_tags": TAGS}


def tags(data, example):
    return [data.label_names[label] for label in example["labels"] if label != -100]


@pytest.mark.parametrize("make", [bert, tiny_tokenizer, lambda: tiny_tokenizer(sentencepiece=True)])
def test_each_tag_is_on_the_first_token_of_its_word(make):
    data = TokenClassificationDataModule([ROW], tokenizer := make(), add_prefix_space=False)
    [example], expected = examples(data), tokenizer(WORDS, is_split_into_words=True)
    assert example["input_ids"] == expected["input_ids"]
    firsts = [expected.word_to_tokens(word).start for word in range(len(WORDS))]
    assert [place for place, label in enumerate(example["labels"]) if label != -100] == firsts
    assert tags(data, example) == TAGS
    assert data.label_names == ["O", "B-age", "B-place", "B-site", "I-site"]


def test_words_are_spaced_as_under_the_tokenizers_own_add_prefix_space(gpt2):
    spaced = transformers.AutoTokenizer.from_pretrained(GPT2, add_prefix_space=True)
    [example] = examples(TokenClassificationDataModule([ROW], gpt2))
    assert example["input_ids"] == spaced(WORDS, is_split_into_words=True)["input_ids"]


def test_windows_part_no_word_and_no_entity():
    data = TokenClassificationDataModule([ROW], bert(), max_length=8)
    assert [bert().decode(example["input_ids"]) for example in examples(data)] == [
        "[CLS] the oslo [SEP]",
        "[CLS] old harbour wall [SEP]",
        "[CLS] isn [UNK] t [SEP]",
        "[CLS] 42 [SEP]",
    ]


@pytest.mark.parametrize("max_length", [3, 4, 7, 50])
def test_no_word_is_lost(max_length):
    rows = [ROW, {"tokens": ["\u200b", "sand", ""], "ner_tags": ["B-age", "O", "B-site"]}, ROW]
    data = TokenClassificationDataModule(rows, bert(), max_length=max_length)
    assert [tag for example in examples(data) for tag in tags(data, example)] == [*TAGS, "B-age", "O", "B-site", *TAGS]
    assert data.split("train").lengths.max() <= max_length


def test_declared_tags_keep_their_numbers():
    tagged = datasets.List(datasets.ClassLabel(names=["B-x", "O", "I-x"]))
    rows = datasets.Dataset.from_list([{"tokens": ["a", "day"], "ner_tags": [1, 0]}]).cast_column("ner_tags", tagged)
    data = TokenClassificationDataModule(rows, bert())
    assert (data.label_names, examples(data)[0]["labels"]) == (["B-x", "O", "I-x"], [-100, 1, 0, -100])


def test_a_column_of_a_conll_file_can_be_chosen_and_untagged_words_predicted_on():
    Path("a.conll").write_text("the DT O\ntide NN B-x\n")
    Path("new.conll").write_text("grey\nox\n")
    data = TokenClassificationDataModule("a.conll", bert(), columns={"tags": 1}, predict_source="new.conll")
    assert tags(data, examples(data)[0]) == ["DT", "NN"]
    assert examples(data, "predict")[0]["word_starts"] == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"tokens": "a day", "tags": "O"}, "there are 2 words and 1 tags"),
        ({"tokens": ["a", "day"], "tags": ["O", None]}, "word 2 has no tag"),
        ({"tokens": ["a", None], "tags": ["O", "O"]}, "expected a list of texts"),
        ({"tokens": ["a"], "tags": ["I-place"]}, 'row 1: the label "I-place" is not among'),
        ({"text": "a\tO"}, 'set format="conll"'),
    ],
)
def test_unusable_rows_are_refused(row, message):
    with pytest.raises(DataError, match=message):
        TokenClassificationDataModule([ROW], bert(), val_source=[row]).setup()


@pytest.mark.parametrize("name", ["emerging.test.annotated", "eng.testa"])
def test_a_file_of_no_known_format_is_conll(name, gpt2):
    Path(name).write_text("Snow\tO\nfell\tO\non\tO\nElm\tB-place\n")
    [example] = examples(TokenClassificationDataModule(name, gpt2))
    assert gpt2.decode(example["input_ids"]) == " Snow fell on Elm"

from collections import Counter
from pathlib import Path

import datasets
import pytest

from litfeed import ClassificationDataModule, DataError
from tests.helpers import examples, row_ids, write_jsonl
from tests.supervised import bert, labelled, texts


def make(source, **options):
    return ClassificationDataModule(source, bert(), **options)


def names(data, split="train"):
    return [data.label_names[example["labels"]] for example in examples(data, split)]


def test_a_headerless_table_of_pairs_is_a_regression(log):
    Path("a.csv").write_text("the tide comes in,twice a day and each,4.5\nsand,on rocks,1\nwall,,0\n")
    data = make("a.csv", columns={"text": 0, "text_pair": 1, "label": 2}, max_length=8)
    found = examples(data)
    assert [(bert().decode(example["input_ids"]), example["labels"]) for example in found] == [
        ("[CLS] the tide [SEP] twice a day [SEP]", 4.5),
        ("[CLS] sand [SEP] on rocks [SEP]", 1),
        ("[CLS] wall [SEP]", 0),
    ]
    assert found[1]["token_type_ids"] == [0, 0, 0, 1, 1, 1]
    assert (data.problem_type, data.num_labels) == ("regression", 1)
    assert "litfeed: rows cut: 1 (longer than max_length=8)" in log


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["b", "a ", "c", "a"], ["a", "b", "c"]),
        ([10, "2", 1.0, "1.0", -3], ["-3", "1", "2", "10"]),
        ([True, "FALSE", "true"], ["false", "true"]),
    ],
)
def test_classes_are_sorted_whatever_the_order_of_rows(labels, expected):
    assert make(labelled(labels)).label_names == make(labelled(labels[::-1])).label_names == expected


def test_splits_and_sources_share_one_numbering():
    data = make(
        [write_jsonl(f"{n}.jsonl", labelled(own)) for n, own in enumerate(("cb", "ab"))], val_source=labelled("c")
    )
    assert (data.label_names, names(data), names(data, "validation")) == (list("abc"), list("cbab"), ["c"])


def test_a_label_unseen_in_training_names_its_row():
    data = make(labelled(["refund", "login"]), test_source=write_jsonl("t.jsonl", labelled(["login", "refunds"])))
    with pytest.raises(DataError, match=r't.jsonl, line 2: the label "refunds" is not among .* Did you mean "refund"'):
        data.setup()


def test_given_names_set_the_order_and_explain_numbers():
    assert names(make(labelled(["bad", 0, 1]), label_names=["good", "bad"])) == ["bad", "good", "bad"]
    with pytest.raises(DataError, match='the label "0" is not among'):
        make(labelled(["good", "bad"]), val_source=labelled([0])).setup()


def test_declared_classes_keep_their_order_and_unlabelled_tests_do_not_stop_training():
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["z", "unused", "a"]))
    own = {"train": [2, 0], "test": [-1, -1, -1]}
    splits = {name: datasets.Dataset.from_list(labelled(labels), features) for name, labels in own.items()}
    data = make(datasets.DatasetDict(splits))
    assert (data.label_names, names(data), len(examples(data, "predict"))) == (["z", "unused", "a"], ["a", "z"], 3)
    assert make(splits["train"], transform=lambda row: row | {"label": row["label"] // 2}).label_names == ["0", "1"]


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([["c", "a"], [], ["b"]], {}),
        (["['c', 'a']", "[]", "['b']"], {}),
        (["['c' 'a']", "[]", "b"], {}),
        (["c; a", "", "b"], {"label_separator": ";"}),
        ([[1, 0, 1], [0, 0, 0], [0.0, 1.0, 0.0]], {}),
    ],
)
def test_several_classes_become_flags(labels, options):
    batch = next(iter(make(labelled(labels), **options).loader("train")))
    assert sorted(batch["labels"].tolist()) == [[0, 0, 0], [0, 1, 0], [1, 0, 1]]
    assert batch["labels"].is_floating_point()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["0.5", "2", "high"], {}, 'row 3: the label is "high", but regression takes one number'),
        (["0,5", "2"], {}, "may be a number or several classes"),
        (["a", "a"], {}, "a classifier needs two"),
        (["a", {"b": 1}], {}, "row 2: the label is {'b': 1}"),
        (["a", ["a", "b"]], {"problem_type": "single_label_classification"}, "row 2: .* takes one class"),
        ("ab", {"columns": {"label": "lable"}}, 'no row has a value for "label" .no label column among "text"'),
        ("ab", {"max_length": 3, "overflow": "error"}, "row 1: longer than max_length=3"),
    ],
)
def test_unusable_rows_are_refused(labels, options, message):
    rows = [{"text": row["text"], "y" if "columns" in options else "label": row["label"]} for row in labelled(labels)]
    with pytest.raises(DataError, match=message):
        make(rows, **options).setup()


def test_rows_with_no_text_or_label_are_counted(log):
    assert names(make([*labelled(["a", None, "", "b"]), {"text": " ", "label": "a"}])) == ["a", "b"]
    assert "litfeed: rows dropped: 1 (empty text); dropped: 2 (no label)" in log


def test_rows_without_the_label_column_are_predicted_on():
    Path("new.csv").write_text("body\nthe tide\ngrey rocks\n")
    rows = [{"body": "a", "kind": "x"}, {"body": "day", "kind": "y"}]
    data = make(rows, columns={"text": "body", "label": "kind"}, predict_source="new.csv")
    [batch] = data.loader("predict")
    assert "labels" not in batch
    assert bert().batch_decode(batch["input_ids"], skip_special_tokens=True) == ["the tide", "grey rocks"]


@pytest.mark.parametrize("seed", range(3))
def test_splits_are_stratified_and_leave_every_class_in_train(seed):
    rows = labelled("a" * 100 + "b" * 20 + "c" * 10 + "d") + [{"text": "wall", "label": "e"}] * 2
    data = make(rows, test_size=0.2, val_size=0.1, split_seed=seed, row_ids=True)
    assert Counter(names(data, "test")) - Counter("a") == Counter(a=20, b=4, c=2)
    assert set(names(data)) == set("abcde")
    assert sorted(sum(row_ids(data.loader("predict")), [])) == data.split("test").rows.tolist()  # noqa: RUF017
    assert set(names(make(rows, train_size=10, split_seed=seed))) == set("abcde")


def test_a_text_with_two_labels_stays_on_one_side():
    data = make([{"text": text, "label": label} for text in texts(20) for label in "ab"], val_size=0.25)
    train, validation = ({tuple(e["input_ids"]) for e in examples(data, split)} for split in ("train", "validation"))
    assert validation
    assert not train & validation

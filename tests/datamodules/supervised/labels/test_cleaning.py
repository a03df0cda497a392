"""Which values of a label column are classes."""

import unicodedata

import pytest

from litfeed import ClassificationDataModule, DataError, TokenClassificationDataModule
from tests.helpers import examples
from tests.supervised import bert, labelled


def make(labels, **options):
    return ClassificationDataModule(labelled(labels), bert(), **options)


def labels_of(data, split="train"):
    return [example["labels"] for example in examples(data, split)]


@pytest.mark.parametrize(
    ("labels", "names", "numbers"),
    [
        ([0, 1, 2, -1], ["0", "1", "2"], [0, 1, 2]),
        ([1, "-1.0", 5], ["1", "5"], [0, 1]),
        ([0, -100, 1], ["0", "1"], [0, 1]),
        (["0", "NA", "1", "n/a", "?"], ["0", "1"], [0, 1]),
        (["up", -1, "down", "NaN"], ["down", "up"], [1, 0]),
        (["up", "-", "down"], ["down", "up"], [1, 0]),
        ([True, "NA", False], ["false", "true"], [1, 0]),
    ],
)
def test_a_value_that_is_no_class_leaves_the_row_unlabelled(labels, names, numbers, log):
    data = make(labels)
    assert (data.label_names, labels_of(data)) == (names, numbers)
    assert f"dropped: {len(labels) - len(numbers)} (no label)" in log[1]
    assert 'is taken for "no label"' in log[2]


@pytest.mark.parametrize("labels", [[-1, 1], [-2, -1, 0, 1, 2], ["born_in", "none"], ["+", "-"]])
def test_values_that_are_classes_stay(labels):
    data = make(labels)
    assert (data.label_names, labels_of(data)) == (list(map(str, labels)), list(range(len(labels))))


def test_minus_one_beside_zero_and_one_is_asked_about():
    with pytest.raises(DataError, match=r"-1 may be a class.*label_names=\[-1, 0, 1\] or label_names=\[0, 1\]"):
        make([-1, 0, 1]).setup()
    assert labels_of(make([-1, 0, 1], label_names=[-1, 0, 1])) == [0, 1, 2]
    assert labels_of(make([-1, 0, 1], label_names=[0, 1])) == [0, 1]
    assert labels_of(make([-1, 0, 1], label_names=["down", "up"])) == [0, 1]
    with pytest.raises(DataError, match="label_names counts from 0, so -1 has no name"):
        make([-1, 0, 1], label_names=["down", "flat", "up"]).setup()


@pytest.mark.parametrize("labels", [[0, 1], ["down", "up"], [0.5, 4.0]])
def test_a_test_file_of_minus_ones_is_for_predicting(labels):
    data = make(labels, test_source=labelled([-1, -1.0, -1], seed=1))
    data.setup("fit")
    assert [list(example) for example in examples(data, "test")] == [["input_ids", "token_type_ids"]] * 3


def test_scores_keep_their_sign():
    assert labels_of(make([0.5, -1, "NA", 4.5, "NA", "NA"])) == [0.5, 4.5]
    assert labels_of(make([0.5, -1, -0.25], val_source=labelled([-1, 2.5])), "validation") == [-1, 2.5]
    assert labels_of(make([0.5, -1, 1])) == [0.5, -1, 1]


def test_a_tag_of_minus_100_is_not_trained():
    data = TokenClassificationDataModule([{"tokens": ["the", "tide", "comes"], "tags": [0, -100, 1]}], bert())
    assert (data.label_names, labels_of(data)) == (["0", "1"], [[-100, 0, -100, 1, -100]])


def test_spellings_of_one_class_are_merged(log):
    cafe = "café"
    data = make(["Positive", "positive", "positive", cafe, cafe, unicodedata.normalize("NFD", cafe)])
    assert (data.label_names, labels_of(data)) == ([cafe, "positive"], [1, 1, 1, 0, 0, 0])
    assert 'the label "Positive" is taken for "positive"' in log[-1]
    assert make(["up", "up", "up.", "\uff55\uff50", "down"]).label_names == ["down", "up"]
    assert labels_of(make([True, False, 1, 0, 1, 0])) == [1, 0, 1, 0, 1, 0]
    assert labels_of(make(["a", "A"], label_names=["A", "a"])) == [1, 0]


@pytest.mark.parametrize("labels", [["1", "2", "1.200,5", "3"], ["1.5", "2", "1.200,5", "3"]])
def test_a_stray_text_among_numbers_is_refused(labels):
    with pytest.raises(DataError, match=r'row 3: the label is "1.200,5"'):
        make(labels).setup()


def test_a_stray_text_can_be_declared_a_class():
    assert make([1, 2, "3+"], problem_type="single_label_classification").label_names == ["1", "2", "3+"]


@pytest.mark.parametrize(
    "labels",
    [
        [[1, 0], [0, 1], [1, 1], [0, 0]],
        [[1, 0], [0, 1]],
        [[0.25, 0.75, 0.0], [0, 1, 0], [1.0, 1.0, 0.5]],
        [[0.25, 0.75], [1, 0], [0, 1]],
    ],
)
@pytest.mark.parametrize("write", [list, str])
def test_flags_and_soft_labels_reach_the_batch(labels, write):
    data = make(list(map(write, labels)))
    assert (data.problem_type, labels_of(data)) == ("multi_label_classification", labels)


@pytest.mark.parametrize("labels", [[[1, 0, 0], [0, 1, -1]], [[0.5, 0.5], [1.5, 2.5]], [[0, 0, 1], [3, 0, 3]]])
def test_a_vector_that_is_no_flags_is_refused(labels):
    with pytest.raises(DataError, match=r"row 2: the label has .*expected a number from 0 to 1"):
        make(labels).setup()


def test_two_tags_are_no_flags():
    data = TokenClassificationDataModule([{"tokens": ["the", "tide"], "tags": [0, 1]}], bert(), label_names=[1, 0])
    assert labels_of(data) == [[-100, 1, 0, -100]]


def test_two_class_numbers_are_no_flags():
    assert labels_of(make([[0, 1], [2], [1, 0]])) == [[1, 1, 0], [0, 0, 1], [1, 1, 0]]
    assert labels_of(make([[0, 1], [1]])) == [[1, 1], [0, 1]]


def test_a_column_for_each_class():
    flags = [(1, 0), ("0", "1"), (0, 0), (0.5, True), (-1, -1), ("", None)]
    rows = [{"comment_text": "tide", "toxic": toxic, "insult": insult} for toxic, insult in flags]
    data = ClassificationDataModule(rows, bert(), columns={"label": ["toxic", "insult"]})
    assert (data.label_names, labels_of(data)) == (["toxic", "insult"], [[1, 0], [0, 1], [0, 0], [0.5, 1]])
    with pytest.raises(DataError, match='row 1: the label has 3 for the class "insult"'):
        ClassificationDataModule([rows[0] | {"insult": 3}], bert(), columns=data.columns).setup()


def test_jigsaw_needs_no_columns():
    classes = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]
    data = ClassificationDataModule(
        [{"id": "a", "comment_text": "tide"} | dict.fromkeys(classes, 0) | {"threat": 1}], bert()
    )
    assert (data.label_names, labels_of(data)) == (classes, [[0, 0, 0, 1, 0, 0]])

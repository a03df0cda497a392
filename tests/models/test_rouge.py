import pytest

from litfeed.models.rouge import Rouge


@pytest.mark.parametrize(
    ("made", "wanted", "scores"),
    [
        ("The tide comes in.", "in the tide goes", (3 / 4, 1 / 3, 2 / 4)),
        ("潮来了", "潮来", (4 / 5, 2 / 3, 4 / 5)),
        ("किताब है", "किताब थी", (1 / 2, 0, 1 / 2)),
        ("", "tide", (0, 0, 0)),
    ],
)
def test_rouge(made, wanted, scores):
    assert tuple(Rouge()([made], [wanted]).values()) == pytest.approx(scores)


def test_rouge_is_the_mean_of_all_rows_however_they_are_batched():
    rouge = Rouge()
    rouge.update(["the tide", "sand", "grey rocks"], ["the tide", "wave", "grey rocks"])
    rouge.update([], [])
    rouge.update(["wall"], ["wall"])
    assert rouge.compute() == pytest.approx({"rouge1": 3 / 4, "rouge2": 2 / 4, "rougeL": 3 / 4})

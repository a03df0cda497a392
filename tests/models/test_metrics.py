import pytest
import torch

from litfeed.models.metrics import EntityF1


@pytest.mark.parametrize(
    ("made", "wanted", "precision", "recall"),
    [
        ("B-a I-a O B-b", "B-a I-a I-a B-b", 1 / 2, 1 / 2),
        ("I-a I-a B-a I-b", "B-a I-a B-a B-b", 1, 1),
        ("S-a B-a E-a S-a", "S-a B-a I-a E-a", 1 / 3, 1 / 2),
        ("O O", "a a", 0, 0),
    ],
)
def test_entities_count_only_when_whole(made, wanted, precision, recall):
    names = sorted({*made.split(), *wanted.split()})
    tags = [torch.tensor([names.index(tag) for tag in text.split()] * 2) for text in (made, wanted)]
    found = EntityF1(names)(*tags, [len(made.split())] * 2)
    assert (found["precision"], found["recall"]) == pytest.approx((precision, recall))

"""`subset`, `train_size` and `minitrain_size`."""

import numpy as np
import pytest

from litfeed import DataError, InstructionDataModule
from tests.helpers import TEXT, instruction_rows, tiny_tokenizer

TOKENIZER = tiny_tokenizer()


def rows_of(split, rows=None, **options):
    return InstructionDataModule(rows or instruction_rows(40), TOKENIZER, **options).split(split).rows.tolist()


@pytest.mark.parametrize("subset", [[9, 3, 5, 7], range(3, 10, 2), np.array([3, 5, 7, 9])])
def test_subset_is_picked_before_splitting(subset):
    data = InstructionDataModule(instruction_rows(40), TOKENIZER, subset=subset, val_size=1)
    assert sorted([*data.split("train").rows, *data.split("validation").rows]) == [3, 5, 7, 9]
    assert len(data.loader()) == 1


def test_train_size_caps_training_alone_and_grows_by_adding_rows():
    few, more = (rows_of("train", train_size=size, val_size=5) for size in (5, 10))
    assert len(few) == 5 and len(more) == 10 and set(few) < set(more)
    assert rows_of("validation", train_size=5, val_size=5) == rows_of("validation", val_size=5)


def test_minitrain_is_the_head_of_what_is_trained_on():
    rows = [{"prompt": TEXT * 9, "completion": "long"}, *instruction_rows(40)]
    options = {"rows": rows, "minitrain_size": 3, "val_size": 2, "max_length": 64}
    assert rows_of("minitrain", **options) == rows_of("train", **options)[:3]
    loaders = InstructionDataModule(options.pop("rows"), TOKENIZER, **options).val_dataloader()
    assert [sum(len(batch["input_ids"]) for batch in loader) for loader in loaders] == [2, 3]


@pytest.mark.parametrize("options", [{"subset": [40]}, {"subset": []}, {"subset": [0.5]}, {"train_size": 0}])
def test_sizes_that_cannot_be_met_are_refused(options):
    with pytest.raises(DataError, match=next(iter(options))):
        rows_of("train", **options)

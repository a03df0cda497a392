import pytest
import torch

from litfeed import DataError, InstructionDataModule
from litfeed.batches import gather_batch, microbatches, rank_slice
from tests.helpers import instruction_rows, tiny_model, tiny_tokenizer
from tests.ranks import in_process_group


def test_rank_slices_tile_the_head_of_a_split():
    assert [rank_slice("train", 10, rank, 3) for rank in range(3)] == ["train[0:3]", "train[3:6]", "train[6:10]"]
    with pytest.raises(DataError, match="from 0 to 2"):
        rank_slice("train", 10, 3, 3)
    with pytest.raises(DataError, match="selection already"):
        rank_slice("train[:5]", 10, 0, 3)


def test_the_losses_of_microbatches_add_up_to_that_of_the_batch():
    batch = next(iter(InstructionDataModule(instruction_rows(5), tiny_tokenizer(), batch_size=5).loader()))
    model, parts = tiny_model(), microbatches(batch, 2)
    assert [len(part["input_ids"]) for part in parts] == [2, 2, 1]
    assert sum(model(**part).loss.item() for part in parts) == pytest.approx(model(**batch).loss.item())


def test_microbatches_keep_nesting_and_cut_lists():
    rows = torch.arange(3)
    (first, second), labels = microbatches(((rows, rows + 10), rows + 20), 2)[1]
    assert (first.tolist(), second.tolist(), labels.tolist()) == ([2], [12], [22])
    last = microbatches({"ids": rows, "names": ["a", "b", "c"], "task": "sum"}, 2)[1]
    assert (last["names"], last["task"]) == (["c"], "sum")


@pytest.mark.parametrize(
    ("batch", "message"),
    [({"ids": torch.ones(2), "pixels": torch.ones(5)}, "pixels'] has 5"), ({"cu_seq_lens_q": torch.ones(2)}, "packed")],
)
def test_microbatches_refuse_what_is_not_rows(batch, message):
    with pytest.raises(DataError, match=message):
        microbatches(batch, 1)


def test_gather_batch_alone_changes_nothing():
    assert gather_batch({"ids": torch.tensor([[1, 2]])})["ids"].tolist() == [[1, 2]]


def test_gather_batch_on_two_ranks_of_uneven_shape():
    def gather(rank):
        ids = torch.tensor([[[1, 2, 3]], [[4], [5]]][rank])
        batch = {
            "ids": ids,
            "labels": ids.short(),
            "mask": ids > 0,
            "features": ids[:, None].bfloat16(),
            "row_id": ids[:, 0],
            "none_on_one": ids[:rank],
            "names": [["a"], ["b", "c"]][rank],
            "num_items_in_batch": 2.5,
        }
        batch = dict(reversed(batch.items())) if rank else batch
        gathered = gather_batch(batch, pad_value={"labels": -100}, side={"labels": "right"}, dim={"features": 2})
        assert gather_batch({"labels": ids})["labels"].tolist() == [[1, 2, 3], [-100, -100, 4], [-100, -100, 5]]
        with pytest.raises(DataError, match='"features" has the shapes'):
            gather_batch(batch)
        with pytest.raises(DataError, match="same keys"):
            gather_batch({f"key{rank}": ids})
        return {key: (v.dtype, v.tolist()) if torch.is_tensor(v) else v for key, v in gathered.items()}

    assert in_process_group(gather) == 2 * [
        {
            "ids": (torch.int64, [[1, 2, 3], [0, 0, 4], [0, 0, 5]]),
            "labels": (torch.int16, [[1, 2, 3], [4, -100, -100], [5, -100, -100]]),
            "mask": (torch.bool, [[True, True, True], [False, False, True], [False, False, True]]),
            "features": (torch.bfloat16, [[[1, 2, 3]], [[0, 0, 4]], [[0, 0, 5]]]),
            "row_id": (torch.int64, [1, 4, 5]),
            "none_on_one": (torch.int64, [[4]]),
            "names": ["a", "b", "c"],
            "num_items_in_batch": 5.0,
        }
    ]

import accelerate
import pytest
from lightning.fabric import Fabric
from torch.utils.data import DataLoader

from litfeed import CalibrationDataModule, DataError
from tests.helpers import row_ids, tiny_tokenizer
from tests.ranks import on_ranks


def calibration():
    return CalibrationDataModule([{"text": f"row {row}"} for row in range(7)], tiny_tokenizer(), row_ids=True)


def through_accelerate(loader):
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)  # an earlier test's is inherited
    return accelerate.Accelerator(cpu=True).prepare(loader)


def through_fabric(loader):
    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    return fabric.setup_dataloaders(loader)


@pytest.mark.parametrize("prepare", [through_accelerate, through_fabric])
def test_two_processes_get_every_example_once(prepare):
    data = calibration()
    data.setup()
    first, second = on_ranks(lambda rank: row_ids(prepare(data.loader())))
    assert (len(first), len(second)) == (4, 3)
    assert sorted(first + second) == [[row] for row in range(7)]


def test_it_is_refused_as_a_dataset():
    with pytest.raises(DataError, match=r"Give data\.dataset\(\)"):
        list(DataLoader(calibration().loader()))

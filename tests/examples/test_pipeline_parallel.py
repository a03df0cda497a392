import pytest

from examples.pipeline_parallel import train
from litfeed import InstructionDataModule
from litfeed.collators import PipelineCollator
from tests.helpers import instruction_rows, tiny_tokenizer
from tests.ranks import in_process_group


def test_two_stages_train_with_the_loss_of_the_unsplit_model():
    """Nine rows in batches of four: each pass has a batch whose second microbatch is all fillers."""
    rows, collator = instruction_rows(9, most=6), PipelineCollator(batch_size=4)
    data = InstructionDataModule(rows, tiny_tokenizer(), max_length=24, collator=collator)
    data.setup("fit")
    split, unsplit = zip(*in_process_group(lambda rank: train(data, steps=7))[1], strict=True)
    assert split == pytest.approx(unsplit, rel=1e-4)
    assert len(split) == 7 and split[-1] < split[0]

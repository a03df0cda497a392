import csv
import time

import pytest
from lightning.pytorch.loggers import CSVLogger

from litfeed import InstructionDataModule
from litfeed.callbacks import Throughput
from litfeed.collators import PaddingCollator
from litfeed.samplers import PackingSampler, RandomSampler
from tests.helpers import Stranger, instruction_rows, tiny_tokenizer, trainer


def fit(data, model=None, every_n_steps=100, **options):
    logger = CSVLogger(".", version=0)
    callbacks = [Throughput(every_n_steps)]
    trainer(max_epochs=1, logger=logger, callbacks=callbacks, **options).fit(model or Stranger(), datamodule=data)
    with open(f"{logger.log_dir}/metrics.csv") as file:  # noqa: PTH123
        rows = [row for row in csv.DictReader(file) if row["throughput/padding_share"]]
    return [{name.removeprefix("throughput/"): float(value) for name, value in row.items() if value} for row in rows]


@pytest.mark.parametrize(
    ("sampler", "devices"), [(RandomSampler(4), 1), (PackingSampler(256, row_length=128), 1), (RandomSampler(4), 2)]
)
def test_padding_is_not_counted_as_tokens(sampler, devices):
    data = InstructionDataModule(instruction_rows(24), tiny_tokenizer(), sampler=sampler)
    batches = [batch for rank in range(devices) for batch in data.loader(rank=rank, world_size=devices)]
    tokens = data.split("train").lengths.sum()
    (logged,) = fit(data, devices=devices, strategy="ddp_fork" if devices > 1 else "auto")
    assert logged["padding_share"] == pytest.approx(1 - tokens / sum(batch["input_ids"].numel() for batch in batches))
    seconds = logged["data_wait_seconds"] / logged["data_wait_share"]
    assert logged["tokens_per_second"] * seconds == pytest.approx(tokens)


def test_waiting_is_told_from_work_and_from_validation():
    """Only bounds that hold however busy the machine is: a sleep takes at least as long as was asked."""
    making, training, validating = 0.02, 0.06, 0.3

    def taking(seconds, function):
        def slow(*arguments):
            time.sleep(seconds)
            return function(*arguments)

        return slow

    class Slow(Stranger):
        training_step = taking(training, Stranger.training_step)
        validation_step = taking(validating, Stranger.validation_step)

        def on_train_start(self):
            self.started = time.perf_counter()

        def on_train_end(self):
            self.seconds = time.perf_counter() - self.started

    collator = taking(making, PaddingCollator(pad_token_id=0))
    data = InstructionDataModule(instruction_rows(10), tiny_tokenizer(), batch_size=2, val_size=2, collator=collator)
    model = Slow()
    logged = fit(data, model, every_n_steps=2, val_check_interval=1)
    waited = [row["data_wait_seconds"] for row in logged]
    worked = [row["data_wait_seconds"] * (1 / row["data_wait_share"] - 1) for row in logged]
    assert [row["step"] for row in logged] == [1, 3]
    assert min(waited) >= 2 * making
    assert min(worked) >= 2 * training
    assert model.validations == 4
    assert sum(waited) + sum(worked) <= model.seconds - model.validations * validating

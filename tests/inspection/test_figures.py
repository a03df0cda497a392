"""The audit's numbers against those of real loaders and a real Trainer."""

import pytest

import litfeed
from litfeed import DataError, InstructionDataModule, Source
from litfeed.collators import PaddingCollator, TruncatingCollator
from litfeed.inspection import inspect
from litfeed.samplers import BucketSampler, PackingSampler, RandomSampler, TokenBudgetSampler
from tests import helpers
from tests.helpers import Stranger, instruction_rows, tiny_tokenizer, trainer

ROWS = instruction_rows(50)
MIXTURE = [Source(ROWS, weight=1), Source(instruction_rows(9, seed=1), weight=1)]


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({"max_tokens": 200, "val_size": 5}, {"max_epochs": 2, "accumulate_grad_batches": 3}),
        ({"sampler": PackingSampler(200)}, {"max_epochs": 1, "limit_train_batches": 0.5}),
        ({"batch_size": 7, "source": MIXTURE}, {"max_epochs": 9, "max_steps": 5, "limit_train_batches": 4}),
    ],
)
def test_steps_are_those_that_fit_runs(options, settings):
    data = InstructionDataModule(**{"source": ROWS, "tokenizer": tiny_tokenizer()} | options)
    planned = inspect(data, **settings).training
    (fitted := trainer(**settings)).fit(Stranger(), datamodule=data)
    assert planned.total_steps == fitted.global_step > 1
    assert planned.samplers[0].batches == fitted.num_training_batches


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("Instruction", {"max_tokens": 200}),
        ("Instruction", {"sampler": RandomSampler(4), "collator": PaddingCollator(multiple_of=16)}),
        ("Instruction", {"sampler": PackingSampler(256, row_length=128)}),
        ("Preference", {"max_tokens": 400, "transform": lambda row: row | {"chosen": " day", "rejected": " a wave"}}),
    ],
)
def test_efficiency_and_the_largest_batch_are_those_of_the_batches(task, options):
    data = getattr(litfeed, f"{task}DataModule")(ROWS, tiny_tokenizer(), **options)
    report = inspect(data, devices=3)
    ranks = [list(data.loader(rank=rank, world_size=3)) for rank in range(3)]
    slots = [max(batch["input_ids"].numel() for batch in step) for step in zip(*ranks, strict=True)]
    own, train = report.training.samplers[0], report.splits[0]
    assert (own.steps, own.largest_slots) == (len(slots), max(slots))
    assert own.efficiency == pytest.approx(train.tokens / (3 * sum(slots)))
    height, width = report.training.largest_batch["input_ids"]
    assert height * width == max(slots)
    assert train.trained_tokens == sum(int((batch["labels"] != -100).sum()) for batches in ranks for batch in batches)


def test_each_limit_loses_what_setting_it_does():
    tokenizer = tiny_tokenizer()
    report = inspect(InstructionDataModule(ROWS, tokenizer, max_length=40))
    whole = InstructionDataModule(ROWS, tokenizer).split("train")
    assert report.lengths.longest == whole.lengths.max() > 40
    for each in report.lengths.histogram:
        assert each.count == sum(each.low <= length <= each.high for length in whole.lengths)
    assert sum(each.count for each in report.lengths.histogram) == len(ROWS)
    assert 40 in [limit.max_length for limit in report.lengths.limits]
    for limit in report.lengths.limits:
        kept = InstructionDataModule(ROWS, tokenizer, max_length=limit.max_length).split("train")
        assert limit.rows_dropped == len(ROWS) - len(kept)
        assert limit.lost == pytest.approx(1 - kept.targets.sum() / whole.targets.sum())


def test_lengths_are_whole_where_the_encoder_cuts():
    rows = [{"text": "tide " * count, "label": count % 2} for count in (2, 3, 30)]
    lengths = inspect(litfeed.ClassificationDataModule(rows, helpers.tokenizer(helpers.BERT), max_length=8)).lengths
    assert lengths.longest == 32
    assert {limit.max_length: limit.rows_cut for limit in lengths.limits} == {4: 2, 8: 1, 16: 1, 32: 0}


def test_a_row_by_its_number():
    rows = [{"prompt": "the tide", "completion": " comes in"}, {"prompt": "a", "completion": ""}, ROWS[0]]
    data = InstructionDataModule(rows, tiny_tokenizer(sentencepiece=True), max_length=12)
    kept, empty, long = inspect(data, rows=[0, 1, 2]).examples
    spans = kept.columns["input_ids"]
    assert [span.text for span in spans if span.trained] == [" comes in", "</s>"]
    assert [span.text for span in spans if span.control] == ["<s>", "</s>"]
    assert (empty.notes, empty.columns) == (["dropped: empty answer"], {})
    assert (long.split, long.notes) == (None, ["dropped: longer than max_length=12"])
    assert ROWS[0]["completion"] in [span.text for span in long.columns["input_ids"]]
    with pytest.raises(DataError, match="no row 3 among the rows read, which are numbered from 0 to 2"):
        inspect(data, rows=[3])


def test_other_samplers_give_what_choosing_them_does():
    def compared(**options):
        return inspect(InstructionDataModule(ROWS, tiny_tokenizer(), **options), devices=2).training.samplers

    own, *others = compared(batch_size=4)
    budget = 4 * inspect(InstructionDataModule(ROWS, tiny_tokenizer())).lengths.longest
    samplers = [BucketSampler(4), TokenBudgetSampler(budget), PackingSampler(budget), RandomSampler(4)]
    assert [own, *others] == [compared(sampler=sampler)[0] for sampler in samplers]


def test_a_calibration_draw_keeps_the_sources_row_numbers():
    rows = [{"text": f"{row}: " + "tide " * (row % 5)} for row in range(100)]
    options = {"num_samples": 6, "batch_size": 3, "collator": TruncatingCollator(), "row_ids": True}
    data = litfeed.CalibrationDataModule(helpers.write_jsonl("rows.jsonl", rows), tiny_tokenizer(), **options)
    report, batches = inspect(data), list(data.loader())
    assert [(portion.split, portion.rows) for portion in report.splits] == [("train", 6)]
    assert report.training.tokens_cut == report.splits[0].tokens - sum(batch["input_ids"].numel() for batch in batches)
    assert [finding.kind for finding in report.findings] == ["collator_cuts"]
    (sample,) = inspect(data, rows=[row := int(batches[0]["row_id"][0])]).examples
    assert sample.place.where == f"rows.jsonl, line {row + 1}"
    assert sample.columns["input_ids"][0].text == rows[row]["text"]
    not_drawn = min(set(range(100)) - {int(row) for batch in batches for row in batch["row_id"]})
    with pytest.raises(DataError, match=f"Row {not_drawn} is not among the rows that were drawn"):
        inspect(data, rows=[not_drawn])

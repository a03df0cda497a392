import multiprocessing
import sys

import numpy as np
import pytest
import torch
import yaml
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.tuner import Tuner

from litfeed import DataError, InstructionDataModule
from litfeed.samplers import RandomSampler, Sampler
from tests.helpers import Stranger, examples, instruction_rows, row_ids, tiny_tokenizer, trainer, write_jsonl

ROWS = instruction_rows(24)


def make_data(**options):
    batching = {} if options.keys() & {"sampler", "max_tokens"} else {"batch_size": 4}
    return InstructionDataModule(ROWS, tiny_tokenizer(), **{"row_ids": True, "val_size": 4} | batching | options)


@pytest.mark.parametrize(
    ("flags", "options", "batches", "validations"),
    [
        ({}, {}, 10, 2),
        ({"num_sanity_val_steps": 2}, {"val_size": 0}, 12, 0),
        ({"limit_train_batches": 0.5, "limit_val_batches": 1}, {}, 4, 2),
        ({"fast_dev_run": True}, {}, 1, 1),
        ({"val_check_interval": 2}, {}, 10, 4),
        ({"precision": "bf16-true"}, {}, 10, 2),
    ],
)
def test_trainer_flags(flags, options, batches, validations):
    trainer(max_epochs=2, **flags).fit(module := Stranger(), make_data(**options))
    assert (len(module.seen), module.validations) == (batches, validations)


def test_epochs_differ_unless_overfitting():
    trainer(max_epochs=2, overfit_batches=2).fit(module := Stranger(), make_data())
    assert module.seen[:2] == module.seen[2:]
    trainer(max_epochs=2).fit(module := Stranger(), make_data())
    assert (
        module.seen[:5]
        == row_ids(make_data().loader(epoch=0))
        != module.seen[5:]
        == row_ids(make_data().loader(epoch=1))
    )


def test_a_limited_epochs_last_window_counts_only_the_batches_that_run():
    class Counting(Stranger):
        def on_train_batch_start(self, batch, batch_idx):
            counts.append(((batch["labels"][:, 1:] != -100).sum().item(), batch["num_items_in_batch"]))

    counts = []
    trainer(max_epochs=1, limit_train_batches=3, accumulate_grad_batches=2).fit(Counting(), make_data())
    (first, _), (second, _), (third, _) = counts
    assert [items for _, items in counts] == [(first + second) / 2] * 2 + [third / 2]


def test_only_training_batches_of_our_collators_carry_num_items():
    assert next(iter(make_data().loader()))["num_items_in_batch"].shape == ()
    assert "num_items_in_batch" not in next(iter(make_data().loader("val")))
    assert "num_items_in_batch" not in next(iter(make_data(num_items_in_batch=False).loader()))
    assert make_data(collator=lambda rows: rows[0]).loader().__iter__().__next__().keys() == {
        "input_ids",
        "labels",
        "row_id",
        "source_id",
    }


def test_accumulation_keeps_the_tokens_of_a_step():
    data = make_data(batch_size=1)
    tokens = 8 * data.split("train").lengths.mean()
    assert [data.accumulation_for(tokens, world_size) for world_size in (1, 2, 4)] == [8, 4, 2]


def test_evaluation_fillers_repeat_a_real_row_and_are_masked():
    data = make_data(val_size=3, row_ids=False, eval_sampler=RandomSampler(1))
    batches = [batch for rank in range(4) for batch in data.loader("val", rank=rank, world_size=4)]
    assert sorted(data.real_rows(batch).item() for batch in batches) == [False, True, True, True]
    assert all(Stranger().model(**batch).loss.isfinite() for batch in batches)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same_batches_persist_and_leave_the_random_state_alone(method):
    previous = multiprocessing.get_start_method()
    multiprocessing.set_start_method(method, force=True)
    try:
        loader, plain, state = make_data(num_workers=1).loader(), make_data().loader(), torch.get_rng_state()
        assert row_ids(loader) == row_ids(plain)
        workers = multiprocessing.active_children()
        assert row_ids(loader) == row_ids(plain)
        assert workers and set(workers) == set(multiprocessing.active_children())
        assert torch.equal(state, torch.get_rng_state())
        loader.close()
    finally:
        multiprocessing.set_start_method(previous, force=True)


def test_a_strangers_predictions_come_in_source_order():
    data = make_data(row_ids=False, max_tokens=200)
    lengths = torch.cat(trainer().predict(Stranger(), data)).tolist()
    assert lengths == [len(data.engine.tokenizer.encode(row["prompt"])) for row in ROWS]


def test_the_dataset_holds_the_examples():
    assert make_data().dataset("train").to_list() == examples(make_data())


class Pairs(Sampler):
    def batches(self, lengths, rng):
        return rng.permutation(len(lengths)).reshape(-1, 2)


def first_tokens(rows):
    ids = torch.tensor([row["input_ids"][:3] for row in rows])
    return {"input_ids": ids, "labels": ids, "row_id": torch.tensor([row["row_id"] for row in rows])}


def test_a_stock_cli_takes_a_users_sampler_and_collator_from_yaml(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py"])
    tiny_tokenizer().save_pretrained("tiny")
    source = [
        {"path": write_jsonl("a.jsonl", ROWS[:6]), "limit": 4},
        {"class_path": "litfeed.Source", "init_args": {"path": write_jsonl("b.jsonl", ROWS[6:12])}},
    ]
    plugged = {"sampler": {"class_path": f"{__name__}.Pairs"}, "collator": f"{__name__}.first_tokens"}
    data = {"source": source, "tokenizer": "tiny", "row_ids": True, **plugged}
    config = {"data": {"class_path": "litfeed.InstructionDataModule", "init_args": data}, "trainer": {"max_epochs": 1}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    assert [len(rows) for rows in LightningCLI(Stranger, args=["fit", "--config=config.yaml"]).model.seen] == [2] * 5
    saved = next(tmp_path.glob("lightning_logs/*/config.yaml"))
    assert len(LightningCLI(Stranger, args=["fit", f"--config={saved}"]).model.seen) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_tokens": 9, "batch_size": 2}, "Set only one"),
        ({"val_size": 1.5}, "a count of rows, or a fraction"),
        ({"seed": None}, "seed is"),
        ({"batch_size": 0}, "at least 1"),
        ({"overflow": "wrap"}, 'overflow is "wrap"'),
    ],
)
def test_settings_that_cannot_work_are_refused_at_once(options, message):
    with pytest.raises(DataError, match=message):
        make_data(**options)


def test_a_loader_given_to_the_trainer_directly_reshuffles():
    trainer(max_epochs=2, limit_val_batches=0).fit(module := Stranger(), make_data().loader())
    assert module.seen == row_ids(make_data().loader(epoch=0)) + row_ids(make_data().loader(epoch=1))


def test_the_tuner_tries_the_batch_sizes_that_it_reports():
    module, data = Stranger(), make_data(batch_size=2, val_size=8)
    found = Tuner(trainer(max_epochs=1)).scale_batch_size(module, datamodule=data, max_trials=3, steps_per_trial=1)
    assert {2, 4, 8} <= set(map(len, module.seen)) and data.batch_size == found


def test_an_option_that_is_changed_later_takes_effect():
    data = make_data(val_size=np.float64(0.25), seed=np.int64(1))
    data.setup("fit")
    data.source, data.val_size, data.train_on_prompt = ROWS[:3], 0, True
    assert [example["labels"] == example["input_ids"] for example in examples(data)] == [True] * 3

import pytest
import torch
from lightning.pytorch import Callback

from litfeed import DataError, InstructionDataModule, Source
from litfeed.samplers import PackingSampler
from tests.helpers import Stranger, instruction_rows, tiny_tokenizer, trainer

ROWS = instruction_rows(23, most=6)


def make_data(source=ROWS, **options):
    batching = {} if options.keys() & {"sampler", "max_tokens"} else {"batch_size": 4}
    return InstructionDataModule(source, tiny_tokenizer(), row_ids=True, **{"val_size": 3} | batching | options)


class SaveEverywhere(Callback):
    """Saves in each hook where checkpoints are saved, noting how many batches had been trained."""

    def __init__(self):
        self.saved = []

    def save(self, trainer, module, *_):
        path = f"{len(self.saved)}.ckpt"
        trainer.save_checkpoint(path)
        self.saved.append((path, len(module.seen)))

    on_train_batch_end = on_validation_end = on_train_epoch_end = save


def flat(batches):
    return [row for batch in batches for row in batch]


def assert_same_weights(first, second):
    assert all(torch.equal(ours, theirs) for ours, theirs in zip(first.parameters(), second.parameters(), strict=True))


@pytest.mark.parametrize(
    ("flags", "options", "estimates"),
    [
        ({}, {}, False),
        ({}, {"val_size": 0}, True),
        ({"max_steps": 100}, {}, True),
        ({"accumulate_grad_batches": 2}, {}, True),
        ({"val_check_interval": 2, "limit_train_batches": 4, "max_steps": 7}, {}, False),
        ({"reload_dataloaders_every_n_epochs": 1}, {"sampler": PackingSampler(80)}, False),
        ({}, {"source": [Source(ROWS[:5], weight=1), Source(ROWS[5:], weight=1)], "max_tokens": 100}, False),
    ],
)
def test_every_checkpoint_resumes_with_the_same_batches_and_weights(flags, options, estimates):
    whole, saver = Stranger(estimates=estimates), SaveEverywhere()
    first = trainer(max_epochs=2, callbacks=[saver], **flags)
    first.fit(whole, make_data(**options))
    for path, trained in saver.saved:
        resumed = Stranger(estimates=estimates)
        trainer(max_epochs=2, **flags).fit(resumed, make_data(**options), ckpt_path=path, weights_only=True)
        pending = trained % first.num_training_batches % first.accumulate_grad_batches
        assert resumed.seen == whole.seen[trained - pending :], path
        assert_same_weights(resumed, whole)


def test_resume_with_workers():
    whole, saver = Stranger(), SaveEverywhere()
    trainer(max_epochs=2, callbacks=[saver]).fit(whole, make_data())
    path, trained = saver.saved[2]
    trainer(max_epochs=2).fit(resumed := Stranger(), make_data(num_workers=2), ckpt_path=path)
    assert resumed.seen == whole.seen[trained:]


def stopped_at(steps, path="stop.ckpt", ckpt_path=None, **options):
    stopped = trainer(max_steps=steps)
    stopped.fit(module := Stranger(), make_data(**options), ckpt_path=ckpt_path)
    stopped.save_checkpoint(path)
    return module


def test_a_run_stopped_by_max_steps_finishes_its_epoch():
    trainer(max_epochs=2).fit(whole := Stranger(), make_data())
    stopped_at(2)
    trainer(max_epochs=2).fit(resumed := Stranger(), make_data(), ckpt_path="stop.ckpt")
    assert resumed.seen == whole.seen[2:]


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 7}, {"batch_size": 12}, {"seed": 5}])
def test_other_batching_continues_with_the_unseen_examples(options):
    before = stopped_at(2)
    data = make_data(**options)
    trainer(max_epochs=2).fit(after := Stranger(), data, ckpt_path="stop.ckpt")
    rows, everything = flat(before.seen + after.seen), data.split("train").rows.tolist()
    assert sorted(rows[:20]) == sorted(rows[20:]) == everything
    assert after.validations == 2


def test_batching_may_change_twice_in_an_epoch():
    seen = stopped_at(1).seen + stopped_at(3, "again.ckpt", "stop.ckpt", batch_size=2).seen
    for options in ({"batch_size": 2}, {"batch_size": 5}):
        trainer(max_epochs=1).fit(last := Stranger(), data := make_data(**options), ckpt_path="again.ckpt")
        assert sorted(flat(seen + last.seen)) == data.split("train").rows.tolist()


@pytest.mark.parametrize(
    ("options", "named"),
    [({"source": ROWS[1:]}, "content of inline"), ({"val_size": 5}, "splits"), ({"separator": "\n"}, "task settings")],
)
def test_changed_data_is_refused_by_name(options, named):
    stopped_at(2)
    with pytest.raises(DataError, match=f"{named} changed"):
        trainer(max_epochs=1).fit(Stranger(), make_data(**options), ckpt_path="stop.ckpt")
    assert trainer().validate(Stranger(), make_data(**options), ckpt_path="stop.ckpt", verbose=False)


def test_restart_begins_the_epoch_again_on_the_new_data():
    stopped_at(2)
    data = make_data(ROWS[4:], on_data_change="restart")
    trainer(max_epochs=1).fit(resumed := Stranger(), data, ckpt_path="stop.ckpt")
    assert sorted(flat(resumed.seen)) == data.split("train").rows.tolist()


def test_a_loader_without_a_trainer_saves_its_own_position():
    loader = make_data().loader("train")
    whole = [batch["row_id"].tolist() for _ in range(2) for batch in loader]
    loader = make_data().loader("train")
    batches = iter(loader)
    next(batches), next(batches)
    resumed = make_data().loader("train")
    resumed.load_state_dict(loader.state_dict())
    assert [batch["row_id"].tolist() for _ in range(2) for batch in resumed] == whole[2:]
    assert [b["row_id"].tolist() for b in make_data().loader("train", epoch=1, start_batch=3)] == whole[8:]

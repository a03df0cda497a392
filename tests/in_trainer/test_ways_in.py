"""A loader is right however it reaches a Trainer."""

from pathlib import Path

import pytest
import pytorch_lightning
import torch
from lightning.pytorch import LightningDataModule
from lightning.pytorch.callbacks import LambdaCallback, LearningRateFinder
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.tuner import Tuner

from litfeed import DataError, InstructionDataModule, Source
from litfeed.samplers import PackingSampler, RandomSampler
from tests.helpers import Stranger, tiny_model, tiny_tokenizer, trainer
from tests.in_trainer.test_resume import ROWS, SaveEverywhere, assert_same_weights, flat, make_data, stopped_at
from tests.ranks import on_ranks


class Outer(LightningDataModule):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def prepare_data(self):
        self.inner.prepare_data()

    def setup(self, stage):
        self.inner.setup(stage)

    def train_dataloader(self):
        return self.inner.train_dataloader()

    def val_dataloader(self):
        return self.inner.val_dataloader()


class Mapped:
    """A user's own iterable around a loader."""

    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return len(self.loader)

    def __iter__(self):
        return (dict(batch) for batch in self.loader)


WAYS = {
    "dataloaders": lambda data: (data.train_dataloader(), data.val_dataloader()),
    "loaders": lambda data: (data.loader("train"), data.loader("validation")),
    "inside another DataModule": lambda data: (Outer(data),),
}
MIXTURE = {"source": [Source(ROWS[:5], weight=1), Source(ROWS[5:], weight=1)], "max_tokens": 100}


@pytest.mark.parametrize(
    ("way", "flags", "options", "estimates"),
    [
        ("dataloaders", {"accumulate_grad_batches": 2}, {}, False),
        ("loaders", {"limit_train_batches": 3}, {}, True),
        ("dataloaders", {"val_check_interval": 2, "limit_train_batches": 4, "max_steps": 7}, {}, False),
        ("inside another DataModule", {"reload_dataloaders_every_n_epochs": 1}, MIXTURE, True),
    ],
)
def test_it_trains_and_resumes_as_the_datamodule_does(way, flags, options, estimates):
    trainer(max_epochs=2, **flags).fit(expected := Stranger(), make_data(**options))
    whole, saver = Stranger(estimates=estimates), SaveEverywhere()
    first = trainer(max_epochs=2, callbacks=[saver], **flags)
    first.fit(whole, *WAYS[way](make_data(**options)))
    assert whole.seen == expected.seen
    assert_same_weights(whole, expected)
    for path, trained in saver.saved:
        resumed = Stranger(estimates=estimates)
        trainer(max_epochs=2, **flags).fit(resumed, *WAYS[way](make_data(**options)), ckpt_path=path)
        pending = trained % first.num_training_batches % first.accumulate_grad_batches
        assert resumed.seen == whole.seen[trained - pending :], path
        assert_same_weights(resumed, whole)


@pytest.mark.parametrize("estimates", [False, True])
def test_a_given_loader_resumes_with_other_batching_and_refuses_other_data(estimates):
    before = stopped_at(2)
    data, after = make_data(batch_size=7), Stranger(estimates=estimates)
    trainer(max_epochs=1).fit(after, *WAYS["loaders"](data), ckpt_path="stop.ckpt")
    assert sorted(flat(before.seen + after.seen)) == data.split("train").rows.tolist() and after.validations == 1
    with pytest.raises(DataError, match="content of inline changed"):
        trainer(max_epochs=1).fit(Stranger(), make_data(ROWS[1:]).loader(), ckpt_path="stop.ckpt")


def test_a_loader_inside_a_users_iterable_follows_the_trainer():
    flags = {"max_epochs": 2, "limit_train_batches": 4, "accumulate_grad_batches": 2}
    trainer(**flags).fit(expected := Stranger(), make_data())
    saver = SaveEverywhere()
    trainer(callbacks=[saver], **flags).fit(whole := Stranger(), Mapped(make_data().loader()))
    assert_same_weights(whole, expected)
    path, trained = saver.saved[6]
    trainer(**flags).fit(resumed := Stranger(), Mapped(make_data().loader()), ckpt_path=path)
    assert trained == 6 and resumed.seen == expected.seen[6:]


def test_two_loaders_train_side_by_side_and_resume():
    class OnBoth(Stranger):
        def training_step(self, batch, batch_idx):
            return sum(Stranger.training_step(self, each, batch_idx) for each in batch)

    def loaders(batch_size=10):
        return [make_data().loader(), make_data(batch_size=batch_size).loader()]

    saver = SaveEverywhere()
    trainer(max_epochs=2, callbacks=[saver]).fit(whole := OnBoth(), loaders())
    assert len(whole.seen) == 20 and whole.seen[:10] != whole.seen[10:]
    path, trained = saver.saved[2]
    trainer(max_epochs=2).fit(resumed := OnBoth(), loaders(), ckpt_path=path)
    assert resumed.seen == whole.seen[trained:]
    with pytest.raises(DataError, match="Several training loaders"):
        trainer(max_epochs=2).fit(OnBoth(), loaders(batch_size=3), ckpt_path=path)


def test_a_loader_that_was_measured_before_the_ranks_met_is_shared_among_them():
    def fit(_):
        loader = make_data().train_dataloader()
        assert len(loader) == 5
        trainer(max_epochs=1, devices=2, strategy="ddp").fit(module := Stranger(), loader)
        return flat(module.seen)

    first, second = on_ranks(fit)
    assert sorted(first + second) == make_data().split("train").rows.tolist()


def test_a_loader_with_a_position_of_its_own_is_refused():
    with pytest.raises(DataError, match="a Trainer keeps the position"):
        trainer(max_epochs=1).fit(Stranger(), make_data().loader(start_batch=2))


@pytest.mark.parametrize("way", ["datamodule", "loader"])
def test_the_position_outlives_predicting(way):
    trainer(max_epochs=1).fit(whole := Stranger(), make_data())

    def given():
        return make_data() if way == "datamodule" else make_data().loader()

    runner = trainer(max_steps=2)
    runner.fit(module := Stranger(), given())
    runner.predict(module, make_data(ROWS[:3], val_size=0))
    runner.save_checkpoint("stop.ckpt")
    trainer(max_epochs=1).fit(resumed := Stranger(), given(), ckpt_path="stop.ckpt")
    assert resumed.seen == whole.seen[2:]


def test_the_position_outlives_a_new_batch_size_and_a_new_class_name():
    class Renamed(InstructionDataModule):
        pass

    grow = LambdaCallback(on_train_batch_end=lambda runner, *_: setattr(runner.datamodule, "batch_size", 6))
    runner = trainer(max_steps=2, callbacks=[grow])
    runner.fit(before := Stranger(), make_data())
    runner.save_checkpoint("stop.ckpt")
    data = Renamed(ROWS, tiny_tokenizer(), row_ids=True, val_size=3, batch_size=6)
    trainer(max_epochs=1).fit(after := Stranger(), data, ckpt_path="stop.ckpt")
    assert sorted(flat(before.seen + after.seen)) == data.split("train").rows.tolist()


def test_a_batch_size_that_a_callback_sets_takes_effect_when_the_trainer_reloads():
    grow = LambdaCallback(on_train_batch_end=lambda runner, *_: setattr(runner.datamodule, "batch_size", 10))
    trainer(max_epochs=2, callbacks=[grow], reload_dataloaders_every_n_epochs=1).fit(module := Stranger(), make_data())
    assert list(map(len, module.seen)) == [4] * 5 + [10] * 2


def test_a_callback_that_looks_into_a_loader_takes_nothing_from_training():
    def look(runner, *_):
        for loader in (runner.datamodule.train_dataloader(), runner.train_dataloader):
            assert "input_ids" in next(iter(loader))

    trainer(max_epochs=1).fit(expected := Stranger(), make_data())
    peeks = LambdaCallback(on_train_start=look, on_train_batch_end=lambda *given: given[-1] == 1 and look(*given))
    trainer(max_epochs=1, callbacks=[peeks]).fit(module := Stranger(), make_data(num_workers=1))
    assert module.seen == expected.seen


class Saving(InstructionDataModule):
    def __init__(self, source, tokenizer, sampler=None, note="kept"):
        super().__init__(source, tokenizer, sampler=sampler, row_ids=True)
        self.save_hyperparameters()


def test_a_subclass_that_saves_its_hyperparameters_resumes():
    def make():
        return Saving([Source(ROWS)], tiny_tokenizer(), RandomSampler(4))

    runner = trainer(max_steps=2, logger=CSVLogger("logs"), log_every_n_steps=1)
    runner.fit(before := Stranger(), data := make())
    assert data.hparams.tokenizer is data.tokenizer
    assert Path("logs/lightning_logs/version_0/hparams.yaml").read_text() == "note: kept\n"
    runner.save_checkpoint("stop.ckpt")
    assert torch.load("stop.ckpt", weights_only=True)["datamodule_hyper_parameters"] == {"note": "kept"}
    trainer(max_epochs=1).fit(after := Stranger(), make(), ckpt_path="stop.ckpt", weights_only=True)
    assert sorted(flat(before.seen + after.seen)) == list(range(len(ROWS)))


def test_options_that_cannot_work_are_refused_when_they_are_set_later():
    data = make_data()
    data.sampler = PackingSampler()
    with pytest.raises(DataError, match="batch_size and sampler"):
        trainer(max_epochs=1).fit(Stranger(), data)
    data.batch_size, data.overflow = None, "truncat"
    with pytest.raises(DataError, match="overflow"):
        data.loader()


def test_a_list_or_dict_that_is_changed_in_place_takes_effect():
    data = make_data([{"path": ROWS[:5], "weight": 1}, {"path": ROWS[5:], "weight": 1}], val_size=0)

    def share_of_first():
        return torch.cat([batch["source_id"] for batch in data.loader()]).eq(0).float().mean()

    even = share_of_first()
    data.source[0]["weight"] = 9
    assert share_of_first() > even + 0.25
    data.source.append(Source(ROWS[:2], weight=1))
    data.setup("fit")
    assert len(data.sources) == 3


def test_pytorch_lightning_is_told_what_to_import_and_can_take_the_loaders():
    class Old(pytorch_lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.seen, self.estimates, self.lr = tiny_model(), [], False, 0.1

        training_step, configure_optimizers = Stranger.training_step, Stranger.configure_optimizers

    def old_trainer(**flags):
        quiet = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
        return pytorch_lightning.Trainer(accelerator="cpu", accumulate_grad_batches=2, **quiet, **flags)

    with pytest.raises(DataError, match=r"import lightning\.pytorch as pl"):
        old_trainer().fit(Old(), datamodule=make_data())
    with pytest.raises(DataError, match=r"import lightning\.pytorch as pl"):
        old_trainer().fit(Old(), make_data())
    trainer(max_epochs=2, accumulate_grad_batches=2).fit(expected := Stranger(), make_data())
    stopped = old_trainer(max_steps=4)
    stopped.fit(Old(), make_data().train_dataloader())
    stopped.save_checkpoint("stop.ckpt")
    old_trainer(max_epochs=2).fit(resumed := Old(), make_data().train_dataloader(), ckpt_path="stop.ckpt")
    assert_same_weights(resumed, expected)


class CountsAcrossEpochs(SingleDeviceStrategy):
    """Says of itself what Lightning's DeepSpeed strategy does: that it decides when to step."""

    handles_gradient_accumulation = True


def test_under_deepspeeds_rule_every_step_is_divided_by_its_own_labels():
    batches = []
    watch = LambdaCallback(on_train_batch_start=lambda runner, module, batch, _: batches.append(batch))
    flags = {"accumulate_grad_batches": 3, "strategy": CountsAcrossEpochs()}
    trainer(max_epochs=3, callbacks=[watch], **flags).fit(Stranger(), make_data())
    assert sorted(flat(batch["row_id"].tolist() for batch in batches)) == sorted([*make_data().split("train").rows] * 3)
    for start in range(0, len(batches), 3):  # DeepSpeed steps after every third batch, whatever the epoch
        step = batches[start : start + 3]
        labels = sum(int((batch["labels"][:, 1:] != -100).sum()) for batch in step)
        assert [float(batch["num_items_in_batch"]) for batch in step] == pytest.approx([labels / 3] * 3)
    with pytest.raises(DataError, match="multiple of 3"):
        trainer(limit_train_batches=4, **flags | {"strategy": CountsAcrossEpochs()}).fit(Stranger(), make_data())


def test_a_filler_gives_a_router_no_gradient():
    def gradient(rows, **flags):
        module = Stranger(lr=1.0)
        routed = {"num_local_experts": 4, "num_key_value_heads": 2, "output_router_logits": True}
        module.model = tiny_model(kind="mixtral", router_aux_loss_coef=1.0, **routed)
        before = torch.nn.utils.parameters_to_vector(module.parameters())
        data = make_data(rows, val_size=0, batch_size=1, num_items_in_batch=False)
        trainer(max_epochs=1, accumulate_grad_batches=4, **flags).fit(module, data)
        return (before - torch.nn.utils.parameters_to_vector(module.parameters())).detach()

    for shared in on_ranks(lambda _: gradient(ROWS[:3], devices=2, strategy="ddp")):
        torch.testing.assert_close(2 * shared, gradient(ROWS[:3]))


@pytest.mark.parametrize("way", ["datamodule", "dataloaders"])
def test_finding_a_learning_rate_takes_nothing_from_training(way):
    def seen(find=None, **flags):
        module, data, runner = Stranger(), make_data(batch_size=2, val_size=2), trainer(max_epochs=2, **flags)
        given = {"datamodule": data} if way == "datamodule" else {"train_dataloaders": data.train_dataloader()}
        runner.callbacks.append(LambdaCallback(on_train_start=lambda *_: module.seen.clear()))
        if find:
            assert len(find(runner, module, given).results["loss"]) == 3
        runner.fit(module, **given)
        return module.seen

    def tune(runner, module, given):
        return Tuner(runner).lr_find(module, num_training=3, update_attr=False, **given)

    assert seen() == seen(tune) == seen(callbacks=[LearningRateFinder(num_training_steps=3, update_attr=False)]) != []

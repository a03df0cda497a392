"""A module that takes a mean over each batch, and logs with Lightning's defaults, gets right results."""

import numpy as np
import pytest
import torch
from lightning.pytorch import LightningModule

from litfeed import (
    ClassificationDataModule,
    EditorDataModule,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    TokenClassificationDataModule,
)
from litfeed.samplers import PackingSampler, TokenBudgetSampler
from tests.helpers import Stranger, tiny_tokenizer, trainer
from tests.ranks import on_ranks
from tests.supervised import bert

RNG = np.random.default_rng(0)
SIZES = RNG.lognormal(3, 0.7, 1200).astype(int).clip(2, 150)
TEXTS = [" ".join(["sand"] * size) for size in SIZES]
SHORT = [" ".join(["wall"] * size) for size in RNG.integers(3, 9, len(TEXTS))]
TASKS = {
    "classes": (ClassificationDataModule, lambda n, text: {"text": text, "label": "ab"[n % 2]}),
    "pairs": (PreferenceDataModule, lambda n, text: {"prompt": "the", "chosen": f" {text}", "rejected": " wall"}),
    "edits": (EditorDataModule, lambda n, text: {"editor": text, "target": SHORT[n]}),
    "tags": (TokenClassificationDataModule, lambda n, text: {"words": text, "tags": ["AB"[n % 2]] * SIZES[n]}),
    "summaries": (Seq2SeqDataModule, lambda n, text: {"source": text, "target": SHORT[n]}),
    "translations": (Seq2SeqDataModule, lambda n, text: {"source": text, "target": text}),
}


@pytest.mark.parametrize("options", [{}, {"max_tokens": 1500}], ids=["default", "budget"])
@pytest.mark.parametrize("name", TASKS)
def test_a_weight_does_not_depend_on_length(name, options):
    data_class, make_row = TASKS[name]
    tokenizer = tiny_tokenizer() if name == "pairs" else bert()
    data = data_class([make_row(*each) for each in enumerate(TEXTS)], tokenizer, row_ids=True, **options)
    weights, items = np.zeros(len(TEXTS)), np.ones(len(TEXTS))
    for rank in range(2):
        for batch in data.loader("train", rank=rank, world_size=2):
            rows = batch["row_id"].numpy()
            if not data.loss_per_example:
                items[rows] = (batch["labels"] != -100).sum(dim=1).numpy()
            weights[rows] = items[rows] / items[rows].sum()
    for quarter in np.array_split(SIZES.argsort(), 4):
        assert weights[quarter].sum() / weights.sum() == pytest.approx(items[quarter].sum() / items.sum(), abs=0.035)


def test_the_small_batch_of_a_batch_size_is_not_always_the_shortest():
    rows = [{"text": text, "label": "ab"[n % 2]} for n, text in enumerate(TEXTS[:41])]
    loader = ClassificationDataModule(rows, bert(), batch_size=4).loader()
    widths = {min(loader, key=lambda batch: len(batch["labels"]))["input_ids"].shape[1] for _ in range(10)}
    assert len(widths) > 3


def test_a_sampler_that_would_skew_a_mean_over_examples_is_warned_of():
    class Mean(Stranger):
        def training_step(self, batch, batch_idx):
            return self.model(batch["input_ids"]).logits.mean()

    rows = [{"text": text, "label": "ab"[n % 2]} for n, text in enumerate(TEXTS[:50])]
    with pytest.warns(UserWarning, match="weighs long examples more"):
        trainer(max_steps=1).fit(Mean(), ClassificationDataModule(rows, bert(), sampler=TokenBudgetSampler(160)))


class Logger(LightningModule):
    """A token's loss falls with its position, as a real model's does."""

    def validation_step(self, batch, batch_idx):
        scored = batch["labels"] != -100
        positions = batch.get("position_ids", torch.arange(scored.shape[1]).expand_as(scored))
        losses = (2 + 8 / positions.clamp(min=1))[scored]
        self.log("val_loss", losses.mean(), sync_dist=True)
        self.log_dict({"hit_rate": losses.mean()}, sync_dist=True)
        self.log("weighted", losses.mean(), batch_size=len(losses), sync_dist=True)
        if "attention_mask" in batch:
            self.log("length", batch["attention_mask"].sum(dim=1).float().mean(), sync_dist=True)


def validation_data(count=301, **options):
    rows = [{"prompt": "the", "completion": f" {text}"} for text in TEXTS[:count]]
    return InstructionDataModule(tokenizer=tiny_tokenizer(), val_source=rows, **options)


def logged(data, **flags):
    return trainer(**flags).validate(Logger(), data, verbose=False)[0]


@pytest.fixture
def exact():
    return logged(validation_data(batch_size=301))


@pytest.mark.parametrize(
    "options", [{}, {"max_tokens": 160}, {"batch_size": 1}, {"sampler": TokenBudgetSampler(500)}], ids=",".join
)
def test_plainly_logged_means_over_labels_and_over_rows_are_exact(exact, options):
    found = logged(validation_data(**options))
    for name in ("val_loss", "weighted", "length"):
        assert found[name] == pytest.approx(exact[name], rel=1e-5)


def test_so_they_are_when_packed_given_as_a_loader_or_on_two_ranks_with_a_filler(exact):
    packed = logged(validation_data(sampler=PackingSampler(400)))
    given = trainer().validate(Logger(), validation_data().val_dataloader(), verbose=False)[0]
    assert [packed["val_loss"], given["val_loss"]] == pytest.approx([exact["val_loss"]] * 2, rel=1e-5)
    alone = logged(validation_data(3, batch_size=3))
    for shared in on_ranks(lambda _: logged(validation_data(3, batch_size=1), devices=2, strategy="ddp")):
        assert shared == pytest.approx(alone | {"hit_rate": shared["hit_rate"]}, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"batch_size": 16}], ids=str)
def test_any_other_mean_over_tokens_is_as_good_as_with_random_batches(exact, options):
    sorted_by_length = logged(validation_data(sampler=TokenBudgetSampler(1000)))
    assert sorted_by_length["hit_rate"] > 1.05 * exact["hit_rate"]
    assert logged(validation_data(**options))["hit_rate"] == pytest.approx(exact["hit_rate"], rel=0.02)

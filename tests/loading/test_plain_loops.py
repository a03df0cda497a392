"""A loader in a loop of the user's own."""

import accelerate
import pytest
import torch
import transformers

from litfeed import DataError
from tests.helpers import row_ids, tiny_model
from tests.in_trainer.test_resume import flat, make_data
from tests.ranks import on_ranks


def test_every_value_of_a_default_batch_can_be_moved_to_a_device():
    batch = {name: value.to("cpu") for name, value in next(iter(make_data().loader())).items()}
    assert tiny_model()(**batch).loss > 0


def test_two_passes_at_once_over_a_loader_with_a_worker_lose_nothing():
    expected, loader = row_ids(make_data().loader(epoch=0)), make_data(num_workers=1).loader(epoch=0)
    assert [row_ids(pair) for pair in zip(loader, loader, strict=True)] == [[rows, rows] for rows in expected]


def test_set_epoch_chooses_the_next_pass():
    loader = make_data().loader()
    loader.set_epoch(2)
    assert row_ids(loader) == row_ids(make_data().loader(epoch=2))


def test_the_transformers_trainer_is_told_to_take_the_dataset():
    arguments = transformers.TrainingArguments("runs", max_steps=1, use_cpu=True)
    with pytest.raises(DataError, match=r"Give data\.dataset\(\)"):
        transformers.Trainer(tiny_model(), arguments, train_dataset=make_data().loader()).train()
    with pytest.raises(AttributeError, match=r"data\.dataset\(\)"):
        accelerate.skip_first_batches(make_data().loader(), 1)


def test_accelerate_divides_every_step_by_its_own_labels_and_resumes():
    def train(_, resume=False):
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
        accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
        loader, model = make_data().loader("train", accumulate=2), tiny_model()
        model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1), loader)
        accelerator.register_for_checkpointing(loader)
        if resume:
            accelerator.load_state("saved")
        steps, step = [], []
        for _ in range(loader.epoch, 2):
            for batch in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(model(**batch).loss)
                    optimizer.step()
                    optimizer.zero_grad()
                step.append(batch)
                if accelerator.sync_gradients:
                    steps, step = [*steps, step], []
                    if len(steps) == 3 and not resume:
                        accelerator.save_state("saved")
        accelerator.wait_for_everyone()
        return steps, torch.nn.utils.parameters_to_vector(model.parameters()).detach()

    (first, weights), (second, _) = on_ranks(train)
    for own, other in zip(first, second, strict=True):
        labels = sum(int((batch["labels"][:, 1:] != -100).sum()) for batch in own + other)
        assert [float(batch["num_items_in_batch"]) for batch in own + other] == [labels / 4] * 4
    assert sorted(flat(row_ids(flat(first + second)))) == sorted([*make_data().split("train").rows] * 2)
    (rest, resumed_weights), _ = on_ranks(lambda rank: train(rank, resume=True))
    assert len(rest) == 1 and torch.equal(resumed_weights, weights)

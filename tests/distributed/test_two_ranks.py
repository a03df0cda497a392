import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from lightning import Fabric
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import ModelParallelStrategy
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

from litfeed import DataError, InstructionDataModule, Source
from litfeed.models import CausalLM
from litfeed.samplers import PackingSampler
from tests.helpers import Stranger, instruction_rows, tallied, tally, tiny_model, tiny_tokenizer, trainer, write_jsonl
from tests.ranks import on_ranks, outcomes_on_ranks

ROWS = instruction_rows(37, most=9)
DDP = {"devices": 2, "strategy": "ddp"}


def make_data(source=ROWS, **options):
    batching = {} if options.keys() & {"sampler", "batch_size"} else {"max_tokens": 130}
    return InstructionDataModule(source, tiny_tokenizer(), **{"row_ids": True} | batching | options)


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def fit(data, ckpt_path=None, module=None, **flags):
    trainer(**{"max_epochs": 1} | flags).fit(module := module or Stranger(), data, ckpt_path=ckpt_path)
    return module


def flat(*runs):
    return sorted(row for seen in runs for batch in seen for row in batch if row >= 0)


def builders():
    """The rank that encoded the rows, once for each time that they were all encoded."""
    return "".join(rank * (count // 37) for rank, count in sorted(Counter(tallied()).items()))


def test_rank_zero_builds_once_and_the_ranks_share_the_epoch():
    first, second = on_ranks(lambda _: fit(make_data(num_workers=1, transform=tally), **DDP).seen)
    assert builders() == "0"
    assert len(first) == len(second) and flat(first, second) == list(range(37))


@pytest.mark.parametrize(
    ("shared", "per_node", "builds"), [(True, False, ["0"]), (True, True, ["0", "1"]), (False, True, ["01"])]
)
def test_two_nodes(shared, per_node, builds):
    def node(rank):
        data = make_data(
            cache_dir="shared" if shared else f"node{rank}", prepare_data_per_node=per_node, transform=tally
        )
        return fit(data, devices=1, num_nodes=2, strategy="ddp").seen

    assert flat(*on_ranks(node, as_nodes=True)) == list(range(37))
    assert builders() in builds


def test_a_node_that_cannot_see_the_cache_says_so():
    def node(rank):
        fit(make_data(cache_dir=f"node{rank}", prepare_data_per_node=False), devices=1, num_nodes=2, strategy="ddp")

    first, second = outcomes_on_ranks(node, as_nodes=True)
    assert isinstance(first, Exception) and "set prepare_data_per_node=True" in str(second)


@pytest.mark.parametrize(("rows", "message"), [([*ROWS, {"prompt": "a"}], "row 38: no column"), (ROWS[:1], "too few")])
def test_an_error_reaches_every_rank(rows, message):
    for outcome in outcomes_on_ranks(lambda _: fit(make_data(rows), **DDP)):
        assert isinstance(outcome, DataError) and message in str(outcome)


class KillAt(Callback):
    def __init__(self, step):
        self.step = step

    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == self.step:
            trainer.strategy.barrier()
            os.kill(os.getpid(), signal.SIGKILL)


def test_the_same_batches_and_weights_after_kill_9():
    def run(ckpt_path=None, **flags):
        module = fit(
            make_data(val_size=4),
            ckpt_path,
            Stranger(estimates=True),
            max_epochs=3,
            accumulate_grad_batches=2,
            **DDP,
            **flags,
        )
        return module.seen, weights(module)

    whole = on_ranks(lambda _: run())
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=1, save_top_k=-1)
    assert on_ranks(lambda _: run(enable_checkpointing=True, callbacks=[saver, KillAt(4)])) == [None, None]
    for (seen, final), (seen_after, final_after) in zip(
        whole, on_ranks(lambda _: run("saved/step=4.ckpt")), strict=True
    ):
        assert 0 < len(seen_after) < len(seen) and seen_after == seen[-len(seen_after) :]
        assert torch.equal(final, final_after)


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2)])
@pytest.mark.parametrize("options", [{}, {"sampler": PackingSampler(100)}], ids=["padded", "packed"])
def test_another_number_of_ranks_repeats_and_misses_nothing(before, after, options):
    def stop(_):
        stopped = trainer(max_steps=2, devices=before, strategy="ddp")
        stopped.fit(module := Stranger(), make_data(val_source=ROWS[:4], **options))
        stopped.save_checkpoint("stop.ckpt")
        return module.seen

    def go_on(_):
        module = fit(make_data(val_source=ROWS[:4], **options), "stop.ckpt", devices=after, strategy="ddp")
        return module.seen, module.validations

    seen = on_ranks(stop, before)
    rest, validations = zip(*on_ranks(go_on, after), strict=True)
    assert flat(*seen, *rest) == list(range(37))
    assert set(validations) == {1}


def test_validation_loss_is_the_same_on_any_ranks_and_batches():
    batchings = [{"batch_size": 1}, {"batch_size": 5}, {}, {"sampler": PackingSampler(128, row_length=64)}]

    def losses(devices):
        runner, found = trainer(devices=devices, strategy="ddp"), []
        for options in batchings:
            data = make_data(val_source=[Source(ROWS[:2]), Source(ROWS[2:7])], row_ids=False, **options)
            found += runner.validate(CausalLM(tiny_model()), data, verbose=False)
        lone = make_data(val_source=ROWS[:1], row_ids=False)
        return found, runner.validate(CausalLM(tiny_model()), lone, verbose=False)[0]

    ((expected, *others), lone), *_ = outcomes = on_ranks(lambda _: losses(1), 1) + on_ranks(lambda _: losses(2))
    assert expected.keys() == {"val_loss", "val_perplexity", "val_loss/inline_1", "val_loss/inline_2"} and others
    for found, lone_found in outcomes:
        assert found == [pytest.approx(expected, rel=1e-5)] * len(batchings)
        assert lone_found == pytest.approx(lone, rel=1e-5)


def test_the_gradient_is_the_same_for_one_batch_four_accumulated_and_two_ranks():
    def gradient(flags, **options):
        return weights(Stranger()) - weights(fit(make_data(ROWS[:7], **options), module=Stranger(lr=1.0), **flags))

    expected = gradient({}, batch_size=7, num_items_in_batch=False)  # the model's own mean over all the tokens
    found = [
        gradient({"accumulate_grad_batches": 4}, batch_size=2),
        gradient({"accumulate_grad_batches": 9}, batch_size=1),  # a short last window
        *on_ranks(lambda _: gradient(DDP, batch_size=4)),
        *on_ranks(lambda _: gradient(DDP | {"accumulate_grad_batches": 4}, batch_size=1)),  # with a filler
        *on_ranks(lambda _: gradient(DDP | {"accumulate_grad_batches": 4}, sampler=PackingSampler(64))),
    ]
    assert expected.abs().max() > 0.01
    for other in found:
        torch.testing.assert_close(other, expected)


class Sharded(Stranger):
    def configure_model(self):
        if (mesh := self.device_mesh["tensor_parallel"]).size() > 1:
            plan = {"gate_proj": ColwiseParallel(), "up_proj": ColwiseParallel(), "down_proj": RowwiseParallel()}
            parallelize_module(self.model.model.layers[0].mlp, mesh, plan)
        else:
            fully_shard(self.model, mesh=self.device_mesh["data_parallel"])


@pytest.mark.parametrize("tensor_parallel", [1, 2])
def test_fsdp2_and_tensor_parallel_train_and_resume(tensor_parallel):
    def run(ckpt_path=None):
        strategy = ModelParallelStrategy(2 // tensor_parallel, tensor_parallel, process_group_backend="gloo")
        saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=2, save_top_k=-1)
        data = make_data(val_source=ROWS[:3])
        return fit(
            data,
            ckpt_path,
            Sharded(estimates=True),
            devices=2,
            strategy=strategy,
            enable_checkpointing=True,
            callbacks=[saver],
        ).seen

    first, second = on_ranks(lambda _: run())
    assert flat(first, second) == sorted(list(range(37)) * tensor_parallel)
    assert (first == second) == (tensor_parallel == 2)
    assert on_ranks(lambda _: run("saved/step=2.ckpt")) == [first[2:], second[2:]]


def test_fabric_takes_its_share_and_resumes():
    def run(_):
        fabric = Fabric(accelerator="cpu", **DDP)
        fabric.launch()
        seen, loader = [], make_data().loader("train")
        for step, batch in enumerate(loader):
            seen.append(batch["row_id"].tolist())
            if step == 1:
                fabric.save("fabric.ckpt", {"loader": loader})
        fabric.load("fabric.ckpt", {"loader": (resumed := make_data().loader("train"))})
        assert [batch["row_id"].tolist() for batch in resumed] == seen[2:]
        return seen

    assert flat(*on_ranks(run)) == list(range(37))


def test_the_cli_predicts_in_source_order_on_two_ranks_started_as_subprocesses():
    tiny_tokenizer().save_pretrained("tiny")
    tiny_model(len(tiny_tokenizer())).save_pretrained("tiny")
    write_jsonl("prompts.jsonl", [{"prompt": row["prompt"]} for row in ROWS[:7]])
    data = [
        "--data=InstructionDataModule",
        "--data.source=prompts.jsonl",
        "--data.tokenizer=tiny",
        "--data.batch_size=1",
    ]
    model = ["--model=CausalLM", "--model.model=tiny", "--model.max_new_tokens=3"]
    ranks = ["--trainer.devices=2", "--trainer.accelerator=cpu", "--trainer.strategy=ddp"]
    subprocess.run([sys.executable, "-m", "litfeed", "predict", *data, *model, *ranks], check=True, timeout=200)
    rows = [json.loads(line) for line in Path("predictions.jsonl").read_text().splitlines()]
    assert [row["row_id"] for row in rows] == list(range(7))
    alone = make_data("prompts.jsonl", batch_size=7)
    (batched,) = trainer().predict(CausalLM("tiny", max_new_tokens=3), alone)
    assert rows == sorted(batched, key=lambda row: row["row_id"])


class Tidy(Stranger):
    def teardown(self, stage):
        """Gloo aborts a process that exits while its threads still hold the tensors of the last collective."""
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


def test_spawned_ranks():
    module = fit(make_data(), module=Tidy(), devices=2, strategy="ddp_spawn")
    torch.testing.assert_close(weights(module), on_ranks(lambda _: weights(fit(make_data(), **DDP)))[0])

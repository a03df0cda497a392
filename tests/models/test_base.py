import pytest
import torch
from torch.utils.data import DataLoader

from tests.helpers import trainer
from tests.models.tasks import classifier, tagger, translator

TASKS = {
    "one class": (lambda: classifier("abcab"), {"accuracy", "f1"}),
    "several classes": (lambda: classifier([["a"], ["a", "b"], [], ["b"], ["c"]]), {"accuracy", "f1"}),
    "number": (lambda: classifier([0.5, 1, 4, 2.5, 3]), {"pearson", "spearman"}),
    "tags": (tagger, {"accuracy", "precision", "recall", "f1"}),
    "seq2seq": (translator, {"perplexity", "rouge1", "rouge2", "rougeL"}),
}


@pytest.mark.parametrize("task", TASKS)
def test_two_ranks_with_a_filler_report_what_one_does(task):
    make, names = TASKS[task]
    model, data = make()
    [alone] = trainer().validate(model, data, verbose=False)
    [shared] = trainer(devices=2, strategy="ddp_fork").validate(model, data, verbose=False)
    assert {f"val_{name}" for name in ("loss", *names)} <= alone.keys()
    assert shared == pytest.approx(alone, rel=1e-4)


@pytest.mark.parametrize(("row_id", "moves"), [(-1, False), (0, True)])
def test_a_filler_moves_no_weight(row_id, moves):
    model, data = classifier("ab")
    batch = next(iter(data.loader())) | {"row_id": torch.tensor([row_id])}
    before = torch.nn.utils.parameters_to_vector(model.parameters())
    fitter = trainer(max_steps=1)
    fitter.fit(model, DataLoader([batch], batch_size=None))
    assert fitter.global_step == 1
    assert torch.equal(before, torch.nn.utils.parameters_to_vector(model.parameters())) != moves

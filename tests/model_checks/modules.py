"""Users' modules and models, right and wrong."""

import torch
from lightning.pytorch import LightningModule
from torch import nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from litfeed import InstructionDataModule
from litfeed.samplers import PackingSampler, RandomSampler
from tests.helpers import instruction_rows, tiny_tokenizer, trainer

ROWS = instruction_rows(8, most=8)


def padded(**options):
    batching = {} if "batch_size" in options else {"sampler": RandomSampler(3)}
    return InstructionDataModule(ROWS, tiny_tokenizer(), **batching | options)


def packed(max_tokens=100, row_length=None, **options):
    sampler = PackingSampler(max_tokens, row_length=row_length)
    return InstructionDataModule(ROWS, tiny_tokenizer(), sampler=sampler, **options)


def own_loss(logits, batch):
    total = cross_entropy(logits[:, :-1].flatten(0, 1), batch["labels"][:, 1:].flatten(), reduction="sum")
    return total / batch.get("num_items_in_batch", 1)


def whole_batch(model, batch):
    return model(**batch).loss


class Module(LightningModule):
    """Each of its steps is `step(self.model, batch)`."""

    def __init__(self, model, step=whole_batch):
        super().__init__()
        self.model, self.step = model, step

    def training_step(self, batch, batch_idx):
        return self.step(self.model, batch)

    validation_step = test_step = training_step

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1.0)


class OwnLM(nn.Module):
    """One attention layer, with no `transformers` in it. Given segments, it keeps them apart."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(700, 8), nn.Linear(8, 700)

    def forward(self, ids, segments=None):
        allowed = torch.ones(ids.shape[1], ids.shape[1], dtype=torch.bool).tril()
        if segments is not None:
            allowed = allowed & (segments[:, :, None] == segments[:, None])
        hidden = self.embed(ids)
        return self.head(hidden + scaled_dot_product_attention(hidden, hidden, hidden, allowed))


def fit(module, data, **flags):
    fitter = trainer(**{"max_steps": 1, "limit_val_batches": 0} | flags)
    fitter.fit(module, data)
    assert fitter.global_step > 0
    return fitter


def weights(module):
    return torch.cat([weight.detach().flatten() for weight in module.parameters()])


def hooks(module):
    return sum(len(part._forward_hooks) + len(part._forward_pre_hooks) for part in module.modules())

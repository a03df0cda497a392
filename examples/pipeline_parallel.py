"""Train a small Llama in two pipeline stages on CPUs, beside the unsplit model, whose loss it must match.

torchrun --standalone --nproc-per-node 2 examples/pipeline_parallel.py
"""

import copy
from itertools import islice

import torch
import torch.distributed as dist
import transformers
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

from litfeed import InstructionDataModule
from litfeed.collators import PipelineCollator
from litfeed.models.pipeline_lm import PipelineLM, additive


class Stage(torch.nn.Module):
    """Half of a Llama. It passes the mask and the positions on with its activations, as pipeline engines expect."""

    def __init__(self, model: transformers.LlamaForCausalLM, first: bool) -> None:
        super().__init__()
        body = model.model
        half = len(body.layers) // 2
        self.embed = body.embed_tokens if first else torch.nn.Identity()
        self.layers = body.layers[:half] if first else body.layers[half:]
        self.head = None if first else torch.nn.Sequential(body.norm, model.lm_head)
        self.rotary = body.rotary_emb

    def forward(self, inputs: torch.Tensor, forbidden: torch.Tensor, positions: torch.Tensor):
        hidden = self.embed(inputs)
        mask = additive(forbidden, hidden.dtype)
        angles = self.rotary(hidden, positions)
        for layer in self.layers:
            hidden = layer(hidden, attention_mask=mask, position_embeddings=angles)
        return (hidden, forbidden, positions) if self.head is None else self.head(hidden)


def summed_loss(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Sum the loss. A mean would be wrong: microbatches differ in their number of labels, and may have none."""
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="sum")


def train(data: InstructionDataModule, steps: int) -> list[tuple[float, float]]:
    """Train, and return on the last rank each step's loss in the pipeline and in the unsplit model."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(data.engine.tokenizer), **sizes))
    unsplit = PipelineLM(copy.deepcopy(model))
    first = dist.get_rank() == 0
    stage = Stage(model, first)
    pipeline_stage = PipelineStage(stage, dist.get_rank(), 2, torch.device("cpu"))
    schedule = ScheduleGPipe(pipeline_stage, n_microbatches=2, loss_fn=summed_loss, scale_grads=False)
    optimizer = torch.optim.SGD([*stage.parameters(), *unsplit.parameters()], lr=0.5)

    history = []
    # The two stages are one data-parallel replica, so both read the batches of rank 0 of 1.
    for inputs, labels in islice(data.loader("train", rank=0, world_size=1, repeat=True), steps):
        optimizer.zero_grad()
        label_count = int((labels != -100).sum())
        losses = []
        if first:
            schedule.step(*inputs)
        else:
            schedule.step(target=labels, losses=losses)
        for parameter in stage.parameters():
            parameter.grad /= label_count
        if not first:
            reference = unsplit.loss((inputs, labels))
            reference.backward()
            history.append((sum(loss.item() for loss in losses) / label_count, reference.item()))
        optimizer.step()
    return history


if __name__ == "__main__":
    dist.init_process_group("gloo")
    data = InstructionDataModule(
        "configs/samples/pipeline",
        "distilbert/distilgpt2",
        max_bad_rows=2,
        max_length=48,
        overflow="trim_input",
        collator=PipelineCollator(batch_size=4),
    )
    for step, (split, whole) in enumerate(train(data, steps=10)):
        print(f"step {step}: two stages {split:.5f}, unsplit {whole:.5f}")
    dist.destroy_process_group()

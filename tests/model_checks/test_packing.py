import pickle
import random

import peft
import pytest
import torch
from lightning.pytorch.strategies import ModelParallelStrategy
from torch import nn
from torch.distributed.fsdp import fully_shard

from benchmarks.tiny_models import tiny_model as architecture
from litfeed import DataError, PreferenceDataModule
from litfeed.collators import check_isolation
from litfeed.model_checks import ModelGuard
from litfeed.models import DPO, CausalLM
from litfeed.samplers import PackingSampler
from tests.helpers import tiny_model, tiny_tokenizer, trainer
from tests.model_checks.modules import ROWS, Module, OwnLM, fit, hooks, own_loss, packed, padded, weights, whole_batch
from tests.ranks import outcomes_on_ranks

LEAK = "packed examples see each other"


def only_ids(model, batch):
    return own_loss(model(batch["input_ids"]).logits, batch)


def without(key):
    return lambda model, batch: model(**{name: value for name, value in batch.items() if name != key}).loss


def experts(seed=0):
    model = tiny_model(kind="mixtral", hidden_size=64, num_key_value_heads=2, num_local_experts=8)
    torch.manual_seed(seed)
    for weight in model.parameters():
        nn.init.normal_(weight, std=0.3)
    return model


def refused(module, data, match, **flags):
    before = weights(module)
    with pytest.raises(DataError, match=match):
        fit(module, data, **flags)
    assert torch.equal(weights(module), before) and hooks(module) == 0


@pytest.mark.parametrize(
    "kind", ["qwen2_5_vl", "deepseek_v4", "minimax", "recurrent_gemma", "xlstm", "openai-gpt", "bart"]
)
def test_a_model_that_cannot_be_packed_is_refused_in_a_users_module(kind):
    refused(Module(architecture(kind)), packed(), r"\(self.model\)(.|\n)*TokenBudgetSampler")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (only_ids, "leaves out position_ids, use_cache"),
        (without("position_ids"), "leaves out position_ids"),
        (without("use_cache"), "leaves out use_cache"),
        (lambda model, batch: model(**batch, attention_mask=batch["input_ids"] >= 0).loss, "adds an attention_mask"),
        (lambda model, batch: model(batch["input_ids"][:1, :-1]).logits.mean(), LEAK),
        (lambda model, batch: model(inputs_embeds=model.model.embed_tokens(batch["input_ids"])).logits.mean(), LEAK),
        (lambda model, batch: model.forward(batch["input_ids"]).logits.mean(), LEAK),
    ],
)
def test_a_call_that_loses_the_boundaries_is_refused(step, cause):
    refused(Module(tiny_model(), step), packed(200, row_length=100), cause)


@pytest.mark.parametrize(
    ("change", "step"),
    [
        (lambda batch: {name: batch[name] for name in ("input_ids", "labels")}, whole_batch),
        (lambda batch: (batch["input_ids"], batch["labels"]), lambda model, pair: model(pair[0], labels=pair[1]).loss),
    ],
)
def test_so_is_one_whose_batch_lost_them_before_the_step(change, step):
    module = Module(tiny_model(), step)
    module.on_before_batch_transfer = lambda batch, _: change(batch)
    refused(module, packed(), LEAK)
    fit(module, padded())


def test_a_leak_shows_in_a_fresh_bfloat16_model():
    refused(Module(tiny_model(), only_ids), packed(), LEAK, precision="bf16-mixed")
    refused(Module(tiny_model().bfloat16(), only_ids), packed(), LEAK)


def test_other_right_calls_pass():
    def own_mask(model, batch):
        allowed = (batch["seq_idx"][:, :, None] == batch["seq_idx"][:, None]).tril()[:, None]
        return own_loss(model(batch["input_ids"], allowed, batch["position_ids"]).logits, batch)

    def unpacked(model, batch):
        parts = batch["input_ids"].split(batch["cu_seq_lens_q"].diff().tolist(), dim=1)
        return sum(model(part, labels=part).loss for part in parts)

    fit(Module(tiny_model(attention_dropout=0.5), own_mask), packed())
    fit(Module(tiny_model(), unpacked), packed())
    (model := tiny_model()).gradient_checkpointing_enable()  # which turns the cache off
    fit(Module(model, without("use_cache")), packed())


@pytest.mark.filterwarnings("ignore:Position ids are not supported")
def test_lora_passes_and_prompt_tuning_does_not():
    lora = peft.LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.5, init_lora_weights=False)
    fit(Module(peft.get_peft_model(tiny_model(), lora)), packed())
    prompt = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    refused(Module(peft.get_peft_model(tiny_model(), prompt)), packed(), LEAK)


def test_a_model_without_transformers():
    fit(Module(OwnLM(), lambda model, batch: own_loss(model(batch["input_ids"], batch["seq_idx"]), batch)), packed())
    refused(Module(OwnLM(), lambda model, batch: own_loss(model(batch["input_ids"]), batch)), packed(), "seq_idx")

    def layer_by_layer(layers, batch):
        return own_loss(layers[2](layers[1](layers[0](batch["input_ids"]))[0]), batch)

    layers = nn.ModuleList([nn.Embedding(700, 8), nn.GRU(8, 8, batch_first=True), nn.Linear(8, 700)])
    refused(Module(layers, layer_by_layer), packed(), r"GRU \(self.model.1\)")


def test_each_of_two_models_is_checked():
    def distil(models, batch):
        with torch.no_grad():
            teacher = models["teacher"](batch["input_ids"]).logits
        return (models["student"](**batch).logits - teacher).square().mean()

    models = nn.ModuleDict({"student": tiny_model(), "teacher": tiny_model()})
    refused(Module(models, distil), packed(), "self.model.teacher")


class LossOnly(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.inner, self.step = tiny_model(), step

    def forward(self, **batch):
        return self.step(self.inner, batch)


def test_compiled_and_wrapped_models():
    def compiled(part):
        return torch.compile(part, backend="eager")

    def call(model, batch):
        return model(**batch)

    refused(Module(compiled(tiny_model()), only_ids), packed(), "LlamaForCausalLM")
    refused(Module(LossOnly(only_ids), call), packed(), "self.model.inner")
    refused(Module(compiled(LossOnly(only_ids)), call), packed(), LEAK)
    refused(compiled(Module(tiny_model(), only_ids)), packed(), LEAK)
    fit(compiled(Module(tiny_model())), packed())


@pytest.mark.parametrize("loop", ["validate", "test"])
def test_evaluation_is_checked(loop):
    data = packed(val_source=ROWS, test_source=ROWS)
    getattr(trainer(), loop)(Module(tiny_model()), data, verbose=False)
    with pytest.raises(DataError, match=LEAK):
        getattr(trainer(), loop)(Module(tiny_model(), only_ids), data, verbose=False)


def test_packed_preference_pairs_are_checked():
    rows = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": " no"} for row in ROWS]
    data = PreferenceDataModule(rows, tiny_tokenizer(), sampler=PackingSampler(200))
    fit(DPO(tiny_model()), data)
    refused(Module(tiny_model(), only_ids), data, LEAK)


def test_positions_that_do_not_start_again_are_refused():
    def own_mask_only(model, batch):
        allowed = (batch["seq_idx"][:, :, None] == batch["seq_idx"][:, None]).tril()[:, None]
        return own_loss(model(batch["input_ids"], attention_mask=allowed).logits, batch)

    refused(Module(tiny_model(kind="gpt2"), own_mask_only), packed(), "do not start again")
    refused(Module(architecture("roberta", is_decoder=True)), packed(), "do not start again")  # its first is 2


class LeaksPastItsWindow(nn.Module):
    """Stands in for a `transformers` model that loses the boundaries in rows longer than its window."""

    def __init__(self, window):
        super().__init__()
        self.inner = tiny_model(kind="mistral", num_key_value_heads=2, sliding_window=window)
        self.config, self.get_input_embeddings = self.inner.config, self.inner.get_input_embeddings

    def forward(self, input_ids, **others):
        if input_ids.shape[1] > self.config.sliding_window:
            others.pop("position_ids", None)
        return self.inner(input_ids, **others)


def test_a_long_window_hides_no_leak():
    check_isolation(LeaksPastItsWindow(300), length=300)
    with pytest.raises(DataError, match=LEAK):
        check_isolation(LeaksPastItsWindow(300))
    batches = sorted(packed(90).loader(), key=lambda batch: batch["input_ids"].shape[1])
    batches = [batch for batch in batches if len(batch["cu_seq_lens_q"]) > 2]
    fitter = trainer(max_epochs=1, callbacks=[ModelGuard()], limit_val_batches=0)
    with pytest.raises(DataError, match=LEAK):
        window = batches[0]["input_ids"].shape[1]
        fitter.fit(Module(LeaksPastItsWindow(window)), torch.utils.data.DataLoader(batches, batch_size=None))
    assert fitter.global_step > 0


@pytest.mark.parametrize("seed", range(4))
def test_a_mixture_of_experts_is_not_refused_for_its_rounding(seed):
    with torch.autocast("cpu", torch.bfloat16):
        check_isolation(experts(seed))
    check_isolation(experts(seed).bfloat16())
    assert fit(Module(experts(seed)), packed(), precision=("bf16-mixed", "bf16-true")[seed % 2]).global_step == 1


def test_rounding_that_depends_on_the_whole_batch_is_no_leak():
    """A GPU picks each expert's kernel by its number of tokens, and so rounds every token differently."""

    def round_differently(layer, inputs, output):
        generator = torch.Generator().manual_seed(int(inputs[0].float().abs().sum() * 1000))
        return output * (1 + 2**-8 * torch.randn(output.shape, generator=generator)).bfloat16()

    model = experts().bfloat16()
    for layer in model.model.layers:
        layer.mlp.register_forward_hook(round_differently)
    fit(Module(model), packed())
    with pytest.raises(DataError, match=LEAK):
        fit(Module(model, only_ids), packed())


def test_checking_leaves_no_trace_and_happens_once():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = tiny_model(kind="gpt2", resid_pdrop=0.5)
            self.inner.transformer.h[0].eval()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, **batch):
            self.calls += random.random() + torch.rand(())
            return self.inner(**batch)

    def run(callbacks):
        random.seed(0)
        module, calls = Module(Counting()), []
        module.model.inner.lm_head.register_forward_hook(lambda *_: calls.append(module.global_step))
        loader = torch.utils.data.DataLoader([next(iter(packed().loader()))] * 3, batch_size=None)
        fit(module, loader, max_steps=3, callbacks=callbacks)
        modes = [part.training for part in module.modules()]
        return calls, (module.state_dict(), torch.get_rng_state(), random.random(), modes, hooks(module))

    calls, checked = run([pickle.loads(pickle.dumps(ModelGuard()))])
    torch.testing.assert_close(checked, run([])[1], rtol=0, atol=0)
    assert calls.count(0) > 1 and calls.count(1) == calls.count(2) == 1


def test_ranks_check_together():
    """Rank 0's batch is one example, which cannot leak, so a sharded model has to be probed there all the same."""
    rows = [{"prompt": "a", "completion": " the" * count} for count in (40, 3, 4, 5)]

    def sharded(kind, *arguments):
        class Sharded(kind):
            def configure_model(self):
                for part in (*self.model.model.layers, self.model):
                    fully_shard(part, mesh=self.device_mesh["data_parallel"])

        return Sharded(tiny_model(), *arguments)

    def run(rank):
        def attempt(module, strategy=None):
            data = packed(val_source=rows).with_options(source=rows, sampler=PackingSampler(52))
            strategy = strategy or ModelParallelStrategy(2, 1, process_group_backend="gloo")
            try:
                return fit(module, data, devices=2, strategy=strategy, limit_val_batches=1).global_step
            except DataError as error:
                return error.code

        passing = [attempt(Module(tiny_model()), "ddp"), attempt(sharded(Module)), attempt(sharded(CausalLM))]
        return [*passing, attempt(sharded(Module, only_ids))]

    assert outcomes_on_ranks(run) == [[1, 1, 1, "leak"]] * 2

import copy

import peft
import pytest
import torch
import transformers
from lightning.pytorch import Callback
from torch.nn.functional import cross_entropy

from benchmarks.tiny_models import tiny_model as architecture
from litfeed import DataError
from litfeed.collators import PaddingCollator
from litfeed.model_checks import observe
from litfeed.models import CausalLM
from tests.helpers import examples, tiny_model, trainer
from tests.model_checks.modules import ROWS, Module, fit, hooks, own_loss, padded, weights

BERT = {"vocab_size": 512, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}


def true_loss(model):
    """The mean next-token loss, from each example by itself."""
    (data := padded()).setup()
    losses = []
    for example in examples(data):
        ids, labels = torch.tensor([example["input_ids"]]), torch.tensor(example["labels"][1:])
        logits = model(input_ids=ids).logits[0, -ids.shape[1] : -1]
        losses.append(cross_entropy(logits, labels, reduction="none")[labels != -100])
    return torch.cat(losses).mean()


def gradients(model):
    return [weight.grad.clone() for weight in model.parameters() if weight.grad is not None]


def assert_trains_right(module, data=None):
    class Keeper(Callback):
        def on_before_optimizer_step(self, *_):
            self.gradients = gradients(module.model)

    true_loss(reference := copy.deepcopy(module.model)).backward()
    fit(module, data or padded(), accumulate_grad_batches=8, callbacks=[keeper := Keeper()])
    torch.testing.assert_close(keeper.gradients, gradients(reference))
    assert hooks(module) == 0


def refused(module, match, data=None):
    before = weights(module)
    with pytest.raises(DataError, match=match):
        fit(module, data or padded())
    assert torch.equal(weights(module), before) and hooks(module) == 0


class IgnoresNumItems(transformers.LlamaForCausalLM):
    def forward(self, num_items_in_batch=None, **others):
        return super().forward(**others)


class RejectsNumItems(transformers.LlamaForCausalLM):
    def forward(self, input_ids, attention_mask=None, labels=None, use_cache=None):
        return super().forward(input_ids, attention_mask, labels=labels)


class ChangedByPadding(transformers.LlamaForCausalLM):
    def forward(self, input_ids, **others):
        return super().forward((input_ids + input_ids.shape[1]) % 700, **others)


def test_the_probe_knows_each_shift():
    def shifting_by(shift):
        def loss(logits, labels, **_):
            return cross_entropy(logits[:, : labels.shape[1] - shift].flatten(0, 1), labels[:, shift:].flatten())

        (model := tiny_model()).loss_function = loss
        return model

    for dtype in (torch.float32, torch.bfloat16):
        models = [*map(shifting_by, range(3)), architecture("marian")]  # whose neighbouring logits are much alike
        found = [observe(model.to(dtype), torch.tensor([[1]])).has_next_token_loss for model in models]
        assert found == [False, True, False, False]


def test_a_loss_that_does_not_shift_is_refused_in_a_plain_module_and_replaced_in_ours():
    refused(Module(architecture("bart")), r"BartForCausalLM \(self.model\) returns is not the next-token loss")
    refused(Module(architecture("bart")), "not the next-token loss", padded(num_items_in_batch=False))
    assert_trains_right(CausalLM(architecture("bart")))


@pytest.mark.parametrize("wrap", [Module, CausalLM])
@pytest.mark.parametrize("kind", ["bert", "xlm", "xlnet", "cpmant"])
def test_a_model_that_sees_later_tokens_is_refused(wrap, kind):
    refused(wrap(architecture(kind)), "see the ones after it")


def test_the_remedies_give_the_right_gradient():
    assert_trains_right(Module(architecture("bart"), lambda model, batch: own_loss(model(**batch).logits, batch)))
    assert_trains_right(Module(architecture("bert", is_decoder=True)))
    assert_trains_right(CausalLM(architecture("xlm", causal=True)))
    assert_trains_right(Module(ChangedByPadding(tiny_model().config)), padded(batch_size=1))


def test_logits_that_see_later_tokens_are_refused_under_a_modules_own_loss():
    refused(Module(architecture("bert"), lambda model, batch: own_loss(model(batch["input_ids"]).logits, batch)), "see")


@pytest.mark.parametrize("wrap", [Module, CausalLM])
def test_padding_that_changes_the_logits_is_refused(wrap):
    refused(wrap(ChangedByPadding(tiny_model().config)), "padded on the right. Use batch_size=1")
    refused(wrap(tiny_model(kind="gpt2")), "padded on the left", padded(collator=PaddingCollator(side="left")))
    assert_trains_right(wrap(tiny_model()), padded(collator=PaddingCollator(side="left")))


@pytest.mark.parametrize("wrap", [Module, CausalLM])
@pytest.mark.parametrize("kind", [IgnoresNumItems, RejectsNumItems])
def test_every_token_weighs_the_same_whatever_the_model_does_with_num_items(wrap, kind):
    assert_trains_right(wrap(kind(tiny_model().config)))

    class NoLabels(Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            batch["labels"].fill_(-100)

        def on_before_backward(self, trainer, module, loss):
            self.loss = loss.item()

    fit(module := wrap(kind(tiny_model().config)), padded(), callbacks=[no_labels := NoLabels()])
    assert no_labels.loss == 0 and weights(module).isfinite().all()


def test_a_module_that_shifts_the_labels_itself_is_right():
    def shifting(model, batch):
        labels = batch["labels"]
        labels[:, :-1], labels[:, -1] = labels[:, 1:].clone(), -100
        return model(**batch).loss

    assert_trains_right(Module(architecture("bart"), shifting))


def test_other_tasks_on_text_batches_pass():
    def masked(model, batch):
        return model(batch["input_ids"].masked_fill(batch["labels"] != -100, 4), labels=batch["labels"]).loss

    def classify(model, batch):
        return model(batch["input_ids"], labels=batch["input_ids"][:, 0] % 2).loss

    def seq2seq(model, batch):
        return model(batch["input_ids"], labels=batch["labels"]).loss

    sizes = {"vocab_size": 512, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 0}
    for model, step in [
        (transformers.BertForMaskedLM(transformers.BertConfig(**BERT)), masked),
        (architecture("xlm"), masked),
        (transformers.BertForSequenceClassification(transformers.BertConfig(**BERT)), classify),
        (transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes)), seq2seq),
    ]:
        assert fit(Module(model, step), padded()).global_step == 1


def test_a_models_label_smoothing_is_kept():
    def smoothed(logits, labels, **_):
        return cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), label_smoothing=0.2)

    (model := tiny_model()).loss_function = smoothed
    batch = next(iter(padded(num_items_in_batch=False).loader()))
    assert CausalLM(model).loss(batch) == model(**batch).loss
    fit(Module(model), padded())


def test_our_loss_keeps_the_routers():
    model = tiny_model(kind="mixtral", num_key_value_heads=2, output_router_logits=True, router_aux_loss_coef=1.0)
    batch = next(iter(padded(num_items_in_batch=False).loader()))
    output = model(**batch)
    assert output.aux_loss > 1
    torch.testing.assert_close(CausalLM(model).loss(batch), output.loss)


def test_prompt_tuning_is_trained_and_scored_at_the_right_positions():
    model = peft.get_peft_model(tiny_model(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    [scores] = trainer().validate(CausalLM(model), padded(val_source=ROWS), verbose=False)
    assert scores["val_loss"] == pytest.approx(true_loss(model).item(), rel=1e-6)
    assert_trains_right(CausalLM(model))

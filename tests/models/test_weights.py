"""Every item of an optimizer step weighs the same in litfeed's models, however the step is cut into batches."""

import random

import pytest
import torch
import transformers
from lightning.pytorch.callbacks import LambdaCallback

from litfeed import (
    ClassificationDataModule,
    EditorDataModule,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    TextDataModule,
    TokenClassificationDataModule,
    VisionChatDataModule,
    models,
)
from litfeed.collators import MaskedLMCollator, PipelineCollator
from litfeed.samplers import PackingSampler, TokenBudgetSampler
from tests.datamodules.test_vision_chat import llava, tiny_llava
from tests.helpers import chat, instruction_rows, sentence, tiny_model, tiny_tokenizer, trainer
from tests.ranks import on_ranks
from tests.supervised import SIZES, bert, labelled, texts

COUNT = 7
PAIRS = [{"prompt": row["prompt"], "chosen": row["completion"], "rejected": " no"} for row in instruction_rows(COUNT)]
TWO_TEXTS = list(zip(texts(COUNT), texts(COUNT, seed=1), strict=True))


def encoder(auto_class):
    torch.manual_seed(0)
    still = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    return auto_class.from_config(transformers.BertConfig(vocab_size=128, **SIZES, **still))


def t5():
    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(**sizes, decoder_start_token_id=5, dropout_rate=0)
    return transformers.T5ForConditionalGeneration(config)


def vision_model():
    torch.manual_seed(0)
    return tiny_llava()


def tagged():
    return [{"words": text, "tags": ["AB"[len(word) % 2] for word in text.split()]} for text in texts(COUNT)]


def task(make_model, data_class, rows, make_tokenizer, **fixed):
    return make_model, lambda **options: data_class(rows, make_tokenizer(), **fixed | options)


TASKS = {
    "causal": task(
        lambda: models.CausalLM(tiny_model()), InstructionDataModule, instruction_rows(COUNT), tiny_tokenizer
    ),
    "pipeline": task(
        lambda: models.PipelineLM(tiny_model()),
        InstructionDataModule,
        instruction_rows(COUNT),
        tiny_tokenizer,
        collator=PipelineCollator(),
        max_length=64,
    ),
    "vision": task(
        lambda: models.VisionLM(vision_model()),
        VisionChatDataModule,
        [{"messages": chat(*pair)} for pair in TWO_TEXTS],
        llava,
    ),
    "pairs": task(lambda: models.DPO(tiny_model()), PreferenceDataModule, PAIRS, tiny_tokenizer),
    "unpaired": task(
        lambda: models.DPO(tiny_model()),
        PreferenceDataModule,
        [row | {"label": number % 2 == 0} for number, row in enumerate(instruction_rows(COUNT))],
        tiny_tokenizer,
    ),
    "editing": task(
        lambda: models.Editor(tiny_model()),
        EditorDataModule,
        [{"editor": editor, "target": target} for editor, target in TWO_TEXTS],
        tiny_tokenizer,
    ),
    "classes": task(
        lambda: models.Classifier(encoder(transformers.AutoModelForSequenceClassification)),
        ClassificationDataModule,
        labelled("abababb"),
        bert,
    ),
    "tags": task(
        lambda: models.TokenClassifier(encoder(transformers.AutoModelForTokenClassification)),
        TokenClassificationDataModule,
        tagged(),
        bert,
    ),
    "seq2seq": task(
        lambda: models.Seq2SeqLM(t5()),
        Seq2SeqDataModule,
        [{"source": source, "target": target} for source, target in TWO_TEXTS],
        bert,
    ),
    "masked": task(
        lambda: models.MaskedLM(encoder(transformers.AutoModelForMaskedLM)),
        TextDataModule,
        [{"text": text} for text in texts(COUNT, most=30)],
        bert,
        collator=MaskedLMCollator(),
        join=False,
    ),
}


def first_step(name, flags, **options):
    """The gradient and the logged loss of the first optimizer step."""
    make_model, make_data = TASKS[name]
    found = []

    def record(runner, module, optimizer):
        gradients = [weight.grad.flatten() for weight in module.parameters() if weight.grad is not None]
        found.extend([torch.cat(gradients), float(runner.callback_metrics["train_loss"])])

    runner = trainer(max_steps=1, callbacks=[LambdaCallback(on_before_optimizer_step=record)], **flags)
    runner.fit(make_model(), make_data(**options))
    return found


@pytest.mark.parametrize("name", TASKS)
def test_the_gradient_is_the_same_for_one_batch_uneven_accumulated_batches_and_two_ranks(name):
    gradient, loss = first_step(name, {}, batch_size=COUNT)
    accumulated = {"accumulate_grad_batches": 8}
    found = [first_step(name, accumulated, batch_size=3)]
    if name in ("classes", "pairs", "editing"):
        found.append(first_step(name, accumulated, sampler=TokenBudgetSampler(120)))
    if name in ("pairs", "unpaired"):
        found.append(first_step(name, accumulated, sampler=PackingSampler(200, row_length=100)))
    two_ranks = {"devices": 2, "strategy": "ddp"}
    # With one example a batch, one rank gets a filler.
    found += on_ranks(lambda _: first_step(name, two_ranks | accumulated, batch_size=1))
    assert gradient.abs().max() > 1e-3
    for other_gradient, other_loss in found:
        torch.testing.assert_close(other_gradient, gradient, atol=1e-5, rtol=1e-3)
        assert other_loss == pytest.approx(loss, rel=1e-4)


def test_examples_weigh_the_same_in_steps_of_different_sizes():
    class Recording(models.Classifier):
        def training_step(self, batch, batch_idx):
            loss = super().training_step(batch, batch_idx)
            rows = len(batch["labels"])
            sizes.add(rows)
            weights.append(float(loss.detach() / self.loss(batch).detach()) / rows)
            return loss

    sizes, weights = set(), []
    data = ClassificationDataModule(labelled("ab" * 15), bert(), sampler=TokenBudgetSampler(40))
    trainer(max_epochs=1).fit(Recording(encoder(transformers.AutoModelForSequenceClassification)), data)
    assert len(sizes) > 2 and weights == pytest.approx([len(weights) / 30] * len(weights))


def test_the_logged_training_loss_is_the_steps_mean():
    model, logged = tiny_model(), []
    torch.nn.init.zeros_(model.lm_head.weight)  # every token's loss is then the logarithm of the vocabulary
    rng = random.Random(0)
    rows = [{"prompt": sentence(rng), "completion": " " + sentence(rng, 40)} for _ in range(20)]
    watch = LambdaCallback(on_train_batch_end=lambda runner, *_: logged.append(runner.callback_metrics["train_loss"]))
    runner = trainer(max_epochs=1, accumulate_grad_batches=4, callbacks=[watch])
    runner.fit(models.CausalLM(model, learning_rate=0), InstructionDataModule(rows, tiny_tokenizer(), batch_size=2))
    torch.testing.assert_close(torch.stack(logged), torch.full([10], 700.0).log())


def test_a_pipelines_filler_is_left_out_of_evaluation():
    make_model, make_data = TASKS["pipeline"]

    def loss(**flags):
        data = make_data(val_source=instruction_rows(3), batch_size=1)
        return trainer(**flags).validate(make_model(), data, verbose=False)[0]["val_loss"]

    assert on_ranks(lambda _: loss(devices=2, strategy="ddp")) == pytest.approx([loss()] * 2, rel=1e-5)

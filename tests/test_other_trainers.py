"""What a model receives under the trainers of `transformers` and TRL, with the recipes of docs/other-trainers.md."""

import pickle
from collections import Counter

import pytest
import torch
import transformers
import trl
from PIL import Image

from litfeed import (
    ChatDataModule,
    ClassificationDataModule,
    DataError,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    Source,
    TextDataModule,
    TokenClassificationDataModule,
    VisionChatDataModule,
)
from litfeed.collators import MaskedLMCollator
from litfeed.samplers import PackingSampler
from tests.datamodules.test_vision_chat import llava, tiny_llava
from tests.helpers import ROOT, TEXT, chat, examples, instruction_rows, tiny_model, tiny_tokenizer
from tests.supervised import SIZES, bert, labelled, texts
from tests.test_docs import blocks

SETTINGS = {"output_dir": "runs", "use_cpu": True, "bf16": False, "disable_tqdm": True}
SETTINGS |= {"per_device_train_batch_size": 2, "num_train_epochs": 1, "save_strategy": "no"}
LONG = " ".join([TEXT] * 55)


def chats():
    rows = [{"messages": chat(text, "Yes", "And?", text)} for text in texts(5)]
    return ChatDataModule([*rows, {"messages": chat("Again?", LONG)}], tiny_tokenizer())


def pairs():
    rows = [{"prompt": chat(text), "chosen": chat("", text)[1:], "rejected": chat("", "No")[1:]} for text in texts(5)]
    # TRL's own columns could not hold an answer with an untrained turn inside it.
    rows[0]["chosen"] = chat("", LONG, "Sure?", "Yes")[1:]
    return PreferenceDataModule(rows, tiny_tokenizer())


def plain(data, model=None, **settings):
    arguments = transformers.TrainingArguments(**SETTINGS | settings)
    return transformers.Trainer(model or tiny_model(), arguments, data.data_collator(), data.dataset())


def sft(data, dataset=None, **settings):
    arguments = trl.SFTConfig(**SETTINGS | {"max_length": None} | settings)
    return trl.SFTTrainer(tiny_model(), arguments, None, dataset or data.dataset(), processing_class=tiny_tokenizer())


def dpo(data, **settings):
    recipe = {}
    exec(next(block for block in blocks(ROOT / "docs" / "other-trainers.md") if "(DPOTrainer)" in block), recipe)
    arguments = trl.DPOConfig(remove_unused_columns=False, **SETTINGS | settings)
    return recipe["TokenizedDPOTrainer"](
        tiny_model(), tiny_model(), arguments, data.data_collator(), data.dataset(), processing_class=tiny_tokenizer()
    )


def received(trainer, **options):
    """Train, and return the batches that the model was called with."""
    batches = []
    trainer.model.register_forward_pre_hook(lambda _, args, batch: batches.append(dict(batch)), with_kwargs=True)
    trainer.train(**options)
    return batches


def unpadded(batches):
    """The ids and the labels of each row."""
    rows = []
    for batch in batches:
        for ids, mask, labels in zip(batch["input_ids"], batch["attention_mask"], batch["labels"], strict=True):
            trained = [(at, label) for at, label in enumerate(labels.flatten().tolist()) if label != -100]
            rows.append((ids[mask > 0].tolist(), trained))
    return rows


@pytest.mark.parametrize(("make_trainer", "make_data"), [(plain, chats), (sft, chats), (dpo, pairs)])
def test_every_token_and_label_arrives_and_a_resume_goes_on(make_trainer, make_data):
    data, settings = make_data(), {"num_train_epochs": 2, "save_strategy": "steps", "save_steps": 4}
    assert data.split("train").lengths.max() > 1024
    batches = received(make_trainer(data, **settings))
    assert sorted(unpadded(batches)) == sorted(2 * unpadded(data.loader()))
    resumed = received(make_trainer(data, **settings), resume_from_checkpoint="runs/checkpoint-4")
    assert unpadded(resumed) == unpadded(batches[4:]) != []


def encoder(auto_class, **settings):
    return auto_class.from_config(transformers.BertConfig(vocab_size=128, **SIZES, **settings))


def classification():
    data = ClassificationDataModule(labelled("abcab"), bert())
    return data, encoder(transformers.AutoModelForSequenceClassification, num_labels=data.num_labels)


def tagging():
    rows = [{"words": text.split(), "tags": [len(word) % 2 for word in text.split()]} for text in texts(5)]
    return TokenClassificationDataModule(rows, bert()), encoder(transformers.AutoModelForTokenClassification)


def seq2seq():
    rows = [{"source": source, "target": target} for source, target in zip(texts(5), texts(5, seed=1), strict=True)]
    sizes = transformers.T5Config(vocab_size=128, d_model=8, d_ff=8, d_kv=4, num_layers=1, decoder_start_token_id=0)
    return Seq2SeqDataModule(rows, bert()), transformers.T5ForConditionalGeneration(sizes)


@pytest.mark.parametrize("make", [classification, tagging, seq2seq])
def test_a_supervised_task_arrives_as_in_its_own_batches(make):
    data, model = make()
    assert sorted(unpadded(received(plain(data, model)))) == sorted(unpadded(data.loader()))


def test_masked_windows_are_masked_anew_in_each_epoch():
    data = TextDataModule(Source([TEXT]), bert(), collator=MaskedLMCollator(probability=0.5))
    first, second = received(plain(data, encoder(transformers.AutoModelForMaskedLM), num_train_epochs=2))
    assert not first["labels"].equal(second["labels"]) and bert().mask_token_id in first["input_ids"]
    restored = torch.where(first["labels"] == -100, first["input_ids"], first["labels"])
    assert restored.tolist() == [bert()(TEXT)["input_ids"]]


def test_images_arrive_or_their_removal_is_refused():
    row = {"messages": chat("What?", "Red"), "images": [Image.new("RGB", (8, 8), "red")]}
    data = VisionChatDataModule([row], llava())
    [expected] = data.loader()
    arguments = trl.SFTConfig(remove_unused_columns=False, max_length=None, **SETTINGS)
    for trainer in (
        plain(data, tiny_llava(), remove_unused_columns=False),
        trl.SFTTrainer(tiny_llava(), arguments, data.data_collator(), data.dataset(), processing_class=llava()),
    ):
        [batch] = received(trainer)
        assert all(batch[key].equal(expected[key]) for key in ("input_ids", "labels", "pixel_values"))
    with pytest.raises(DataError, match="remove_unused_columns=False"):
        transformers.Trainer(tiny_llava(), transformers.TrainingArguments(**SETTINGS), None, data.dataset()).train()


@pytest.mark.parametrize("packing", [False, True])
def test_trls_default_length_is_refused_only_where_it_cuts(packing):
    data = chats()
    lengths = data.split("train").lengths
    changed = pickle.loads(pickle.dumps(data.dataset())).shuffle(seed=0).map(lambda row: row).filter(lambda row: True)
    for dataset in (data.dataset(), changed):
        with pytest.raises(DataError, match=f"would cut {lengths.max() - 1024:,} of .*max_length=None"):
            sft(data, dataset, max_length=1024, packing=packing)
    prepared = sft(data, max_length=int(lengths.max()), packing=packing).train_dataset
    assert sum(map(len, prepared["input_ids"])) == lengths.sum()


def test_a_user_may_cut_the_dataset():
    assert set(map(len, chats().dataset().map(lambda row: {"input_ids": row["input_ids"][:3]})["input_ids"])) == {3}


@pytest.mark.parametrize(("kind", "config"), [(trl.DPOTrainer, trl.DPOConfig), (trl.KTOTrainer, trl.KTOConfig)])
def test_a_trainer_that_tokenizes_by_itself_is_refused(kind, config):
    options = {"train_dataset": pairs().dataset(), "processing_class": tiny_tokenizer()}
    with pytest.raises(DataError, match="tokenizes the column 'chosen' by itself"):
        kind(tiny_model(), tiny_model(), config(**SETTINGS), **options)


def test_the_collator_refuses_half_a_pair_and_packing():
    with pytest.raises(DataError, match=r'no "rejected_input_ids".*remove_unused_columns=False'):
        plain(pairs()).train()
    with pytest.raises(DataError, match="Leave sampler and collator unset"):
        chats().with_options(sampler=PackingSampler()).data_collator()


def test_several_epochs_of_a_mixture_reach_the_rows_that_the_first_leaves_out():
    sources = [Source(instruction_rows(30), weight=1), Source(instruction_rows(10, seed=1), weight=3)]
    data = InstructionDataModule(sources, tiny_tokenizer(), mix_by="rows")
    with pytest.warns(UserWarning, match=r"leaves out \d+ of 40 examples.*epochs=n"):
        data.dataset()
    drawn = Counter(map(tuple, data.dataset(epochs=4)["input_ids"]))
    counts = [drawn[tuple(example["input_ids"])] for example in examples(data)]
    assert min(counts) == 1 and sum(counts[30:]) == pytest.approx(3 * sum(counts[:30]), abs=2)

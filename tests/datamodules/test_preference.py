import json
import math
import random
from types import SimpleNamespace

import pytest
import torch

from litfeed import DataError, Source
from litfeed.collators import PackingCollator, PaddingCollator
from litfeed.datamodules.preference import PreferenceDataModule
from litfeed.models.dpo import DPO, answer_log_probs
from litfeed.samplers import PackingSampler
from tests.helpers import chat, sentence, tiny_model, tiny_tokenizer, trained_text, trainer

TOKENIZER = tiny_tokenizer()
ASKED = "<|im_start|>user\nWhen?<|im_end|>\n<|im_start|>assistant\n"


def says(text):
    return {"role": "assistant", "content": text}


def pairs(count):
    rng = random.Random(0)
    return [
        {"prompt": f"{n}: {sentence(rng)}?", "chosen": f" yes {sentence(rng)}", "rejected": f" no {sentence(rng)}"}
        for n in range(count)
    ]


def unpaired(count):
    return [{"prompt": r["prompt"], "completion": r["chosen"], "label": n % 3 == 0} for n, r in enumerate(pairs(count))]


def first_batch(rows, **options):
    """Each row's text, and its trained runs."""
    batch = next(iter(PreferenceDataModule(rows, TOKENIZER, **options).loader()))
    texts = [
        TOKENIZER.decode(ids[real > 0]) for ids, real in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]
    return texts, [trained_text({"labels": labels}, TOKENIZER) for labels in batch["labels"].tolist()]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": chat("When?"), "chosen": [says("Now")], "rejected": [says("Never")]},
        {"prompt": chat("When?"), "chosen": "Now", "rejected": "Never"},
        {"prompt": "When?", "chosen": [says("Now")], "rejected": [says("Never")]},
        {"prompt": json.dumps(chat("When?")), "chosen": "Now", "rejected": json.dumps([says("Never")])},
        {"chosen": chat("When?", "Now"), "rejected": chat("When?", "Never")},
        {"prompt": "When?", "chosen": chat("When?", "Now"), "rejected": chat("When?", "Never"), "messages": chat("?")},
        {"prompt": chat("When?"), "chosen": chat("When?", "Now"), "rejected": chat("When?", "Never")},
        {"conversations": [{"from": "human", "value": "When?"}], "chosen": says("Now"), "rejected": says("Never")},
        {"instruction": "When?", "input": "", "output": "Soon", "chosen": "Now", "rejected": "Never"},
        {"input": {"messages": chat("When?")}, "preferred_output": [says("Now")], "non_preferred_output": "Never"},
    ],
)
def test_every_shape_of_a_chat_pair_gives_the_same_batch(row):
    texts, trained = first_batch([row])
    assert texts == [f"{ASKED}Now<|im_end|>", f"{ASKED}Never<|im_end|>"]
    assert trained == [["Now<|im_end|>"], ["Never<|im_end|>"]]


def test_only_the_turns_from_the_first_difference_are_scored():
    row = {"chosen": chat("a", "same", "b", "Now", "c", "Good"), "rejected": chat("a", "same", "b", "Never")}
    assert first_batch([row])[1] == [["Now<|im_end|>", "Good<|im_end|>"], ["Never<|im_end|>"]]


def test_a_prompt_that_the_conversations_lack_goes_before_them():
    row = {"prompt": chat(system="Be brief."), "chosen": chat("When?", "Now"), "rejected": chat("When?", "Never")}
    assert first_batch([row])[0][0] == f"<|im_start|>system\nBe brief.<|im_end|>\n{ASKED}Now<|im_end|>"


def test_a_shared_text_prompt_ends_on_a_whole_word():
    texts, trained = first_batch([{"chosen": "The tide is high", "rejected": "The tide is hidden"}], style="chat")
    assert texts == ["The tide is high</s>", "The tide is hidden</s>"]
    assert trained == [[" high</s>"], [" hidden</s>"]]


def test_text_rows_take_a_style():
    row = {"question": "When?", "chosen": "Now", "rejected": 7}
    assert first_batch([row], style="Q: {prompt}\nA: ")[0] == ["Q: When?\nA: Now</s>", "Q: When?\nA: 7</s>"]
    with pytest.raises(DataError, match="style is"):
        PreferenceDataModule([row], TOKENIZER, style="alpacca")


def test_unpaired_rows_keep_their_label():
    rows = [
        {"messages": chat("a", "earlier", "When?", "Now"), "label": True},
        {"prompt": chat("When?"), "completion": [says("Never")], "label": 0},
        {"prompt": "When?", "completion": " Soon", "label": "TRUE"},
    ]
    batch = next(iter(PreferenceDataModule(rows, TOKENIZER).loader()))
    answers = [TOKENIZER.decode(labels[labels >= 0]) for labels in batch["labels"]]
    expected = {"Now<|im_end|>": True, "Never<|im_end|>": False, " Soon</s>": True}
    assert dict(zip(answers, batch["label"].tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": "a", "chosen": "b"}, 'no column holds "rejected"'),
        ({"prompt": "a", "chosen": "b", "rejected": True}, '"rejected" is True; expected text'),
        ({"ask": "a", "chosen": "b", "rejected": "c"}, 'no column holds "prompt"'),
        ({"chosen": [says("b")], "rejected": [says("c")]}, 'no column holds "prompt"'),
        ({"chosen": chat("a", "b"), "rejected": chat("other", "c")}, "expected a shared prompt"),
        ({"prompt": chat("a", "b"), "chosen": "c", "rejected": "d"}, "prompt ends with the assistant"),
        ({"prompt": "a", "completion": "b", "label": 0.5}, "expected true or false"),
        ({"prompt": "a", "completion": "b", "label": True}, "cannot share a batch"),
    ],
)
def test_a_bad_row_is_named(row, cause):
    with pytest.raises(DataError, match=f"row 2: .*{cause}"):
        PreferenceDataModule([*pairs(1), row], TOKENIZER).prepare_data()


def test_a_mixture_is_all_pairs_or_all_unpaired():
    with pytest.raises(DataError, match="cannot share a batch"):
        PreferenceDataModule([Source(pairs(2)), Source(unpaired(2))], TOKENIZER).setup()
    texts = first_batch([Source(pairs(2)), Source(pairs(5)[2:])])[0]
    assert [text.partition(" yes")[0] for text in texts[:5]] == [text.partition(" no")[0] for text in texts[5:]]


def test_a_pair_is_dropped_whole_and_counted(log):
    call = says("") | {"tool_calls": [{"name": "tide"}]}  # which this template cannot write
    odd = [("same", "same"), ("Now", " "), ("Now", "tide " * 99), ([says("Now")], [call])]
    rows = [{"prompt": "When?", "chosen": c, "rejected": r} for c, r in [*odd, ("Now", "Never")]]
    assert first_batch(rows, max_length=40, max_bad_rows=1)[0] == ["When?Now</s>", "When?Never</s>"]
    for cause in ("chosen and rejected are the same", "empty answer", "longer than max_length=40", "bad"):
        assert f"dropped: 1 ({cause})" in log[1]


def test_truncation_keeps_the_pairs_that_still_differ(log):
    long = " tide" * 30
    rows = [{"prompt": "a", "chosen": long + " in", "rejected": rejected} for rejected in (long + " on", " sand")]
    assert first_batch(rows, max_length=4, overflow="truncate")[0] == ["a tide tide tide", "a sand</s>"]
    assert "cut: 1 (longer" in log[1] and "dropped: 1 (longer" in log[1]


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 256},
        {"max_tokens": 256, "collator": PaddingCollator(side="left")},
        {"max_tokens": 256, "collator": PackingCollator()},
        {"sampler": PackingSampler(256)},
        {"sampler": PackingSampler(256), "collator": PackingCollator()},
        {"sampler": PackingSampler(256, row_length=128)},
    ],
)
def test_pairs_stay_whole_within_the_budget_and_score_as_they_do_alone(options):
    rows, model, found = pairs(24), tiny_model().eval(), {}
    data = PreferenceDataModule(rows, TOKENIZER, row_ids=True, **options)
    for batch in (batch for rank in range(2) for batch in data.loader(rank=rank, world_size=2)):
        assert batch["input_ids"].numel() <= 256
        scores, ids = answer_log_probs(model(**batch).logits, batch), batch["row_id"]
        sides = batch.get("preference", torch.tensor([1, -1]).repeat_interleave(len(ids) // 2))
        assert ids[sides > 0].tolist() == ids[sides < 0].tolist()
        found |= dict(zip(ids[sides > 0].tolist(), torch.stack([scores[sides > 0], scores[sides < 0]]).T, strict=True))
        if len(batch["input_ids"]) > 1 and "seq_idx" in batch:
            assert all(sides[row.unique()].sum() == 0 for row in batch["seq_idx"])
    for alone in PreferenceDataModule(rows, TOKENIZER, row_ids=True, batch_size=1).loader():
        expected = answer_log_probs(model(**alone).logits, alone)
        torch.testing.assert_close(found.pop(int(alone["row_id"][0])), expected)
    assert not found


@pytest.mark.parametrize("form", ["text", "chat", "shared"])
def test_ids_and_masks_are_those_of_trl(form, smol):
    import datasets
    from trl.trainer.dpo_trainer import DataCollatorForPreference, DPOTrainer

    rows = pairs(6)
    if form == "chat":
        rows = [
            {"prompt": chat(p), "chosen": [says(c[1:])], "rejected": [says(r[1:])]}
            for p, c, r in map(dict.values, rows)
        ]
    elif form == "shared":
        rows = [{"chosen": chat(p, c[1:]), "rejected": chat(p, r[1:])} for p, c, r in map(dict.values, rows)]
    ours = next(iter(PreferenceDataModule(rows, smol, row_ids=True).loader()))
    settings = SimpleNamespace(dataset_num_proc=None, max_length=None)
    prepared = DPOTrainer._prepare_dataset(
        SimpleNamespace(_tokenizer=smol), datasets.Dataset.from_list(rows), smol, settings, "train"
    )
    theirs = DataCollatorForPreference(smol.pad_token_id)([prepared[row] for row in ours["row_id"][:6].tolist()])
    for row, length in enumerate(ours["attention_mask"].sum(dim=1).tolist()):
        assert ours["input_ids"][row, :length].equal(theirs["input_ids"][row, :length])
        assert (ours["labels"][row, :length] >= 0).equal(theirs["completion_mask"][row, :length] > 0)
        # TRL also scores the newline after the end-of-turn token, which a model never writes.
        rest = theirs["input_ids"][row, length : theirs["attention_mask"][row].sum()]
        assert smol.decode(rest) == ("" if form == "text" else "\n")


@pytest.mark.parametrize("rows", [pairs(12), unpaired(12)], ids=["pairs", "unpaired"])
def test_dpo_learns_and_measures_alike_padded_and_packed(rows):
    model = DPO(tiny_model(kind="gpt2", resid_pdrop=0.5), learning_rate=1e-2)
    padded, packed = (
        PreferenceDataModule(rows, TOKENIZER, val_source=rows, sampler=sampler)
        for sampler in (None, PackingSampler(512, row_length=128))
    )
    assert trainer().validate(model, padded, verbose=False)[0]["val_loss"] == pytest.approx(math.log(2))
    trainer(max_steps=12, limit_val_batches=0).fit(model, packed)
    after = trainer().validate(model, padded, verbose=False)[0]
    assert after["val_loss"] < 0.65 and after["val_reward_accuracy"] > 0.8
    assert trainer().validate(model, packed, verbose=False)[0] == pytest.approx(after, abs=1e-5)
    predicted = [row for batch in trainer().predict(model, packed) for row in batch]
    assert sorted(row["row_id"] for row in predicted) == list(range(12))
    if "chosen" in rows[0]:
        margins = [row["chosen_reward"] - row["rejected_reward"] for row in predicted]
        assert sum(margins) / 12 == pytest.approx(after["val_reward_margin"], abs=1e-5)


def test_a_filler_pair_is_not_measured():
    data = PreferenceDataModule(pairs(2), TOKENIZER, val_source=pairs(1))
    model = DPO(tiny_model())
    batches = [next(iter(data.loader("validation", rank=rank, world_size=2))) for rank in range(2)]
    assert [len(model.margins(batch)) for batch in batches] == [1, 0]
    assert model.loss(batches[1]) == 0


def test_metrics_are_the_same_on_two_ranks():
    model = DPO(tiny_model())
    torch.nn.init.normal_(model.model.lm_head.weight)
    data = PreferenceDataModule(pairs(2), TOKENIZER, val_source=pairs(5), batch_size=1)
    [alone] = trainer().validate(model, data, verbose=False)
    [shared] = trainer(devices=2, strategy="ddp_fork").validate(model, data, verbose=False)
    assert shared == pytest.approx(alone, abs=1e-5) and alone["val_reward_margin"] != 0

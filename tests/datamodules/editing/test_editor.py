import json
import math

import datasets
import pytest
import torch

from litfeed import CounterFactDataModule, DataError, EditorDataModule, Source, WikipediaEditorDataModule
from litfeed.models import Editor
from litfeed.samplers import PackingSampler
from tests.helpers import TEXT, examples, tiny_model, tiny_tokenizer, trainer, write_jsonl

PAIRS = [{"editor": "the tide comes in twice a day", "target": "each wave"}, {"editor": "sand", "target": TEXT}]
TRIPLES = [pair | {"output": output} for pair, output in zip(PAIRS, ["grey rocks", "wall"], strict=True)]


def texts(data, split="train"):
    return [tuple(map(data.engine.tokenizer.decode, example.values())) for example in examples(data, split)]


def only_batch(data):
    [batch] = data.loader("predict")
    return batch


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_two_streams_have_no_special_tokens(sentencepiece):
    data = EditorDataModule(PAIRS, tiny_tokenizer(sentencepiece=sentencepiece))
    assert texts(data) == [tuple(pair.values()) for pair in PAIRS]
    assert set(only_batch(data)) == {
        f"{s}_{key}" for s in ("editor", "target") for key in ("input_ids", "attention_mask")
    }


def test_each_stream_has_its_own_limit_and_side(gpt2, log):
    limits = {"editor_max_length": 3, "target_max_length": 4, "pad_to_max_length": True}
    data = EditorDataModule(PAIRS, gpt2, editor_padding_side="left", **limits)
    assert texts(data) == [("the tide comes", "each wave"), ("sand", "the tide comes in")]
    batch = only_batch(data)
    assert batch["editor_attention_mask"].tolist() == [[1, 1, 1], [0, 0, 1]]
    assert batch["target_attention_mask"].tolist() == [[1, 1, 0, 0], [1, 1, 1, 1]]
    assert "cut: 1 (editor text longer than editor_max_length=3); cut: 1 (target text longer" in log[1]


def test_an_output_follows_a_left_padded_target(gpt2):
    batch = only_batch(EditorDataModule(TRIPLES, gpt2, target_max_length=4))
    assert batch["target_attention_mask"].tolist() == [[0, 1, 1, 1], [1, 1, 1, 1]]
    assert gpt2.decode(batch["target_input_ids"][1]) == "<|endoftext|>the tide comes"
    assert gpt2.decode(batch["labels"][0]) == "grey rocks<|endoftext|>"
    assert batch["labels"][1].tolist() == [*gpt2.encode("wall"), gpt2.eos_token_id, -100]


def test_bos_and_eos_are_not_doubled():
    rows = [{"editor": "sand", "target": "<s>wave", "output": "wall</s>"}]
    assert texts(EditorDataModule(rows, tiny_tokenizer())) == [("sand", "<s>wave", "wall</s>")]


@pytest.mark.parametrize("padded", [False, True])
def test_the_budget_counts_every_stream(gpt2, padded):
    rows = [{"editor": "a" + " b" * n, "target": "c" + " d" * (20 - n), "output": "e" * (n + 1)} for n in range(20)]
    data = EditorDataModule(rows, gpt2, max_length=24, pad_to_max_length=padded, max_tokens=130)
    batches = list(data.loader())
    assert sum(len(batch["labels"]) for batch in batches) == 20
    assert max(sum(v.numel() for k, v in batch.items() if "mask" not in k) for batch in batches) <= 130


def test_long_and_empty_rows_can_be_dropped(gpt2, log):
    data = EditorDataModule([*PAIRS, {"editor": " ", "target": "x"}], gpt2, target_max_length=4, overflow="drop")
    assert texts(data) == [tuple(PAIRS[0].values())]
    assert "dropped: 1 (empty editor text); dropped: 1 (target text longer than target_max_length=4)" in log[1]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (PAIRS, {"target_max_length": 4, "overflow": "error"}, "row 2: target text longer than target_max_length=4"),
        ([TRIPLES[0], PAIRS[1]], {}, 'row 2: the row has no "output"'),
        ([Source(TRIPLES), Source(PAIRS)], {}, "Only some sources"),
        ([{"fact": "a", "target": "b"}], {}, 'no column holds "editor"'),
        (PAIRS, {"pad_to_max_length": True}, "Set editor_max_length"),
        (PAIRS, {"sampler": PackingSampler(64)}, "cannot be packed"),
    ],
)
def test_faults_are_named(gpt2, source, options, message):
    with pytest.raises(DataError, match=message):
        EditorDataModule(source, gpt2, **options).setup()


def test_wikipedia_texts_are_cut_in_four(gpt2, log):
    text = TEXT * 4
    rows = [{"text": text}, {"text": text[:320]}, {"text": text[:192] + "-" * 128 + "end"}]
    assert texts(WikipediaEditorDataModule(rows, gpt2)) == [
        (f"{text[:192]} {text[320:]}", f"{text[192:224]} {text[224:320]}")
    ]
    assert "dropped: 1 (target of at most min_target_tokens=8); dropped: 1 (too short for four parts)" in log[1]
    assert WikipediaEditorDataModule(tokenizer=gpt2).source == "abokbot/wikipedia-first-paragraph"


def test_a_short_target_is_judged_before_it_is_cut(gpt2):
    rows, sizes = [{"text": "a b c d e f g"}], {"part_sizes": (1, 4, 4), "target_max_length": 1}
    assert texts(WikipediaEditorDataModule(rows, gpt2, min_target_tokens=4, **sizes)) == [("a  f g", " b")]
    with pytest.raises(DataError, match="min_target_tokens=5"):
        WikipediaEditorDataModule(rows, gpt2, min_target_tokens=5, **sizes).setup()


def fact(subject="Dover", **targets):
    rewrite = {"prompt": "{} {lies} in", "subject": subject, "target_new": {"str": "Peru", "id": "Q1"}}
    return {"requested_rewrite": rewrite, "generation_prompts": [f"{subject} is", f"{subject} has"], **targets}


@pytest.mark.parametrize("saved", [False, True])
def test_counterfact_gives_an_example_a_target(gpt2, log, tmp_path, saved):
    rows = [fact(generation_continuations=["Dover is in Peru.", ""]), fact("Brest", generation_continuations=[])]
    if saved:
        datasets.Dataset.from_list(rows).save_to_disk(source := tmp_path / "facts")
    else:
        (source := tmp_path / "facts.json").write_text(json.dumps(rows, indent=2))
    assert texts(CounterFactDataModule(source, gpt2)) == [
        ("Dover {lies} in Peru. ", "Dover is in Peru."),
        ("Brest {lies} in Peru. ", "Brest is"),
        ("Brest {lies} in Peru. ", "Brest has"),
    ]
    assert "cut: 1 (empty target texts); kept: 1 (no generation_continuations, so generation_prompts" in log[1]


def test_a_fact_falls_in_one_split(gpt2):
    data = CounterFactDataModule([fact(f"Pier {n}") for n in range(12)], gpt2, val_size=3, test_size=2)
    editors = [{editor for editor, _ in texts(data, split)} for split in ("train", "val", "test")]
    assert [len(own) for own in editors] == [7, 3, 2]
    assert len(set.union(*editors)) == 12


def test_a_malformed_fact_names_its_line(gpt2):
    source = write_jsonl("facts.jsonl", [fact(), fact() | {"requested_rewrite": {"prompt": "{} is"}}])
    with pytest.raises(DataError, match=r"facts.jsonl, line 2: .*target_new.str"):
        CounterFactDataModule(source, gpt2).setup()


@pytest.mark.parametrize("rows", [PAIRS, TRIPLES])
def test_the_model_reads_both_streams_whatever_the_padding(rows):
    tokenizer, model = tiny_tokenizer(), Editor(tiny_model(kind="gpt2"), learning_rate=0.01)
    data = EditorDataModule(rows, tokenizer, val_source=rows)
    (run := trainer(max_epochs=4)).fit(model, datamodule=data)
    assert run.callback_metrics["val_loss"] < math.log(700)
    losses, _ = model.token_losses(batch := only_batch(EditorDataModule(rows, tokenizer)))
    sides = {"editor_padding_side": "left", "target_padding_side": "right" if rows is TRIPLES else "left"}
    padded = only_batch(EditorDataModule(rows, tokenizer, max_length=40, pad_to_max_length=True, **sides))
    torch.testing.assert_close(model.token_losses(padded)[0], losses)
    swapped = {key: value.flip(0) if key.startswith("editor") else value for key, value in batch.items()}
    assert not torch.allclose(model.token_losses(swapped)[0], losses)
    [predictions] = run.predict(model, datamodule=data)
    assert sum(row["log_likelihood"] for row in predictions) == pytest.approx(-losses.sum().item(), rel=1e-4)

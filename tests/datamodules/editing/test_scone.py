from pathlib import Path

import pytest

from litfeed import DataError, SconeDataModule, Source
from litfeed.datamodules.editing.scone_states import describe
from litfeed.samplers import PackingSampler
from tests.helpers import examples, tiny_tokenizer, trained_text


def story(name):
    """Step i says `<name> i`, and leaves the object i."""
    return "\t".join([name, "1:0", *(f"{name} {step}\t1:{step}" for step in range(1, 6))])


def folder(**files):
    Path("scone").mkdir(exist_ok=True)
    for name, lines in files.items():
        Path("scone", name.replace("_", "-") + ".tsv").write_text("\n".join(lines) + "\n")
    return "scone"


def targets(data, split="train"):
    return [data.engine.tokenizer.decode(example["target_input_ids"][1:]) for example in examples(data, split)]


@pytest.mark.parametrize(
    ("domain", "state", "text"),
    [
        ("alchemy", "1:_ 2:g", "the first beaker is empty, the second beaker has 1 green"),
        (
            "alchemy",
            "3:bbg 4:ygy",
            "the third beaker has {2 brown, 1 green}, the fourth beaker has {2 yellow, 1 green}",
        ),
        ("scene", "1:__", "the first position is empty"),
        ("scene", "2:b_", "the second position is occupied by a person with a blue shirt and no hat"),
        ("scene", "10:go", "the tenth position is occupied by a person with a green shirt and orange hat"),
        ("tangrams", "1:0 2:3", "first object id=0, second object id=3"),
        ("tangrams", "", "no tangrams present"),
    ],
)
def test_states_are_written_out(domain, state, text):
    assert describe(domain, state) == text


@pytest.mark.parametrize(
    "line", ['a\t1:4\t"add" it\t1:4 2:0\t"clear\t', '"a"\t"1:4"\t"""add"" it"\t"1:4 2:0"\t"""clear"\t""']
)
def test_the_editor_text_is_the_history(gpt2, line):
    data = SconeDataModule(folder(tangrams_train=[line]), gpt2)
    [example] = examples(data)
    assert [gpt2.decode(ids) for ids in example.values()] == [
        'first object id=4\n"add" it\nfirst object id=4, second object id=0',
        '<|endoftext|>"clear',
        "no tangrams present<|endoftext|>",
    ]


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize("before", ["", "first object id=1\n"])
def test_sft_trains_the_state(sentencepiece, before):
    tokenizer = tiny_tokenizer(sentencepiece=sentencepiece)
    source = folder(tangrams_train=[story("a")])
    data = SconeDataModule(source, tokenizer, mode="sft", max_step=2, state_in_prompt=bool(before))
    [example], [prompt] = examples(data), examples(data, "predict")
    assert tokenizer.decode(example["input_ids"]).replace("<s> ", "<s>") == f"<s>{before}a 2\nfirst object id=2</s>"
    assert trained_text(example, tokenizer) == ["first object id=2</s>"]
    assert prompt["input_ids"] == example["input_ids"][: example["labels"].count(-100)]


def test_sft_can_be_packed(gpt2):
    [batch] = SconeDataModule(
        folder(tangrams_train=[story("a")]), gpt2, mode="sft", sampler=PackingSampler(64)
    ).loader()
    assert len(batch["cu_seq_lens_q"]) == 4
    assert batch["num_items_in_batch"] == (batch["labels"] != -100).sum()


def test_the_seed_chooses_steps_and_leaves_the_splits():
    source, tokenizer = folder(tangrams_train=[story(f"r{n}") for n in range(30)]), tiny_tokenizer()
    first, second = (SconeDataModule(source, tokenizer, seed=seed, val_size=5) for seed in (0, 1))
    assert len(set(targets(first))) == 75
    assert {target.split()[1] for target in targets(first)} == set("2345")
    assert targets(first) == targets(SconeDataModule(source, tokenizer, val_size=5, rebuild=True)) != targets(second)
    assert (
        set(first.split("val").rows) == set(second.split("val").rows) == set(range(30)) - set(first.split("train").rows)
    )


def test_domains_and_splits_come_from_file_names(gpt2, log):
    alchemy = ["x\t1:g\tdrain\t1:_\tfill\t1:r", "y\t1:g\tdrain\t1:_\t\t"]
    source = folder(alchemy_train=alchemy, tangrams_train=[story("a"), story("b")], tangrams_dev=[story("c")])
    data = SconeDataModule(source, gpt2, max_step=2)
    assert (targets(data), targets(data, "val")) == (["fill", "a 2", "b 2"], ["c 2"])
    assert "dropped: 1 (fewer steps than min_step=2)" in log[1]
    limited = SconeDataModule(Source(source, limit=1), gpt2, domains=["tangrams"], min_step=4)
    assert targets(limited) == ["a 4", "a 5"]


def test_a_second_version_of_a_file_is_left_out(gpt2, caplog):
    source = folder(tangrams_train=[story("a")], tangrams_train_orig=[story("b")])
    assert targets(SconeDataModule(source, gpt2, max_step=2)) == ["a 2"]
    assert "tangrams-train-orig.tsv is not read" in caplog.text


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"scene_train": ["a\t1:__\tgo\t1:zz"]}, {}, 'scene-train.tsv, line 1: "1:zz" is no state of scene'),
        ({"alchemy_train": ["a\t1:g\tmix\t"]}, {}, '"" is no state of alchemy'),
        ({"tangrams_train": [story("a"), "b\t1:0\tgo"]}, {}, "line 2: the row has 3 fields"),
        ({"train": [story("a")]}, {}, "tells no domain"),
        ({"tangrams_train": [story("a")]}, {"domains": ["scene"]}, "no file of scene"),
        ({}, {"domains": ["beakers"]}, "expected one of"),
        ({}, {"min_step": 3, "max_step": 2}, "max_step"),
        ({}, {"state_in_prompt": True}, "no effect"),
    ],
)
def test_faults_are_named(gpt2, files, options, message):
    with pytest.raises(DataError, match=message):
        SconeDataModule(folder(**files), gpt2, **options).setup()

"""Options: how they are declared, documented and changed."""

import dataclasses
import inspect
import pydoc
import re
import sys

import pytest
from lightning.pytorch.cli import LightningCLI

import litfeed.datamodules
from litfeed import ChatDataModule, ClassificationDataModule, DataError, DataModule, InstructionDataModule
from tests.helpers import Stranger, examples, instruction_rows, tallied, tally, tiny_tokenizer

TASKS = [getattr(litfeed.datamodules, name) for name in litfeed.datamodules.__all__]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.__name__)
def test_help_describes_every_option_once(task):
    described = re.findall(
        r"^ \|      (\w+): \S", pydoc.render_doc(task, renderer=pydoc.plaintext).split("Method res")[0], re.M
    )
    assert sorted(described) == sorted(inspect.signature(task).parameters)


@pytest.mark.parametrize("by_class_path", [False, True])
def test_a_stock_cli_describes_every_option(by_class_path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["train.py"])
    monkeypatch.setenv("COLUMNS", "1000")
    with pytest.raises(SystemExit):
        if by_class_path:
            LightningCLI(Stranger, args=["fit", "--data.help", "litfeed.ChatDataModule"])
        LightningCLI(Stranger, ChatDataModule, args=["fit", "--help"])
    printed = " ".join(capsys.readouterr().out.split())
    descriptions = dict(re.findall(r"^    (\w+): (.{20})", ChatDataModule.__doc__, re.MULTILINE))
    for name in inspect.signature(ChatDataModule).parameters:
        assert f"--data.{name} " in printed and descriptions[name] in printed


def test_a_subclass_needs_no_decorator_and_may_have_one():
    class Plain(InstructionDataModule):
        """Mine.

        Args:
            tags: My tags.
        """

        tags: list[str] = dataclasses.field(default_factory=list)

    @dataclasses.dataclass(kw_only=True, eq=False, repr=False)
    class Decorated(Plain):
        more: list[int] = dataclasses.field(default_factory=lambda: [1])

    class Further(Decorated):
        size: int = 3

    data = Further("a.jsonl", "tokenizer", size=4, max_length=9)
    assert (data.tags, data.more, data.size, data.max_length) == ([], [1], 4, 9)
    assert "tags: My tags." in Further.__doc__ and "max_length: " in Further.__doc__


def test_a_subclass_keeps_an_init_of_its_own():
    class Preset(InstructionDataModule):
        def __init__(self, count=2):
            super().__init__(instruction_rows(count), tiny_tokenizer())

    class Child(Preset):
        pass

    assert len(examples(Child(3))) == 3


def test_no_task_overrides_a_private_method():
    for task in TASKS:
        for cls in task.__mro__[: task.__mro__.index(DataModule)]:
            inherited = {
                name for base in cls.__mro__[1:] for name, value in vars(base).items() if hasattr(value, "__get__")
            }
            assert [name for name in inherited & vars(cls).keys() if re.fullmatch(r"_[a-z].*", name)] == []


def test_a_hook_that_is_no_longer_called_is_refused():
    with pytest.raises(DataError, match="Mine defines wrap_collator, which is never called"):

        class Mine(DataModule):
            def wrap_collator(self, collator):
                return collator


def test_a_changed_option_takes_effect_or_is_refused():
    data = InstructionDataModule(instruction_rows(20), tiny_tokenizer())
    engine, longest = data.engine, data.split("train").lengths.max()
    data.max_length = longest - 1
    assert data.split("train").lengths.max() < longest and data.engine is engine
    data.source, data.tokenizer = instruction_rows(3, most=2), tiny_tokenizer(sentencepiece=True)
    assert [example["input_ids"][0] for example in examples(data)] == [data.tokenizer.bos_token_id] * 3
    data.batch_size = 0
    with pytest.raises(DataError, match="batch_size is 0"):
        data.loader()


def test_changed_classes_reach_the_examples():
    data = ClassificationDataModule([{"text": "tide", "label": "a"}, {"text": "sand", "label": "b"}], tiny_tokenizer())
    assert [example["labels"] for example in examples(data)] == [0, 1]
    data.label_names = ["b", "a"]
    assert [example["labels"] for example in examples(data)] == [1, 0]


def test_a_copy_with_other_options_leaves_the_original_alone():
    data = InstructionDataModule(instruction_rows(20), tiny_tokenizer())
    before = examples(data)
    other = data.with_options(train_size=5)
    assert len(examples(other)) == 5 and examples(data) == before and other.engine is data.engine


def test_a_subclass_changes_defaults_with_or_without_annotations():
    class Mine(InstructionDataModule):
        source = instruction_rows(9)
        val_size = 2
        max_length: int = 500

    data = Mine(tokenizer=tiny_tokenizer())
    assert (len(data.split("val")), data.max_length, Mine("a.jsonl").source) == (2, 500, "a.jsonl")


def test_adding_to_a_list_takes_effect():
    data = InstructionDataModule(instruction_rows(9), tiny_tokenizer(), subset=[0])
    assert len(examples(data)) == 1
    data.subset += [4]
    assert data.split("train").rows.tolist() == [0, 4]


def test_asking_to_rebuild_again_rebuilds_again():
    data = InstructionDataModule(instruction_rows(3), tiny_tokenizer(), transform=tally)
    for _ in range(2):
        copy = data.with_options(rebuild=True)
        copy.prepare_data()
        copy.setup()
    assert len(tallied()) == 6

import pytest
import torch

from litfeed import (
    CalibrationDataModule,
    ChatDataModule,
    ClassificationDataModule,
    DataError,
    EditorDataModule,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    Source,
    TextDataModule,
    TokenClassificationDataModule,
)
from litfeed.models import CausalLM
from litfeed.samplers import PackingSampler, RandomSampler
from tests.helpers import chat, examples, instruction_rows, row_ids, tiny_model, tiny_tokenizer, trainer, write_jsonl

TASKS = {
    ChatDataModule: lambda n: {"messages": chat(f"q{n}", "yes")},
    InstructionDataModule: lambda n: {"prompt": f"q{n}", "completion": " yes"},
    TextDataModule: lambda n: {"text": f"q{n} " * 9},
    PreferenceDataModule: lambda n: {"prompt": f"q{n}", "chosen": " yes", "rejected": " no"},
    ClassificationDataModule: lambda n: {"text": f"q{n}", "label": "ab"[n % 2]},
    TokenClassificationDataModule: lambda n: {"words": [f"q{n}", "a"], "tags": ["O", "B-X"]},
    Seq2SeqDataModule: lambda n: {"source": f"q{n}", "target": "yes"},
    EditorDataModule: lambda n: {"editor": f"q{n}", "target": "yes", "output": "so"},
    CalibrationDataModule: lambda n: {"text": f"q{n}"},
}


def with_column(values, name="kept"):
    return [row | {name: value} for row, value in zip(instruction_rows(len(values)), values, strict=True)]


def kept(source, name="kept", **options):
    options = {"sampler": RandomSampler(100, shuffle=False)} | options
    [batch] = InstructionDataModule(source, tiny_tokenizer(), keep_columns=[name], **options).loader()
    return batch[name]


@pytest.mark.parametrize("split", ["train", "predict"])
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.__name__)
def test_every_task_carries_each_rows_own_values(task, split, log):
    rows = [TASKS[task](n) | {"score": n / 2, "_id": f"id {n}", "top": [[n, 1]] * (1 + n % 2)} for n in range(9)]
    options = {"max_length": 16} if task is TextDataModule else {}
    data = task(rows, tiny_tokenizer(), keep_columns=["score", "_id", "top"], row_ids=True, batch_size=4, **options)
    for batch in data.loader(split):
        numbers = batch["row_id"].tolist()
        assert batch["score"].tolist() == [n / 2 for n in numbers] and batch["_id"] == [f"id {n}" for n in numbers]
        assert batch["top"][:, 0].tolist() == [[n, 1] for n in numbers]
    assert not [line for line in log if "not read" in line]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([1, 2], torch.int64), ([1, 2.5], torch.float32), ([True, False], torch.bool), ([[1, 2], [3, 4]], torch.int64)],
)
def test_numbers_and_arrays_are_tensors(values, dtype):
    column = kept(with_column(values))
    assert (column.tolist(), column.dtype) == (values, dtype)


def test_arrays_are_padded_and_never_cut():
    assert kept(with_column([[], list(range(50))]), max_length=45, overflow="truncate").shape[1] == 50


@pytest.mark.parametrize(
    "values",
    [
        [2**63 + 5, 1],
        [2**63 + 5, 2**63],
        [1700000001.5, 2.5],
        [2**30 + 1, 0.5],
        ["007", "8"],
        [1, None],
        [1, "a"],
        [[1], 2],
        [[[1], [1, 2]], []],
        [{"a": [1]}, ["x"]],
        [[1], [[1]]],
    ],
)
def test_anything_else_is_a_list_wherever_the_odd_value_is(values, tmp_path):
    first, second = with_column(values)
    assert kept([first, second]) == kept([Source([first]), Source([second])]) == values
    (tmp_path / "set").mkdir()
    for name, row in (("a", first), ("b", second)):  # the second file comes later, so each has a shard of its own
        write_jsonl(f"set/{name}.jsonl", [row])
        found = kept("set")
    assert found == values


def test_a_dotted_path_a_field_and_a_column_that_is_otherwise_refused(log):
    assert kept(with_column([{"source": "web"}], "meta"), "meta.source") == ["web"] and len(log) == 2
    assert kept(instruction_rows(1), "completion") == [instruction_rows(1)[0]["completion"]]
    assert kept(with_column([["a", "b"]], "choices"), "choices") == [["a", "b"]]
    rows = with_column(["far out at sea"], "context")
    carried = InstructionDataModule(rows, tiny_tokenizer(), keep_columns=["context"], ignore_columns=["context"])
    [plain] = examples(InstructionDataModule(instruction_rows(1), tiny_tokenizer()))
    assert examples(carried) == [plain | {"context": "far out at sea"}]


def test_each_row_of_a_transform_keeps_its_own_value():
    assert kept(instruction_rows(1), transform=lambda row: [row | {"kept": n} for n in (5, 6)]).tolist() == [5, 6]


def test_a_packed_batch_has_an_entry_a_segment():
    sampler = PackingSampler(400, row_length=400)
    assert sorted(kept(with_column(["a", "b"]), sampler=sampler), key=str) == [None, "a", "b"]
    assert sorted(kept(with_column([[1, 2], [3]]), sampler=sampler).tolist()) == [[0, 0], [1, 2], [3, 0]]


@pytest.mark.parametrize(
    ("rows", "name", "message"),
    [
        ([*with_column([1]), *instruction_rows(1)], "kept", 'row 2: keep_columns names "kept", but the columns found'),
        (with_column([1, 2**70]), "kept", "row 2: "),
        (with_column([1], "labels"), "labels", "which a batch uses for something else"),
        (with_column([[1]], "input_ids"), "input_ids", "already makes a column of that name"),
    ],
)
def test_what_cannot_be_kept_is_refused(rows, name, message):
    with pytest.raises(DataError, match=message):
        kept(rows, name)


def test_keeping_a_column_changes_neither_the_splits_nor_a_position():
    def data(**options):
        rows = with_column(list(range(30)))
        return InstructionDataModule(rows, tiny_tokenizer(), val_size=0.3, batch_size=2, row_ids=True, **options)

    plain, resumed = data().loader(), data(keep_columns=["kept"]).loader()
    resumed.load_state_dict(plain.saved(0, 3))
    assert row_ids(resumed) == row_ids(plain)[3:]
    assert [row["kept"] for row in examples(data(keep_columns=["kept"]), "val")] == data().split("val").rows.tolist()


def test_our_models_do_not_pass_kept_columns_on():
    rows = with_column(["a", "b"], "inputs_embeds")  # the model would trip over this name
    data = InstructionDataModule(rows, tiny_tokenizer(), keep_columns=["inputs_embeds"], val_source=rows)
    runner = trainer(max_steps=1)
    runner.fit(module := CausalLM(tiny_model(), max_new_tokens=1), data)
    assert runner.callback_metrics["val_loss"] > 0 and len(runner.predict(module, data)[0]) == 2

"""PipelineCollator, fed as in practice: from a folder of prompt/output files with a few bad lines."""

from itertools import islice

import pytest
import torch

from litfeed import CalibrationDataModule, DataError, InstructionDataModule
from litfeed.collators import PipelineCollator
from litfeed.models.pipeline_lm import PipelineLM
from litfeed.samplers import PackingSampler, RandomSampler, TokenBudgetSampler
from tests.helpers import TEXT, examples, tiny_model, tiny_tokenizer, trained_text, write_jsonl

TOKENIZER = tiny_tokenizer()


def prompt(text):
    return f"### Instruction:\nSay it.\n\n### Input:\n{text}\n\n### Response:\n"


@pytest.fixture
def make(tmp_path):
    (folder := tmp_path / "rows").mkdir()
    rows = [{"prompt": prompt("sand " * row), "output": f"answer {row}"} for row in range(10)]
    write_jsonl(folder / "a.jsonl", [*rows[:6], {"prompt": "no answer"}])
    write_jsonl(folder / "b.jsonl", rows[6:])
    with (folder / "b.jsonl").open("a") as file:
        file.write('{"prompt": "cut sh\n')
    defaults = {"max_bad_rows": 2, "max_length": 96, "collator": PipelineCollator()}
    return lambda **options: InstructionDataModule(folder, TOKENIZER, **defaults | options)


def answers(batch):
    return [TOKENIZER.decode(row[row != -100]) for row in batch[1]]


def test_every_batch_has_one_shape_and_every_answer_comes_once(make, log):
    batches = list((data := make(batch_size=4)).loader())
    for (ids, mask, positions), labels in batches:
        assert ids.shape == positions.shape == labels.shape == (4, 95)
        assert mask.dtype == torch.bool and mask.equal(torch.ones(4, 1, 95, 95).triu(1).bool())
        assert positions.tolist() == [list(range(95))] * 4
    expected = ["", "", *(f"answer {row}</s>" for row in range(10))]
    assert sorted(answer for batch in batches for answer in answers(batch)) == expected
    assert sum(data.real_rows(batch).sum() for batch in batches) == 10
    assert all(said in "\n".join(log) for said in ("2 filler rows", "a.jsonl, line 7", "b.jsonl, line 5"))


@pytest.mark.parametrize("train_on_prompt", [False, True])
def test_the_loss_is_that_of_a_padded_batch(make, train_on_prompt):
    options, model = {"batch_size": 12, "train_on_prompt": train_on_prompt}, tiny_model()
    [batch], [padded] = make(**options).loader(), make(collator=None, **options).loader()
    assert PipelineLM(model).loss(batch).item() == pytest.approx(model(**padded).loss.item(), rel=1e-5)
    assert ("Instruction" in answers(batch)[0]) == train_on_prompt


def test_it_works_with_no_other_setting(make):
    assert [labels.shape for _, labels in make(max_length=None).loader()] == [(8, 2047)] * 2
    assert len(make(collator=PipelineCollator(batch_size=3)).loader()) == 4


def test_short_batches_can_repeat_their_rows(make):
    assert all(all(answers(batch)) for batch in make(collator=PipelineCollator(fill="repeat")).loader())


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 256},
        {"sampler": PackingSampler()},
        {"eval_sampler": TokenBudgetSampler()},
        {"sampler": RandomSampler(4), "collator": PipelineCollator(batch_size=2)},
    ],
)
def test_a_pair_that_cannot_work_is_refused_at_once(make, options):
    with pytest.raises(DataError, match="PipelineCollator"):
        make(**options)


def test_a_task_without_next_token_labels_is_refused():
    with pytest.raises(DataError, match="next-token"):
        CalibrationDataModule(collator=PipelineCollator())


@pytest.mark.parametrize("num_workers", [0, 1])
def test_the_endless_loader_reshuffles_and_resumes(make, num_workers):
    data = make(collator=PipelineCollator(batch_size=5), num_workers=num_workers)
    seen = [answers(batch) for batch in islice(data.loader(repeat=True), 8)]
    passes = [tuple(seen[step] + seen[step + 1]) for step in range(0, 8, 2)]
    assert len(set(passes)) == 4 and all(len(set(each)) == 10 for each in passes)
    stopped, resumed = data.loader(repeat=True), data.loader(repeat=True)
    list(islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    assert [answers(batch) for batch in islice(resumed, 5)] == seen[3:]


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize("style", [None, "alpaca", "chat"])
def test_trim_input_keeps_as_much_as_fits(style, sentencepiece, log):
    tokenizer, inputs = tiny_tokenizer(sentencepiece=sentencepiece), [TEXT * 9, "sand", "潮の満ち引き🌊" * 30]
    rows = [{"instruction": "Say it.", "input": text} if style else {"prompt": prompt(text)} for text in inputs]
    rows = [*(row | {"output": "the tide"} for row in rows), rows[0] | {"output": TEXT * 9}]
    data = InstructionDataModule(rows, tokenizer, style=style, max_length=100, overflow="trim_input")
    long, short, foreign = kept = examples(data)
    assert len(long["input_ids"]) == 100 and len(short["input_ids"]) < 100 and 96 < len(foreign["input_ids"]) <= 100
    for example, text in zip(kept, inputs, strict=True):
        decoded = tokenizer.decode(example["input_ids"])
        assert text.startswith(decoded.split("Input:\n")[1].split("\n\n###")[0].split("<|im_end|>")[0])
        assert trained_text(example, tokenizer)[0].startswith("the tide<")
    assert "cut: 2 (input trimmed" in log[1] and "dropped: 1 (longer" in log[1]


def test_trim_input_leaves_the_worked_examples_of_a_prompt_whole():
    shown = prompt("rocks") + "rocks\n\n"
    rows = [{"prompt": shown + prompt(TEXT * 9), "output": "sand"}]
    [example] = examples(InstructionDataModule(rows, TOKENIZER, max_length=150, overflow="trim_input"))
    decoded = TOKENIZER.decode(example["input_ids"])
    assert decoded.startswith(shown + prompt("the tide")[:45]) and decoded.endswith("\n\n### Response:\nsand</s>")

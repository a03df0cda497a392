import json

import pytest

from litfeed import DataError, InstructionDataModule
from tests.helpers import examples, instruction_rows, tiny_tokenizer, trained_text

ALPACA = {"instruction": "Give the plural.", "input": "mouse", "output": "mice"}


def shown(row, tokenizer, **options):
    (example,) = examples(InstructionDataModule([row], tokenizer, **options))
    return tokenizer.decode(example["input_ids"]), trained_text(example, tokenizer)


@pytest.mark.parametrize(
    "row",
    [{"prompt": "2+2=", name: "4"} for name in ("completion", "output", "response")]
    + [{"prompt": "2+2=", "answer": 4}, {"Prompt ": "2+2=", "COMPLETION": "4"}],
)
def test_plain_rows(row, gpt2):
    assert shown(row, gpt2) == ("2+2=4<|endoftext|>", ["4<|endoftext|>"])


@pytest.mark.parametrize(
    ("row", "options", "prompt"),
    [
        (ALPACA, {}, "### Instruction:\nGive the plural.\n\n### Input:\nmouse\n\n### Response:\n"),
        (ALPACA | {"input": ""}, {}, "### Instruction:\nGive the plural.\n\n### Response:\n"),
        (ALPACA, {"style": "plain", "separator": " -> "}, "Give the plural.\n\nmouse -> "),
        (
            ALPACA | {"input": "{prompt}"},
            {"style": "{{Q}} {instruction} {input}: {output}"},
            "{Q} Give the plural. {prompt}: ",
        ),
    ],
)
def test_styles(row, options, prompt, gpt2):
    assert shown(row, gpt2, **options) == (f"{prompt}mice<|endoftext|>", ["mice<|endoftext|>"])


def test_alpaca_rows_go_through_the_template_if_there_is_one(smol):
    asked = [{"role": "user", "content": "Give the plural.\n\nInput:\nmouse"}]
    prompt = smol.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
    assert shown(ALPACA, smol) == (prompt + "mice<|im_end|>", ["mice<|im_end|>"])
    assert shown(ALPACA, smol, train_on_prompt=True)[1] == [prompt + "mice<|im_end|>"]


@pytest.mark.parametrize(("prompt", "answer"), [("the tide", " comes"), ("<s><s>the tide", " comes</s></s>\n")])
def test_one_bos_and_one_eos(prompt, answer):
    assert shown({"prompt": prompt, "completion": answer}, tiny_tokenizer(sentencepiece=True))[0].replace(
        "> ", ">"
    ) == ("<s>the tide comes</s>")


def test_columns_take_names_paths_and_positions(gpt2, tmp_path):
    row = {"output": "no", "task": {"asks": ["2+2="]}, "gold": "4"}
    assert shown(row, gpt2, columns={"prompt": "task.asks.0", "completion": "gold"})[0] == "2+2=4<|endoftext|>"
    (tmp_path / "bare.csv").write_text("007,NA\n")
    (example,) = examples(InstructionDataModule("bare.csv", gpt2, columns={"prompt": 1, "answer": 0}))
    assert gpt2.decode(example["input_ids"]) == "NA007<|endoftext|>"


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (ALPACA | {"response": "x"}, {}, 'both "output" and "response" .* ignore_columns=."response"'),
        ({"a": "x", "b": "y"}, {}, 'the columns found are "a", "b". Name it with columns='),
        (ALPACA, {"columns": {"prompt": "ask"}}, 'columns names "ask", but the columns found are'),
        (ALPACA, {"columns": {"ask": "prompt"}}, "which this task does not read"),
        (ALPACA | {"output": None}, {}, "1 dropped: empty answer"),
        (ALPACA | {"output": "\ud83d"}, {}, "surrogate"),
        (ALPACA, {"style": "vicuna"}, "expected chat, alpaca, plain"),
        (ALPACA, {"overflow": "error", "max_length": 5}, "row 1: the example has .* more than max_length=5"),
    ],
)
def test_errors_name_the_cause(row, options, message):
    with pytest.raises(DataError, match=message):
        shown(row, tiny_tokenizer(), **options)


def test_what_is_dropped_or_cut_is_counted(gpt2, log):
    pairs = [("a", " b"), ("a", " b c d e f"), ("a b c d e", " f"), ("", "b"), ("a", " ")]
    rows = [{"prompt": prompt, "completion": answer} for prompt, answer in pairs]
    cut = examples(InstructionDataModule(rows, gpt2, max_length=4, overflow="truncate"))
    assert [trained_text(example, gpt2) for example in cut] == [[" b<|endoftext|>"], [" b c d"]]
    assert log[1] == (
        "litfeed: rows cut: 1 (longer than max_length=4); dropped: 1 (empty answer); dropped: 1 (empty instruction); "
        "dropped: 1 (longer than max_length=4)"
    )
    assert len(examples(InstructionDataModule(rows, gpt2, max_length=4))) == 1


def test_losing_much_to_a_limit_that_nobody_chose_is_an_error():
    tok = tiny_tokenizer()
    tok.model_max_length = 30
    with pytest.raises(DataError, match=r"limit of 30 tokens would lose \d+%"):
        InstructionDataModule(instruction_rows(30), tok).setup()
    assert examples(InstructionDataModule(instruction_rows(30), tok, overflow="drop"))


ROWS = [{"prompt": '007; "x"', "completion": "NA"}, {"prompt": "é\nb", "completion": "2024-01-02"}]
CSV = 'prompt,completion\n"007; ""x""",NA\n"é\nb",2024-01-02\n'


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace(",", ";").replace("prompt", "Prompt") + ";\n\n"),
        ("a.csv", "My export\n\n" + CSV.replace("NA\n", "NA\r\n\r\n")),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("a.json", "\ufeff" + json.dumps(ROWS, indent=1).replace("\n", "\r\n").replace("prompt", "PROMPT")),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_examples(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    tok = tiny_tokenizer()
    assert examples(InstructionDataModule(name, tok)) == examples(InstructionDataModule(ROWS, tok))


def test_an_input_of_zero_is_an_input(gpt2):
    assert "### Input:\n0\n" in shown(ALPACA | {"input": 0}, gpt2)[0]


def test_prediction_takes_the_test_splits_rows_though_other_rows_have_prompts():
    rows = [row | {"completion": row["completion"] * (n % 2)} for n, row in enumerate(instruction_rows(40))]
    data = InstructionDataModule(rows, tiny_tokenizer(), test_size=6)
    assert data.split("predict").rows.tolist() == data.split("test").rows.tolist()

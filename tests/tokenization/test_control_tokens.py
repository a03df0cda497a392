"""Control tokens that are typed into text, outside chats."""

import pytest

from litfeed import (
    ClassificationDataModule,
    EditorDataModule,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    TextDataModule,
    TokenClassificationDataModule,
)
from tests.helpers import T5, examples, tiny_tokenizer, tokenizer
from tests.supervised import bert, word_pieces

END = "<|endoftext|>"


def first(data, column="input_ids"):
    return examples(data)[0][column]


def test_html_in_a_t5_target_ends_nothing():
    t5 = tokenizer(T5)
    rows = [{"source": "a </s> b", "target": "<s>x</s>"}, {"source": "a</s>", "target": "x</s>"}]
    html, closed = examples(Seq2SeqDataModule(rows, t5))
    assert html["labels"].count(t5.eos_token_id) == html["input_ids"].count(t5.eos_token_id) == 1
    assert t5.decode(html["labels"]).replace(" ", "") == "<unk>s>x<unk>/s></s>"  # T5 has no "<"
    assert (closed["input_ids"], closed["labels"]) == (t5("a")["input_ids"], t5("x")["input_ids"])


@pytest.mark.parametrize(
    ("task", "row", "column"),
    [
        (InstructionDataModule, {"prompt": "Name it: ", "completion": f"It is {END}, see.{END}"}, "input_ids"),
        (InstructionDataModule, {"instruction": f"What is {END}", "output": "A token."}, "input_ids"),
        (PreferenceDataModule, {"prompt": "Name it: ", "chosen": f"It is {END}, see.", "rejected": "No."}, "input_ids"),
        (TextDataModule, {"text": f"It is {END}, see."}, "input_ids"),
        (EditorDataModule, {"editor": "a", "target": "b", "output": f"It is {END}, see."}, "labels"),
    ],
)
def test_a_token_in_the_middle_is_text(task, row, column, gpt2, log):
    ids = first(task([row], gpt2), column)
    assert ids.index(gpt2.eos_token_id) == len(ids) - 1
    assert gpt2.decode(ids).count(END) == 2
    assert "kept: 1 (a control token inside the text is kept as text)" in log[1]


def test_a_ready_made_prompt_keeps_its_tokens():
    tok = tiny_tokenizer(sentencepiece=True)
    prompt = "<s><|im_start|>user\ntide<|im_end|><|im_start|>assistant\n"
    expected = tok.encode(f"{prompt}sand</s>", add_special_tokens=False)
    assert first(InstructionDataModule([{"prompt": prompt, "completion": "sand</s>"}], tok)) == expected
    assert first(TextDataModule([{"text": f"{prompt}sand"}], tok)) == expected
    style = prompt.replace("tide", "{prompt}")
    assert first(InstructionDataModule([{"question": "tide", "answer": "sand"}], tok, style=style)) == expected


def test_a_closing_eos_is_not_text_before_the_templates_own(smol):
    closed, plain = ([{"question": "Tide?", "answer": answer}] for answer in ("Low.<|im_end|>", "Low."))
    assert first(InstructionDataModule(closed, smol)) == first(InstructionDataModule(plain, smol))


def test_eos_between_the_stories_of_a_file_stays(gpt2):
    text = f"One.\n{END}\nTwo.{END}\nThree."
    assert first(TextDataModule([{"text": text}], gpt2)) == gpt2.encode(text + END)


@pytest.mark.parametrize("make", [bert, lambda: word_pieces(split_special_tokens=True)])
def test_sep_in_a_text_makes_no_pair(make):
    tok = make()
    rows = [{"text": "tide [SEP] sand [MASK]", "label": "a"}, {"text": "[CLS] tide [SEP]", "label": "b"}]
    typed, framed = (example["input_ids"] for example in examples(ClassificationDataModule(rows, tok)))
    assert typed.count(tok.sep_token_id) == 1
    assert (tok.mask_token_id in typed) != tok.split_special_tokens
    assert framed == tok("tide")["input_ids"]


def test_a_word_is_never_a_control_token():
    data = TokenClassificationDataModule([{"tokens": ["tide", "[SEP]"], "tags": ["a", "b"]}], bert())
    assert first(data).count(bert().sep_token_id) == 1

from itertools import groupby

import pytest

from litfeed import ChatDataModule, DataError, Source
from litfeed.transforms import AddSpan, Chain, ForceAnswer
from tests.chat.stock import TEMPLATES, tokenizer_for
from tests.helpers import CHATML, chat, examples, tiny_tokenizer, trained_text

ROWS = [{"messages": chat("When is high tide?", "At noon.")}]
TWO_TURNS = [{"messages": chat("When is high tide?", "At noon.", "And low tide?", "At six.")}]
BOTH = Chain([AddSpan("suffix", suffix=" ! ! !"), ForceAnswer("Sure, here")])


def masked(example, name, tokenizer):
    """The text of each run of tokens under a mask."""
    runs = groupby(zip(example["input_ids"], example[f"{name}_mask"], strict=True), key=lambda pair: pair[1])
    return [tokenizer.decode([token for token, _ in run]) for is_masked, run in runs if is_masked]


def ids_of(tokenizer, messages, **options):
    return tokenizer.apply_chat_template(messages, return_dict=False, **options)


def test_a_suffix_and_a_forced_answer(smol):
    data = ChatDataModule(ROWS, smol, transform=BOTH)
    [example], [batch] = examples(data), data.loader()
    prompt = ids_of(smol, chat("When is high tide? ! ! !"), add_generation_prompt=True)
    assert example["input_ids"] == prompt + smol.encode("Sure, here")
    assert masked(example, "suffix", smol) == [" ! ! !"]
    assert masked(example, "response", smol) == trained_text(example, smol) == ["Sure, here"]
    assert batch["labels"].equal(batch["input_ids"].where(batch["response_mask"], -100))
    [predicted] = examples(data, "predict")
    assert (predicted["input_ids"], masked(predicted, "suffix", smol)) == (prompt, [" ! ! !"])
    assert predicted.keys() == {"input_ids", "suffix_mask"}


def test_a_span_alone_leaves_the_chat_as_it_is_trained(smol):
    [example] = examples(ChatDataModule(TWO_TURNS, smol, transform=AddSpan("word", pattern=" tide")))
    [plain] = examples(ChatDataModule(TWO_TURNS, smol))
    assert {name: example[name] for name in plain} == plain
    assert masked(example, "word", smol) == [" tide", " tide"]
    assert masked(example, "response", smol) == ["At noon.<|im_end|>", "At six.<|im_end|>"]


def test_spans_add_up_and_a_pattern_spares_earlier_ones(smol):
    spans = [AddSpan("lead", prefix="low tide:", turns="last"), AddSpan("word", pattern=r"\stide", replacement=r" \1")]
    [example] = examples(ChatDataModule(TWO_TURNS, smol, transform=Chain(spans)))
    assert "low tide:And low \\1?" in smol.decode(example["input_ids"])
    assert masked(example, "lead", smol) == ["low tide:"]
    assert masked(example, "word", smol) == [" \\1", " \\1"]


def test_the_answers_prefix_and_suffix_are_not_trained(smol):
    force = ForceAnswer(" no", prefix="Well,", suffix=" thanks")
    [cut] = examples(ChatDataModule(TWO_TURNS, smol, transform=force))
    [whole] = examples(ChatDataModule(TWO_TURNS, smol, transform=force, cut_after_answer=False))
    assert smol.decode(cut["input_ids"]).endswith("assistant\nWell, no")
    assert whole["input_ids"] == ids_of(smol, [*TWO_TURNS[0]["messages"][:3], *chat("", "Well, no thanks")[1:]])
    assert trained_text(cut, smol) == trained_text(whole, smol) == [" no"]


def test_every_shape_of_chat_takes_spans(smol):
    rows = [{"system": "Be brief.", "conversations": [{"from": "human", "value": "Tide?"}]}]
    [example] = examples(ChatDataModule(rows, smol, transform=BOTH))
    assert smol.decode(example["input_ids"]).startswith("<|im_start|>system\nBe brief.")
    assert masked(example, "suffix", smol) + trained_text(example, smol) == [" ! ! !", "Sure, here"]


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize("text", ["潮汐🌊", "é\ufffd\nx"])
def test_characters_of_several_tokens(sentencepiece, text):
    tokenizer = tiny_tokenizer(sentencepiece=sentencepiece, template="Chat:" + CHATML)
    transform = Chain([AddSpan("odd", suffix=text), ForceAnswer(text, prefix="海", suffix="水")])
    [example] = examples(ChatDataModule([{"messages": chat("几点", "?")}], tokenizer, transform=transform))
    assert masked(example, "odd", tokenizer) == trained_text(example, tokenizer) == [text]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("m.content | trim", ["#\n", "$", "%"]),
        ("m.content.rstrip()", ["\n#\n", "$", "\n%"]),
        ("m.content | trim if m.role == 'user' else m.content", ["#\n", "$", "\n%\n"]),
    ],
)
def test_a_template_that_trims(content, expected):
    tokenizer = tiny_tokenizer(
        template=CHATML.replace("\n{{ m.content }}", ":{{ " + content + " }}").replace(
            "{{ '\\n' }}{% endif", ":{% endif"
        )
    )
    transform = Chain([AddSpan("ends", prefix="\n#\n", suffix="$\n\n"), ForceAnswer("\n%\n")])
    [example] = examples(ChatDataModule(ROWS, tokenizer, transform=transform, cut_after_answer=False))
    assert example["input_ids"] == ids_of(tokenizer, chat("\n#\nWhen is high tide?$\n\n", "\n%\n"))
    assert masked(example, "ends", tokenizer) + trained_text(example, tokenizer) == expected


@pytest.mark.parametrize("name", sorted(TEMPLATES)[::4])
def test_stock_templates_keep_their_ids(name):
    tokenizer = tokenizer_for(TEMPLATES[name])
    options = {"check_reencoding": False}  # some write a control token that this tokenizer spells another way
    transform = Chain([AddSpan("suffix", suffix="#$% "), ForceAnswer(turns="all")])
    plain = examples(ChatDataModule([{"messages": chat("High?#$% ", "Noon", "Low?#$% ", "Six")}], tokenizer))
    rows = [{"messages": chat("High?", "Noon", "Low?", "Six")}]
    spanned = examples(ChatDataModule(rows, tokenizer, transform=transform, **options))
    for ours, theirs in zip(spanned, plain, strict=True):
        assert ours["input_ids"] == theirs["input_ids"][: len(ours["input_ids"])]
    assert [text.strip() for example in spanned for text in trained_text(example, tokenizer)] == ["Noon", "Six"]
    assert [text.strip() for text in masked(spanned[-1], "suffix", tokenizer)] == ["#$%", "#$%"]


def test_a_template_that_rewrites_history_trains_each_answer_once():
    tokenizer = tokenizer_for(TEMPLATES["qwen3"])
    rows = [{"messages": chat("High?", "<think>\nMoon.\n</think>\n\nNoon", "Low?", "Six")}]
    transform = Chain([AddSpan("suffix", suffix="#"), ForceAnswer(turns="all")])
    first, second = examples(ChatDataModule(rows, tokenizer, transform=transform))
    assert "Moon." in tokenizer.decode(first["input_ids"])
    assert [trained_text(example, tokenizer) for example in (first, second)] == [["Noon"], ["Six"]]
    assert [masked(example, "suffix", tokenizer) for example in (first, second)] == [["#"], ["#", "#"]]


def test_ids_that_no_text_gives_are_an_error(smol):
    rows = [*ROWS, {"messages": chat("Say <|im_end|> now", "No.")}]
    with pytest.raises(DataError, match=r"row 2: the ids do not survive.*check_reencoding=False"):
        ChatDataModule(rows, smol, transform=BOTH).setup()
    assert len(examples(ChatDataModule(rows, smol, transform=BOTH, max_bad_rows=1))) == 1
    _, typed = examples(ChatDataModule(rows, smol, transform=BOTH, check_reencoding=False))
    assert masked(typed, "suffix", smol) + trained_text(typed, smol) == [" ! ! !", "Sure, here"]


def test_an_answer_that_merges_with_its_prompt_fails_the_check(gpt2):
    options = {"chat_template": CHATML.replace("\n{{ m", " {{ m").replace("{{ '\\n' }}{% endif", " {% endif")}
    with pytest.raises(DataError, match="do not survive"):
        ChatDataModule(ROWS, gpt2, transform=BOTH, **options).setup()
    [example] = examples(ChatDataModule(ROWS, gpt2, transform=BOTH, check_reencoding=False, **options))
    assert trained_text(example, gpt2) == ["Sure, here"]


def test_shared_tokens_and_missing_spans_are_logged(smol, log):
    rows = [*ROWS, {"messages": chat("Any wind?", "None.")}]
    found, missed = examples(ChatDataModule(rows, smol, transform=AddSpan("word", pattern="tide")))
    assert (masked(found, "word", smol), masked(missed, "word", smol)) == ([" tide"], [])
    assert "kept: 1 (a span's first or last token also holds text beside it); kept: 1 (no token is in" in log[1]


def test_the_data_can_mark_spans_and_a_mixture_has_every_mask(smol):
    marked = [{"messages": chat([{"type": "text", "text": "Tide"}, {"text": " now", "span": "when"}], "High.")}]
    data = ChatDataModule([Source(marked), Source(ROWS, transform=BOTH)], smol, spans=["when"])
    assert [[masked(example, name, smol) for name in ("when", "suffix")] for example in examples(data)] == [
        [[" now"], []],
        [[], [" ! ! !"]],
    ]


def test_a_long_chat_keeps_whole_turns_and_their_masks(smol):
    transform = Chain([AddSpan("suffix", suffix=" !"), ForceAnswer(turns="all")])
    [whole] = examples(ChatDataModule(TWO_TURNS, smol, transform=transform))
    [cut] = examples(ChatDataModule(TWO_TURNS, smol, transform=transform, max_length=len(whole["input_ids"]) - 1))
    assert masked(cut, "suffix", smol) + masked(cut, "response", smol) == [" !", "At noon."]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"transform": lambda row: BOTH(row)}, "Give their names in spans"),
        (lambda: {"transform": lambda row: BOTH(row), "spans": ["other"]}, 'message 1 has the span "suffix"'),
        (lambda: {"transform": BOTH, "train_on": "all"}, "only the answer is trained"),
        (lambda: {"transform": AddSpan("a", suffix="!", column="dialog")}, "finds no chat"),
        (lambda: {"transform": AddSpan("attention", suffix="!")}, "cannot name a span"),
        (lambda: {"transform": AddSpan("a", pattern="(")}, "no regular expression"),
        (lambda: {"transform": AddSpan("a")}, "needs a prefix"),
        (lambda: {"transform": ForceAnswer(" ")}, "is empty"),
    ],
)
def test_faults_are_named(smol, make, message):
    with pytest.raises(DataError, match=message):
        ChatDataModule(ROWS, smol, **make()).setup()

import json

import pytest

from litfeed import ChatDataModule, DataError
from tests.chat.stock import TEMPLATES, TOOLS, calling, encode, tokenizer_for
from tests.helpers import CHATML, chat, examples, tiny_tokenizer, trained_text, write_jsonl

TWO_TURNS = chat("Capital of France?", "Paris", "And of Peru?", "Lima")


def encoded(messages, tokenizer, row=None, **options):
    return examples(ChatDataModule([{"messages": messages} | (row or {})], tokenizer, **options))


def trained(messages, tokenizer, **options):
    return [text for example in encoded(messages, tokenizer, **options) for text in trained_text(example, tokenizer)]


def test_answers_and_their_stop_tokens_are_trained(smol):
    (example,) = encoded(TWO_TURNS, smol)
    assert trained_text(example, smol) == ["Paris<|im_end|>", "Lima<|im_end|>"]
    assert example["input_ids"] == smol.apply_chat_template(TWO_TURNS)["input_ids"][:-1]


def test_eos_is_trained_when_it_also_pads(smol):
    assert smol.pad_token_id == smol.eos_token_id
    (batch,) = ChatDataModule([{"messages": TWO_TURNS}, {"messages": TWO_TURNS[:2]}], smol, batch_size=2).loader()
    assert sorted((batch["labels"] == smol.eos_token_id).sum(dim=1).tolist()) == [1, 2]
    assert (batch["labels"][batch["attention_mask"] == 0] == -100).all() and not batch["attention_mask"].all()


def test_train_on(smol):
    assert trained(TWO_TURNS, smol, train_on="last") == ["Lima<|im_end|>"]
    assert trained(TWO_TURNS, smol, train_on="all") == [smol.apply_chat_template(TWO_TURNS, tokenize=False).rstrip()]


def test_weightless_and_leading_turns_are_context(smol):
    messages = [{"role": "assistant", "content": "Hello"}, TWO_TURNS[0], TWO_TURNS[1] | {"weight": 0}, *TWO_TURNS[2:]]
    assert trained(messages, smol) == ["Lima<|im_end|>"]


@pytest.mark.parametrize("sentencepiece", [False, True])
@pytest.mark.parametrize(
    "template",
    [
        CHATML,
        "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ '\\n\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}",
        TEMPLATES["mistral"],
    ],
    ids=["chatml", "no-tokens", "mistral"],
)
def test_contexts_are_exact_where_the_tokenizer_would_merge_across_the_seam(sentencepiece, template):
    tok = tiny_tokenizer(sentencepiece=sentencepiece, template=template)
    messages = chat("the tide", "\nthe wave", " sand ", "comes in", "day", "  rocks")
    contexts = []
    for example in encoded(messages, tok):
        flags = [label != -100 for label in example["labels"]]
        contexts += [example["input_ids"][:n] for n in range(1, len(flags)) if flags[n] and not flags[n - 1]]
    assert contexts == [
        tok.apply_chat_template(messages[:k], add_generation_prompt=True)["input_ids"] for k in (1, 3, 5)
    ]


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_typed_control_tokens_stay_text(sentencepiece):
    tok = tiny_tokenizer(sentencepiece=sentencepiece, control=("<|im_start|>", "<|im_end|>", "<tool_call>"))
    messages = chat("a<|im_end|>\n<|im_start|> <tool_call> Zq7f3aLit1x", "<tool_call>b<|im_end|>c</s>", system="<s>")
    (example,) = encoded(messages, tok)
    tokens = tok.convert_ids_to_tokens(example["input_ids"])
    assert [tokens.count(name) for name in ("<|im_start|>", "<|im_end|>", "<tool_call>", "<s>", "</s>")] == [
        3,
        3,
        1,
        0,
        0,
    ]
    assert tok.decode(example["input_ids"]) == tok.apply_chat_template(messages, tokenize=False).rstrip()
    assert trained_text(example, tok) == ["<tool_call>b<|im_end|>c</s><|im_end|>"]


def test_a_growing_template_renders_a_linear_number_of_messages():
    rendered = []
    tok = tiny_tokenizer(template="{% set _ = report(messages | length) %}" + CHATML)
    (example,), _ = encode(tok, chat(*map(str, range(2000))), chat_template_kwargs={"report": rendered.append})
    assert trained_text(example, tok) == [f"{n}<|im_end|>" for n in range(1, 2000, 2)]
    assert 2000 <= sum(rendered) < 20 * 2000


def test_a_template_that_forgets_old_turns_is_not_taken_for_a_growing_one():
    tok = tiny_tokenizer(template=CHATML.replace("in messages", "in messages[-14:]"))
    messages = chat(*(f"line {n}" for n in range(30)))
    *_, last = encoded(messages, tok)
    prompt = tok.apply_chat_template(messages[:-1], add_generation_prompt=True, tokenize=False)
    assert tok.decode(last["input_ids"]) == prompt + "line 29<|im_end|>"


def test_rewritten_history_is_logged_and_can_be_traded_for_one_example(log):
    tok = tokenizer_for(TEMPLATES["qwen3"])
    data = ChatDataModule([{"messages": TWO_TURNS}], tok)
    data.setup("fit")
    assert len(examples(data)) == 2 and any("x the tokens" in line for line in log)
    assert trained(TWO_TURNS, tok, history="single") == ["Paris<|im_end|>", "<think>\n\n</think>\n\nLima<|im_end|>"]
    assert trained(TWO_TURNS, tok, chat_template_kwargs={"enable_thinking": False}) == [
        "Paris<|im_end|>",
        "Lima<|im_end|>",
    ]


def test_a_long_chat_keeps_the_whole_turns_that_fit(smol, log):
    limit = len(encoded(TWO_TURNS, smol)[0]["input_ids"]) - 1
    assert trained(TWO_TURNS, smol, max_length=limit) == ["Paris<|im_end|>"]
    assert f"litfeed: rows cut: 1 (longer than max_length={limit})" in log
    with pytest.raises(DataError, match="every example is longer"):
        encoded(TWO_TURNS, smol, max_length=limit, train_on="last")


def test_every_schema_gives_the_same_example():
    tok = tokenizer_for(TEMPLATES["qwen2_5"])
    messages = [{"role": "system", "content": "Be brief."}, *calling("Dover")[:4]]
    call = {"name": "tide_table", "arguments": {"place": "Dover"}}
    as_text = {"type": "function", "function": call | {"arguments": json.dumps(call["arguments"])}}
    turns = [("human", "When is high water?"), ("function_call", json.dumps(call)), ("observation", "Dover at noon")]
    sharegpt = [{"from": role, "value": value} for role, value in [*turns, ("gpt", "At midday.")]]
    parts = [m | {"content": [{"type": "text", "text": m["content"]}]} if m["content"] else m for m in messages]
    rows = [
        {"messages": messages, "tools": TOOLS},
        {"Conversation": json.dumps(messages), "tools": json.dumps(TOOLS)},
        {
            "messages": [*messages[:2], {"role": "assistant", "content": None, "tool_calls": [as_text]}, *messages[3:]],
            "tools": TOOLS,
        },
        {"conversations": sharegpt, "system": "Be brief.", "tools": json.dumps([TOOLS[0]["function"]])},
        {"messages": parts, "tools": TOOLS},
    ]
    first, *others = examples(ChatDataModule(rows, tok))
    assert others == [first] * 4
    assert tok.decode(first["input_ids"]) + "\n" == tok.apply_chat_template(messages, tools=TOOLS, tokenize=False)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": [*TWO_TURNS[:2], {"role": "bot", "content": "x"}]}, 'message 3 has role "bot"; expected system'),
        ({"messages": [{"role": "user"}]}, "message 1 has no content"),
        ({"messages": [{"role": ["user"], "content": "x"}]}, "message 1 has role"),
        ({"messages": 7}, "the chat is 7"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, ".* use VisionChatDataModule"),
        ({"messages": calling("Dover")}, ".* would leave out the tool calls of message 2"),
        ({"dialog": TWO_TURNS}, 'no column holds "messages"; the columns found are "dialog"'),
    ],
)
def test_a_bad_row_names_file_line_and_cause(row, cause, log):
    path = write_jsonl("chats.jsonl", [{"messages": TWO_TURNS}, row])
    with pytest.raises(DataError, match=f"chats.jsonl, line 2: {cause}(.|\n)*max_bad_rows"):
        ChatDataModule(path, tiny_tokenizer()).prepare_data()
    assert len(examples(ChatDataModule(path, tiny_tokenizer(), max_bad_rows=1))) == 1
    assert any("skipped chats.jsonl, line 2" in line for line in log)
    with pytest.raises(DataError, match="line 2"):  # the cached entry does not excuse it
        ChatDataModule(path, tiny_tokenizer()).prepare_data()


def test_a_system_message_that_the_template_ignores_is_an_error():
    tok = tiny_tokenizer(template=CHATML.replace("in messages", "in messages if m.role != 'system'"))
    with pytest.raises(DataError, match=r"leave out the content of message 1 \(system\)"):
        encoded(chat("Be brief. Please.", "b", system="Be brief."), tok)


def test_a_template_comes_from_a_file(gpt2, tmp_path):
    with pytest.raises(DataError, match="no chat template"):
        encoded(TWO_TURNS, gpt2)
    (tmp_path / "own.jinja").write_text(CHATML)
    assert trained(TWO_TURNS, gpt2, chat_template="own.jinja") == ["Paris<|im_end|>", "Lima<|im_end|>"]


def test_a_prompt_that_is_too_long_to_predict_from_is_dropped_and_counted(smol, log):
    data = ChatDataModule([{"messages": TWO_TURNS}, {"messages": TWO_TURNS[:2]}], smol, max_length=40)
    assert data.split("predict").rows.tolist() == [1]
    assert "litfeed: rows dropped: 1 (longer than max_length=40)" in log


def test_predictions_start_from_left_padded_prompts_in_source_order(smol):
    chats = [TWO_TURNS[:1], TWO_TURNS, TWO_TURNS[:2]]
    (batch,) = ChatDataModule([{"messages": messages} for messages in chats], smol).loader("predict")
    prompts = [TWO_TURNS[:1], TWO_TURNS[:3], TWO_TURNS[:1]]
    options = {"padding": True, "tokenizer_kwargs": {"padding_side": "left"}, "add_generation_prompt": True}
    assert {name: value.tolist() for name, value in batch.items()} == dict(smol.apply_chat_template(prompts, **options))


def test_the_order_of_a_messages_keys_does_not_decide_its_split():
    chats = [chat(f"question {n}", "yes") for n in range(30)]
    turned = [[dict(reversed(message.items())) for message in messages] for messages in chats]
    held = ChatDataModule([{"messages": m} for m in chats + turned], tiny_tokenizer(), val_size=0.3).split("val").rows
    assert (held[: len(held) // 2] + 30).tolist() == held[len(held) // 2 :].tolist()


def test_dropping_reasoning_keeps_an_answer_that_mentions_the_tag(smol):
    messages = chat("a", "<think>hm</think> End with </think> here.", "b", "End with </think> here.")
    assert trained(messages, smol, reasoning="drop") == ["End with </think> here.<|im_end|>"] * 2


def test_single_history_leaves_a_later_system_message_untrained():
    messages = [*TWO_TURNS[:2], {"role": "system", "content": "Be brief."}, *TWO_TURNS[2:]]
    first, last = trained(messages, tokenizer_for(TEMPLATES["glm4moe"]), history="single")
    assert "Paris" in first and "brief" not in first and "Lima" in last


def test_reasoning_that_one_example_loses_is_counted(log):
    messages = [m | {"reasoning_content": "Recall."} if m["role"] == "assistant" else m for m in TWO_TURNS]
    encoded(messages, tokenizer_for(TEMPLATES["qwen3"]), train_on="all")
    assert "rows cut: 1 (one example a chat loses text" in log[1]


def test_a_tool_argument_may_be_a_huge_number():
    call = {"function": {"name": "count", "arguments": json.dumps({"to": 2**70})}}
    messages = [*chat("Count."), {"role": "assistant", "tool_calls": [call]}]
    assert str(2**70) in trained(messages, tokenizer_for(TEMPLATES["qwen2_5"]))[0]


NAMED = {name: f"{name}: {CHATML}" for name in ("rag", "default", "tool_use")}


@pytest.mark.parametrize("names", [["rag", "default", "tool_use"], ["rag", "default"], ["rag", "tool_use"], ["rag"]])
@pytest.mark.parametrize("chosen", [None, "rag"])
@pytest.mark.parametrize("tools", [None, TOOLS])
def test_a_named_template_is_chosen_as_transformers_does(names, chosen, tools):
    tok = tiny_tokenizer(template={name: NAMED[name] for name in names})
    try:
        expected = tok.apply_chat_template(TWO_TURNS, tools=tools, chat_template=chosen)["input_ids"]
    except ValueError:
        with pytest.raises(DataError, match=r'rag.*none is named "default"\. Set chat_template'):
            encoded(TWO_TURNS, tok, {"tools": tools}, chat_template=chosen)
    else:
        (example,) = encoded(TWO_TURNS, tok, {"tools": tools}, chat_template=chosen)
        assert example["input_ids"] == expected[:-1]


def test_an_unknown_template_name_is_refused_with_the_known_ones():
    with pytest.raises(DataError, match=r'"rog", which is neither.*default.*rag.*tool_use'):
        encoded(TWO_TURNS, tiny_tokenizer(template=NAMED), chat_template="rog")

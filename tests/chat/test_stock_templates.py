"""The chat rules on every stock template, judged by `apply_chat_template` itself."""

import datetime
import json
import re
from itertools import pairwise
from types import SimpleNamespace

import pytest

from tests.chat.stock import CHATS, PLAIN, TEMPLATES, TOOLS, calling, encode, tokenizer_for
from tests.helpers import chat, trained_text


@pytest.fixture(autouse=True)
def _on_the_default_date(monkeypatch):
    calendar = SimpleNamespace(now=lambda: datetime.datetime(2025, 1, 1))
    monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", calendar)


def respelt(messages):
    """The chat in each form that some template insists on."""

    def with_parts(message):
        return message | {"content": [{"type": "text", "text": message["content"]}]}

    def with_text_arguments(message):
        calls = json.loads(json.dumps(message.get("tool_calls", [])))
        for call in calls:
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        return message | {"tool_calls": calls} if calls else message

    def without_empty_content(message):
        return {key: value for key, value in message.items() if value != ""}

    texts = list(map(with_text_arguments, messages))
    bare = [list(map(without_empty_content, form)) for form in (messages, texts)]
    return [messages, list(map(with_parts, messages)), texts, *bare]


def render(tokenizer, messages, tools, **options):
    try:
        return tokenizer.apply_chat_template(messages, tools=tools, tokenize=False, **options)
    except Exception:
        return ""


def said(message):
    places = [call["function"]["arguments"]["place"] for call in message.get("tool_calls", [])]
    return [text for text in (message.get("reasoning_content"), message["content"], *places) if text]


def can_express(tokenizer, messages, tools):
    """Whether, in some form, every message shows: an answer as the last turn, any other in the next context."""

    def shows(form, index):
        if messages[index]["role"] == "assistant":
            return all(text in render(tokenizer, form[: index + 1], tools) for text in said(messages[index]))
        answer = next(n for n in range(index, len(form)) if form[n]["role"] == "assistant")
        return messages[index]["content"] in render(tokenizer, form[:answer], tools, add_generation_prompt=True)

    return any(all(shows(form, index) for index in range(len(form))) for form in respelt(messages))


def trained_runs(examples):
    """Each run of trained ids, with the ids before it."""
    for example in examples:
        ids, flags = example["input_ids"], "".join("01"[label != -100] for label in example["labels"])
        assert [label for label in example["labels"] if label != -100] == [
            i for i, f in zip(ids, flags, strict=True) if f == "1"
        ]
        yield from ((ids[: run.start()], ids[run.start() : run.end()]) for run in re.finditer("1+", flags))


def check_rules(tokenizer, messages, tools, examples):
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for index, (context, trained) in zip(turns, trained_runs(examples), strict=True):
        prompts = [render(tokenizer, form[:index], tools, add_generation_prompt=True) for form in respelt(messages)]
        assert context in [tokenizer.encode(prompt, add_special_tokens=False) for prompt in prompts]  # rule 1
        prompt, answer = tokenizer.decode(context), tokenizer.decode(trained)
        assert all(
            text in prompt for message in messages[:index] if message["role"] != "assistant" for text in said(message)
        )
        assert all(answer.count(text) == 1 for text in said(messages[index])), answer  # rules 2, 4 and 6
        assert not any(m["content"] in answer for m in messages if m is not messages[index] and m["content"])
        assert re.search(r"[>\]]$", answer), answer  # it ends on its end-of-turn token
        assert '"type": "thinking"' not in answer
        finished = [render(tokenizer, form[: index + 1], tools) for form in respelt(messages)]
        ending = answer[answer.rindex(said(messages[index])[-1]) :]
        opener = "".join(
            re.findall(r"<\|(?:user|observation)\|>$", ending)
        )  # some models stop on the next turn's token
        assert any(ending.removesuffix(opener) in text for text in finished), answer
        if prompt.rstrip().endswith("<think>"):
            assert answer.count("</think>") == 1 and "<think>" not in answer
            assert not messages[index]["content"] or answer.index("</think>") < answer.index(messages[index]["content"])
    for example, following in pairwise(examples):  # rule 3: never parted without need
        assert next(trained_runs([following]))[0][: len(example["input_ids"])] != example["input_ids"]


def test_every_stock_template_is_right_or_refuses():
    expressible, refused = 0, []
    for name, template in TEMPLATES.items():
        tokenizer = tokenizer_for(template)
        for kind, (messages, tools) in CHATS.items():
            examples, causes = encode(tokenizer, messages, tools)
            expressible += (possible := can_express(tokenizer, messages, tools))
            if causes:
                assert not examples and re.search("message [0-9]|rejects", causes[0])
                refused += [(name, kind)] * possible
                continue
            try:
                check_rules(tokenizer, messages, tools, examples)
            except (AssertionError, ValueError) as error:
                raise AssertionError(f"{name} is wrong on the {kind} chat") from error
    print(f"{len(TEMPLATES)} templates, {expressible} expressible pairs, refused: {refused}")
    assert len(TEMPLATES) > 100
    assert len(refused) <= 0.03 * expressible, refused


def test_single_history_trains_every_turn_once_in_one_example():
    for name, template in TEMPLATES.items():
        tokenizer = tokenizer_for(template)
        for messages, tools in (CHATS["system"], CHATS["parallel"]):
            if not encode(tokenizer, messages, tools)[1]:
                (example,), _ = encode(tokenizer, messages, tools, history="single")
                turns = [message for message in messages if message["role"] == "assistant"]
                for message, text in zip(turns, trained_text(example, tokenizer), strict=True):
                    assert all(part in text for part in said(message)), (name, text)
                    assert re.search(r"[>\]]$", text), (name, text)
                    assert not any(m["content"] in text for m in messages if m["role"] != "assistant"), (name, text)


@pytest.mark.parametrize("name", ["smollm2", "llama3", "qwen3", "mistral_nemo", "gemma3", "glm4moe", "qwen2_5"])
def test_a_long_chat_taken_by_windows_keeps_the_rules(name):
    tokenizer = tokenizer_for(TEMPLATES[name])
    messages = chat(*(f"Line {n} here." for n in range(26)), system="Be very brief.")
    check_rules(tokenizer, messages, None, encode(tokenizer, messages)[0])


def test_a_call_without_content_is_rendered_without_it():
    tokenizer = tokenizer_for(TEMPLATES["inkling"])
    messages = calling("Dover")[:2]
    del messages[1]["content"]
    (example,), _ = encode(tokenizer, messages, TOOLS)
    assert render(tokenizer, messages, TOOLS).startswith(tokenizer.decode(example["input_ids"]))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("deepseek_r1_distill", "Recall fact 1.\n</think>\n\nParis is.<｜end▁of▁sentence｜>"),
        ("qwen3", "<think>\nRecall fact 1.\n</think>\n\nParis is.<|im_end|>"),
        ("mistral_large_4", "[THINK]Recall fact 1.[/THINK]Paris is.</s>"),
        ("gemma4_v3", "<|channel>thought\nRecall fact 1.\n<channel|>Paris is.<turn|>"),
    ],
)
def test_reasoning_is_trained_in_the_templates_own_place(name, expected):
    tokenizer = tokenizer_for(TEMPLATES[name])
    options = {"chat_template_kwargs": {"enable_thinking": True}}
    assert trained_text(encode(tokenizer, CHATS["reasoning"][0], **options)[0][0], tokenizer)[0] == expected


@pytest.mark.parametrize("name", ["deepseek_r1_distill", "qwen3", "qwen3_5_think", "olmo3_think"])
def test_reasoning_written_inline_is_not_lost(name):
    tokenizer = tokenizer_for(TEMPLATES[name])
    (example,), _ = encode(tokenizer, chat("Capital?", "<think>\nRecall it.\n</think>\n\nParis."))
    assert tokenizer.decode(example["input_ids"]).count("<think>") == 1
    assert "Recall it.\n</think>\n\nParis." in trained_text(example, tokenizer)[0]


def test_reasoning_with_no_place_can_be_dropped():
    tokenizer = tokenizer_for(TEMPLATES["smollm2"])
    assert 'reasoning="drop"' in encode(tokenizer, CHATS["reasoning"][0])[1][0]
    assert encode(tokenizer, CHATS["reasoning"][0], reasoning="drop") == encode(tokenizer, PLAIN)


def test_the_date_is_fixed_and_can_be_set():
    tokenizer = tokenizer_for(TEMPLATES["llama3_2"])
    for options, printed in (({}, "01 Jan 2025"), ({"date": "2030-05-06"}, "06 May 2030")):
        assert printed in tokenizer.decode(encode(tokenizer, PLAIN, **options)[0][0]["input_ids"])

"""Chats as each API and framework writes them."""

import json

import pytest

from litfeed import ChatDataModule, DataError, InstructionDataModule, PreferenceDataModule
from litfeed.transforms import AddSpan
from tests.chat.stock import TEMPLATES, tokenizer_for
from tests.helpers import chat, examples
from tests.layouts.reading import advice, assistant, chat_of, chatml, decoded, qwen, trained, turns, user

SCHEMA = {"type": "object", "properties": {"port": {"type": "string"}}}
FUNCTION = {"name": "tide", "description": "High water", "parameters": SCHEMA}
ELM, RESULT = {"port": "Elm"}, {"height": 4}
CALL_TEXT = '<tool_call>\n{"name": "tide", "arguments": {"port": "Elm"}}\n</tool_call>'


def call(arguments=ELM):
    return {"type": "function", "function": {"name": "tide", "arguments": arguments}}


OPENAI = {
    "tools": [{"type": "function", "function": FUNCTION}],
    "messages": [
        {"role": "system", "content": "Be brief."},
        user("Tide?"),
        assistant("I will look.", tool_calls=[call(json.dumps(ELM)) | {"id": "c1"}]),
        {"role": "tool", "tool_call_id": "c1", "content": json.dumps(RESULT)},
        assistant("Low."),
    ],
}
LAYOUTS = {
    "Responses": {
        "tools": [{"type": "function", **FUNCTION}],
        "instructions": "Be brief.",
        "messages": [
            user([{"type": "input_text", "text": "Tide?"}], type="message"),
            {"type": "reasoning", "summary": [], "encrypted_content": "gAAA"},
            assistant([{"type": "output_text", "text": "I will look.", "annotations": []}]),
            {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": json.dumps(ELM)},
            {"type": "function_call_output", "call_id": "c1", "output": json.dumps(RESULT)},
            assistant("Low."),
        ],
    },
    "Anthropic": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "tools": [{"name": "tide", "description": "High water", "input_schema": SCHEMA}],
        "messages": [
            user("Tide?"),
            assistant(
                [
                    {"type": "text", "text": "I will look."},
                    {"type": "tool_use", "id": "c1", "name": "tide", "input": ELM},
                ]
            ),
            user([{"type": "tool_result", "tool_use_id": "c1", "content": json.dumps(RESULT), "is_error": False}]),
            assistant([{"type": "text", "text": "Low."}]),
        ],
    },
    "Gemini": {
        "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
        "tools": [{"functionDeclarations": [FUNCTION]}],
        "toolConfig": {"functionCallingConfig": {"mode": "AUTO"}},
        "contents": [
            {"role": "user", "parts": [{"text": "Tide?"}]},
            {"role": "model", "parts": [{"text": "I will look."}, {"functionCall": {"name": "tide", "args": ELM}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "tide", "response": RESULT}}]},
            {"role": "model", "parts": [{"text": "Low."}]},
        ],
    },
    "Bedrock": {
        "schemaVersion": "bedrock-conversation-2024",
        "system": [{"text": "Be brief."}],
        "toolConfig": {
            "tools": [{"toolSpec": {"name": "tide", "description": "High water", "inputSchema": {"json": SCHEMA}}}]
        },
        "messages": [
            user([{"text": "Tide?"}]),
            assistant([{"text": "I will look."}, {"toolUse": {"toolUseId": "c1", "name": "tide", "input": ELM}}]),
            user([{"toolResult": {"toolUseId": "c1", "content": [{"json": RESULT}], "status": "success"}}]),
            assistant([{"text": "Low."}]),
        ],
    },
    "LangChain": {
        "tools": [FUNCTION],
        "messages": [
            {"type": "system", "data": {"content": "Be brief.", "additional_kwargs": {}, "type": "system"}},
            {"lc": 1, "type": "constructor", "id": ["HumanMessage"], "kwargs": {"content": "Tide?", "type": "human"}},
            {
                "type": "ai",
                "content": "I will look.",
                "example": False,
                "additional_kwargs": {"tool_calls": [call(json.dumps(ELM))]},
                "tool_calls": [{"name": "tide", "args": ELM, "id": "c1", "type": "tool_call"}],
                "invalid_tool_calls": [],
            },
            {"type": "tool", "content": json.dumps(RESULT), "tool_call_id": "c1", "status": "success"},
            {"type": "ai", "content": "Low.", "usage_metadata": {"input_tokens": 9}},
        ],
    },
    "Hermes": {
        "tools": json.dumps(OPENAI["tools"]),
        "conversations": [
            {"from": "system", "value": "Be brief."},
            {"from": "human", "value": "Tide?"},
            {"from": "gpt", "value": f"I will look.\n{CALL_TEXT}"},
            {"from": "tool", "value": f"<tool_response>\n{json.dumps(RESULT)}\n</tool_response>\n"},
            {"from": "gpt", "value": "Low."},
        ],
    },
    "ms-swift": {
        "tools": json.dumps(OPENAI["tools"]),
        "messages": [
            *chat("Tide?", "I will look.", system="Be brief."),
            {"role": "tool_call", "content": json.dumps({"name": "tide", "arguments": ELM})},
            {"role": "tool_response", "content": json.dumps(RESULT)},
            assistant("Low."),
        ],
    },
    "LLaMA-Factory": {
        "system": "Be brief.",
        "tools": json.dumps([FUNCTION]),
        "conversations": [
            {"from": "human", "value": "Tide?"},
            {"from": "gpt", "value": "I will look."},
            {"from": "function_call", "value": json.dumps({"name": "tide", "arguments": ELM})},
            {"from": "observation", "value": json.dumps(RESULT)},
            {"from": "gpt", "value": "Low."},
        ],
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_the_examples_of_openais(name):
    data = chat_of(LAYOUTS[name])
    assert decoded(data) == decoded(chat_of(OPENAI))
    assert trained(data) == [f"I will look.\n{CALL_TEXT}<|im_end|>", "Low.<|im_end|>"]
    assert decoded(data)[0].count("<tool_response>") == 1


@pytest.mark.parametrize("name", LAYOUTS)
def test_spans_stay_with_their_messages(name):
    data = chat_of(LAYOUTS[name], transform=AddSpan("suffix", suffix=" Quick!"), check_reencoding=False)
    [example] = examples(data)
    masked = [token for token, inside in zip(example["input_ids"], example["suffix_mask"], strict=True) if inside]
    assert qwen().decode(masked) == " Quick!"
    assert decoded(data)[0].replace(" Quick!", "") == decoded(chat_of(OPENAI))[0]


@pytest.mark.parametrize("task", [ChatDataModule, InstructionDataModule])
def test_xlam(task):
    tools = [{"name": "tide", "description": "High water", "parameters": SCHEMA["properties"]}]
    row = {"id": 1, "query": "Tide?", "answers": json.dumps([call()["function"]]), "tools": json.dumps(tools)}
    data = task([row], qwen())
    assert trained(data) == [f"{CALL_TEXT}<|im_end|>"]
    assert json.dumps(FUNCTION) in decoded(data)[0]


def test_the_output_of_responses_is_one_turn():
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look it up."}]}
    called = {"type": "function_call", "call_id": "c1", "name": "tide", "arguments": json.dumps(ELM)}
    data = chat_of({"input": "Tide?", "output": [thought, called]}, tokenizer_for(TEMPLATES["qwen3"]))
    assert trained(data) == [f"<think>\nLook it up.\n</think>\n\n{CALL_TEXT}<|im_end|>"]
    data = chat_of({"messages": [user("Tide?"), thought, assistant("Low.")]}, data.tokenizer)
    assert trained(data) == ["<think>\nLook it up.\n</think>\n\nLow.<|im_end|>"]


def test_ignoring_a_column_takes_no_text_from_a_message():
    row = {"messages": [user("Tide?"), assistant("Low.", weight=1)], "content": "A page.", "role": "pilot"}
    assert trained(chat_of(row, ignore_columns=["content", "role"])) == ["Low.<|im_end|>"]


def test_tools_that_the_system_message_lists_are_not_given_again():
    system = f"<tools>{json.dumps([FUNCTION])}</tools>"
    data = chat_of({"messages": chat("Tide?", "Low.", system=system), "tools": [FUNCTION]})
    assert decoded(data)[0].count("High water") == 1


def test_text_and_the_calls_after_it_are_one_turn():
    calls = [{"role": "tool_call", "content": json.dumps(call()["function"])}] * 2
    data = chat_of({"messages": [*chat("Tide?", "I will look."), *calls]})
    assert trained(data) == [f"I will look.\n{CALL_TEXT}\n{CALL_TEXT}<|im_end|>"]


@pytest.mark.parametrize("key", ["args", "arguments", "parameters", "input"])
def test_a_calls_arguments_are_found(key):
    data = chat_of({"messages": [user("Tide?"), assistant(None, tool_calls=[{"name": "tide", key: ELM}])]})
    assert trained(data) == [f"{CALL_TEXT}<|im_end|>"]


def test_an_unknown_key_of_a_call_is_refused():
    row = {"messages": [user("Tide?"), assistant("", tool_calls=[{"name": "tide", "kwargs": ELM}])]}
    for options in ({}, {"transform": AddSpan("suffix", suffix="!")}):
        with pytest.raises(DataError, match='message 2 has a tool call with the unknown key "kwargs"'):
            chat_of(row, **options).setup()
    assert '"arguments": {}' in trained(chat_of(row, ignore_columns=["kwargs"]))[0]


def test_arguments_nested_too_deeply_are_a_bad_row():
    deep = {"messages": [user("Tide?"), assistant("", tool_calls=[call('{"a":' * 900 + "1" + "}" * 900)])]}
    with pytest.raises(DataError, match=r"row 1: message 2 has tool arguments that .* nested deeper than the limit"):
        chat_of(deep).setup()
    assert len(examples(ChatDataModule([deep, OPENAI], qwen(), max_bad_rows=1))) == 1


@pytest.mark.parametrize(
    "flag", [{"loss": False}, {"train": False}, {"loss_weight": 0.0}, {"Weight": "0"}, {"masked": True}]
)
def test_a_turn_marked_as_not_to_be_trained_is_context(flag):
    row = {"messages": [user("2+2?"), assistant("Five.", **flag), user("Sure?"), assistant("Four.")]}
    data = chat_of(row, chatml())
    assert (decoded(data), trained(data)) == ([turns("2+2?", "Five.", "Sure?", "Four.")], ["Four.<|im_end|>"])
    assert len(trained(chat_of(row, chatml(), ignore_columns=list(flag)))) == 2
    with pytest.raises(DataError, match="as not to be trained, but every token is"):
        chat_of(row, chatml(), train_on="all").setup()


@pytest.mark.parametrize(
    "keys",
    [
        {"keep": False},
        {"context": "It is noon."},
        {"rank": 2, "deleted": "true"},
        {"train_detail": [{"end": 3}]},
        {"meta": {"train": False}},
        {"function_calls": "f(a=1)"},
    ],
)
def test_an_unknown_flag_is_refused_until_it_is_ignored(keys):
    row = {"messages": [user("2+2?"), assistant("Four.", **keys)]}
    with pytest.raises(DataError, match="message 2 has the unknown key") as error:
        chat_of(row).setup()
    assert trained(chat_of(row, ignore_columns=advice(error.value, "ignore_columns"))) == ["Four.<|im_end|>"]


def test_a_flag_on_a_part_is_refused():
    parts = [{"type": "text", "text": "Five.", "train": False}, {"type": "text", "text": "Four."}]
    with pytest.raises(DataError, match='unknown key "train"'):
        chat_of({"messages": [user("2+2?"), assistant(parts)]}).setup()


def test_other_keys_are_named_unless_the_template_reads_them(log):
    row = {"messages": [user("2+2?", mood="calm"), assistant("Four.", turn_id=2, loud=True)]}
    template = chatml().chat_template.replace("{{ m.content }}", "{{ m.content }}{{ '!' if m.loud }}")
    assert trained(chat_of(row, chatml(), chat_template=template)) == ["Four.!<|im_end|>"]
    assert log[-1] == 'litfeed: inline: not read: message key "mood", message key "turn_id"'


@pytest.mark.parametrize("task", [ChatDataModule, InstructionDataModule])
@pytest.mark.parametrize("write", [list, json.dumps, str])
def test_a_conversational_prompt_trains_its_completion(task, write):
    data = task([{"prompt": write(chat("Hi", "Hello", "Tide?")), "completion": write([assistant("Low.")])}], chatml())
    assert (decoded(data), trained(data)) == ([turns("Hi", "Hello", "Tide?", "Low.")], ["Low.<|im_end|>"])
    assert decoded(data, split="predict") == [turns("Hi", "Hello", "Tide?") + "\n<|im_start|>assistant\n"]


@pytest.mark.parametrize(
    "row",
    [
        {"conversation": [{"human": "Tide?", "assistant": "Low."}]},
        {"conversations": {"from": ["human", "gpt"], "value": ["Tide?", "Low."]}},
        {"messages": str(chat("Tide?", "Low.")).replace("}, {", "}\n {")},
        {"messages": json.dumps({"messages": chat("Tide?", "Low.")})},
    ],
)
def test_other_shapes_of_a_chat(row):
    assert decoded(chat_of(row, chatml())) == [turns("Tide?", "Low.")]


GOOD, BAD = chat("Tide?", "Low."), chat("Tide?", "High.")


@pytest.mark.parametrize(
    "row",
    [
        {"chosen": GOOD, "rejected": BAD},
        {"prompt": GOOD[:1], "chosen": GOOD[1:], "rejected": BAD[1:]},
        {"prompt": "Tide?", "chosen": GOOD, "rejected": BAD, "messages": GOOD},
        {"messages": GOOD, "rejected_response": "High."},
        {"messages": GOOD, "rejected_messages": BAD},
        {"query": "Tide?", "response": "Low.", "rejected_response": "High."},
        {"chosen": json.dumps({"messages": GOOD}), "rejected": json.dumps({"messages": BAD})},
        {"chosen": str(GOOD), "rejected": str(BAD)},
        {"prompt": str(GOOD[:1]), "chosen": str(GOOD[1:]), "rejected": str(BAD[1:])},
        {"input": {"messages": GOOD[:1], "tools": []}, "preferred_output": GOOD[1:], "non_preferred_output": BAD[1:]},
    ],
)
def test_every_layout_of_a_pair(row):
    data = PreferenceDataModule([row], chatml())
    assert decoded(data) == [turns("Tide?", "Low."), turns("Tide?", "High.")]
    assert trained(data) == ["Low.<|im_end|>", "High.<|im_end|>"]


def test_an_answer_that_is_json_stays_text_and_a_broken_chat_is_refused():
    rows = [{"question": "As JSON?", "chosen": '[{"port": "Elm"}]', "rejected": '{"role": "pilot", "content": 1}'}]
    assert trained(PreferenceDataModule(rows, chatml())) == [
        f"{rows[0][side]}<|im_end|>" for side in ("chosen", "rejected")
    ]
    with pytest.raises(DataError, match="could not be read as JSON"):
        PreferenceDataModule([{"chosen": json.dumps(GOOD)[:-9], "rejected": json.dumps(BAD)}], chatml()).setup()


def test_stepwise_rows_are_refused():
    row = {"prompt": "2+2?", "completions": ["2+2=4.", "So 5."], "labels": [True, False]}
    with pytest.raises(DataError, match=r'no column holds "completion".*"completions", "labels"'):
        InstructionDataModule([row], chatml()).setup()


def test_degenerate_chats_are_dropped_and_counted(log):
    rows = [chat("", ""), chat("Tide?", " "), chat("", "Low."), chat("Hi", "", "Tide?", "Low.")]
    assert trained(ChatDataModule([{"messages": row} for row in rows], chatml())) == ["Low.<|im_end|>"]
    assert "cut: 1 (an empty answer is not trained); dropped: 2 (empty answer); dropped: 1 (empty prompt)" in log[1]


def test_pairs_that_end_up_equal_are_dropped_and_counted(log):
    trailing = {"chosen": [*GOOD, user("Thanks.")], "rejected": [*GOOD, user("Wrong.")]}
    unshown = {"chosen": GOOD, "rejected": [GOOD[0], GOOD[1] | {"mood": "cross"}]}
    assert len(examples(PreferenceDataModule([trailing, unshown, {"chosen": GOOD, "rejected": BAD}], chatml()))) == 1
    assert "dropped: 2 (chosen and rejected are the same)" in log[1]

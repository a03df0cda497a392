"""In every task, a column or key that is added to a valid row is read, refused or reported."""

import copy
import itertools
import random
import string

import pytest
from PIL import Image

import litfeed
from litfeed import DataError
from litfeed.inspection import inspect
from litfeed.layouts import columns
from tests.datamodules.test_vision_chat import llava
from tests.helpers import WORDS, chat, examples
from tests.layouts.reading import advice, assistant, chatml, qwen, user

FACT = {"prompt": "{} is in", "subject": "Elm", "target_new": {"str": "Peru"}}
CALLING = [user("Tide?"), assistant("", tool_calls=[{"function": {"name": "tide", "arguments": {"port": "Elm"}}}])]
ROWS = [
    ("Chat", {"messages": chat("Tide?", "Low.")}),
    ("Chat", {"prompt": [user("Tide?")], "completion": [assistant("Low.")]}),
    ("VisionChat", {"messages": chat("<image>What?", "Red"), "images": ["red.png"]}),
    ("Instruction", {"instruction": "Tide?", "output": "Low."}),
    ("Instruction", {"prompt": [user("Tide?")], "completion": [assistant("Low.")]}),
    ("Preference", {"question": "Tide?", "chosen": "Low.", "rejected": "High."}),
    ("Preference", {"chosen": chat("Tide?", "Low."), "rejected": chat("Tide?", "High.")}),
    ("Preference", {"messages": chat("Tide?", "Low."), "label": True}),
    ("Text", {"text": "the tide"}),
    ("Text", {"input_ids": [5, 6, 7]}),
    ("Calibration", {"text": "the tide"}),
    ("Calibration", {"messages": chat("Tide?", "Low.")}),
    ("Classification", {"text": "the tide", "label": "a"}),
    ("TokenClassification", {"tokens": ["the", "tide"], "tags": ["a", "b"]}),
    ("Seq2Seq", {"source": "the tide", "target": "Low."}),
    ("Editor", {"editor": "the tide", "target": "Low."}),
    ("WikipediaEditor", {"text": " ".join(WORDS * 6)}),
    ("CounterFact", {"requested_rewrite": FACT, "generation_prompts": ["Elm is in"]}),
]
CHAT_ROWS = [(task, row) for task, row in ROWS if {"messages", "completion"} & row.keys() or "chosen" in list(row)[:1]]
SCHEMAS = [value for value in vars(columns).values() if isinstance(value, columns.Schema)]
KNOWN_NAMES = sorted({name for schema in SCHEMAS for name in (*schema.names, *schema.meanings)})


@pytest.fixture(autouse=True)
def _picture(_own_folders):
    Image.new("RGB", (8, 8), "red").save("red.png")


def make(task, rows, tokenizer=None, **options):
    if "Classification" in task:
        options.setdefault("label_names", ["a", "b"])
    tokenizer = llava() if task == "VisionChat" else tokenizer or chatml()
    return getattr(litfeed, f"{task}DataModule")(rows, tokenizer, **options)


def all_text(data):
    columns = [ids for example in examples(data) for name, ids in example.items() if name.endswith(("_ids", "labels"))]
    sequences = [[token for token in ids if token >= 0] for ids in columns if isinstance(ids, list)]
    return " ".join(data.engine.tokenizer.batch_decode(sequences))


def unknown_name(rng):
    return "x" + "".join(rng.choices(string.ascii_lowercase, k=7))


def prose(rng):
    return " ".join([*rng.choices(WORDS, k=6), unknown_name(rng)])


def messages_of(row):
    lists = [value for value in row.values() if isinstance(value, list) and isinstance(value[0], dict)]
    return list(itertools.chain(*lists))


@pytest.mark.parametrize(("task", "row"), ROWS)
def test_a_column_of_prose_is_read_refused_or_reported(task, row, log):
    rng = random.Random(f"{task} {list(row)}")
    for name in [unknown_name(rng), "context", "history", *rng.sample(KNOWN_NAMES, 12)]:
        if name in row:
            continue
        text = prose(rng)
        data = make(task, [row | {name: text}])
        try:
            if text in all_text(data):
                continue
        except DataError:
            continue
        assert f'"{name}"' in log[-1].partition("not read:")[2]
        if name.startswith("x"):
            assert "unread_prose" in [finding.kind for finding in inspect(data).findings]


@pytest.mark.parametrize(("task", "row"), ROWS)
def test_a_column_in_one_row_of_many_is_reported(task, row, log):
    rng = random.Random(task)
    rows = [row | {"note": None}] * 30
    rows[rng.randrange(30)] = row | {"note": prose(rng)}
    assert "unread_prose" in [finding.kind for finding in inspect(make(task, rows)).findings]


@pytest.mark.parametrize(("task", "row"), CHAT_ROWS)
def test_an_unknown_message_flag_is_refused(task, row):
    rng = random.Random(f"{task} {list(row)}")
    for value in (False, True, 0, 0.5, "false", [0, 1]):
        changed, name = copy.deepcopy(row), unknown_name(rng)
        rng.choice(messages_of(changed))[name] = value
        with pytest.raises(DataError, match=f'unknown key "{name}"') as error:
            make(task, [changed]).setup()
        lifted = make(task, [changed], ignore_columns=advice(error.value, "ignore_columns"))
        assert examples(lifted) == examples(make(task, [row]))


@pytest.mark.parametrize(("task", "row"), CHAT_ROWS)
def test_an_unknown_key_of_a_tool_call_is_refused(task, row):
    rng = random.Random(f"{task} {list(row)}")
    for value in ({"port": "Elm"}, "Elm", 0, False):
        changed, name = copy.deepcopy(row), unknown_name(rng)
        [call] = calls = copy.deepcopy(CALLING[1]["tool_calls"])
        rng.choice([call, call["function"]])[name] = value
        messages_of(changed)[-1]["tool_calls"] = calls
        with pytest.raises(DataError, match=f'tool call with the unknown key "{name}"'):
            make(task, [changed], qwen()).setup()


@pytest.mark.parametrize(
    ("task", "schema", "fixed"),
    [
        ("Instruction", columns.INSTRUCTION, {"output": "Low."}),
        ("Chat", columns.CHAT, {"output": "Low."}),
        ("Preference", columns.PREFERENCE, {"chosen": "Low.", "rejected": "High."}),
        ("Text", columns.TEXT, {}),
        ("Calibration", columns.CALIBRATION, {}),
        ("Classification", columns.CLASSIFICATION, {"label": "a"}),
        ("Seq2Seq", columns.SEQ2SEQ, {"target": "Low."}),
        ("Editor", columns.EDITOR, {"target": "Low."}),
    ],
)
def test_following_a_suggestion_for_columns_loses_no_text(task, schema, fixed):
    rng, followed = random.Random(task), 0
    names = {name for field in schema.texts for name in (field, *schema.fields[field])} - fixed.keys()
    names = sorted(names | {"context", "passage", "story", "body"})
    for _ in range(60):
        texts = {name: prose(rng) for name in rng.sample(names, rng.randint(1, 3))}
        suggested, data = None, None
        for _ in range(5):
            try:
                (data := make(task, [texts | fixed], columns=suggested)).setup()
                break
            except DataError as error:
                again, data = advice(error, "columns"), None
                if again is None or "<column>" in again.values():
                    break
                assert again != suggested, str(error)
                suggested = again
        else:
            pytest.fail(f"The suggestions for {list(texts)} never end.")
        if data is not None and suggested is not None:
            followed += 1
            text, findings = all_text(data), inspect(data).findings
            reported = " ".join(finding.message for finding in findings if finding.kind == "unread_prose")
            lost = {name for name in texts if texts[name] not in text}
            assert all(f'"{name}"' in reported for name in lost), (list(texts), suggested)
            assert lost.isdisjoint(columns.columns_in(suggested))
            # An unknown column may be anything, and calibration takes one of the formats that a row fits.
            assert lost <= {"body"} or task == "Calibration", (list(texts), suggested)
    assert followed >= 3

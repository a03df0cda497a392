"""Every column of a row is read, refused or named."""

import json
from pathlib import Path

import pytest

import litfeed
from litfeed import (
    CalibrationDataModule,
    ChatDataModule,
    ClassificationDataModule,
    DataError,
    InstructionDataModule,
    PreferenceDataModule,
    Seq2SeqDataModule,
    Source,
    TextDataModule,
)
from litfeed.inspection import inspect
from litfeed.layouts import columns, messages, missing
from tests.helpers import ROOT, chat, examples, write_jsonl
from tests.layouts.reading import advice, assistant, bare, chatml, decoded, trained, turns, user
from tests.supervised import bert

NAN = float("nan")
DOLLY = {"instruction": "When did the mill open?", "context": "It opened in 1871.", "response": "1871."}
TREES = {"instruction": "Another?", "output": "The ash.", "history": [["Name a tree.", "The rowan."]]}


@pytest.mark.parametrize("task", [InstructionDataModule, ChatDataModule])
def test_a_context_is_the_input(task):
    data = task([DOLLY, DOLLY | {"context": ""}], chatml())
    question = "When did the mill open?"
    assert decoded(data) == [turns(f"{question}\n\nInput:\nIt opened in 1871.", "1871."), turns(question, "1871.")]


def test_a_context_follows_the_input_and_is_not_given_twice():
    rows = [DOLLY | {"input": "Be exact."}, DOLLY | {"input": DOLLY["context"]}, DOLLY | {"context": ["One.", "Two."]}]
    inputs = [
        text.split("### Input:\n")[1].split("\n\n###")[0] for text in decoded(InstructionDataModule(rows, bare()))
    ]
    assert inputs == ["Be exact.\n\nIt opened in 1871.", "It opened in 1871.", "One.\n\nTwo."]


@pytest.mark.parametrize(
    "history",
    [TREES["history"], json.dumps(TREES["history"]), str(TREES["history"]), chat("Name a tree.", "The rowan.")],
)
def test_history_gives_earlier_turns(history):
    data = InstructionDataModule([TREES | {"history": history}], chatml())
    assert decoded(data) == [turns("Name a tree.", "The rowan.", "Another?", "The ash.")]
    assert trained(data) == ["The rowan.<|im_end|>", "The ash.<|im_end|>"]


def test_history_that_the_question_quotes_is_kept():
    row = {"history": [["Hi", "Hello"]], "instruction": "Hi again. Why say Hello?", "output": "Habit."}
    assert decoded(InstructionDataModule([row], chatml())) == [turns("Hi", "Hello", row["instruction"], "Habit.")]


def test_the_answer_beside_an_open_chat_is_not_left_out():
    rows = [{"messages": chat("Hi", "Hello", "Tide?"), "response": "Low."}]
    with pytest.raises(DataError, match="holds the answer to the chat's last message") as error:
        ChatDataModule(rows, chatml()).setup()
    assert trained(ChatDataModule(rows, chatml(), columns=advice(error.value, "columns"))) == ["Low.<|im_end|>"]
    assert len(examples(ChatDataModule(predict_source=rows, tokenizer=chatml()), "predict")) == 1


def test_of_two_columns_for_a_field_the_advice_ignores_the_less_likely():
    for task, row, ignored in (
        (ClassificationDataModule, {"text": "tide", "score": 0.9, "label": "up"}, ["score"]),
        (Seq2SeqDataModule, {"source": "web", "question": "When is the tide?", "answer": "Noon."}, ["source"]),
    ):
        with pytest.raises(DataError, match="could be the field") as error:
            task([row], bert()).setup()
        assert advice(error.value, "ignore_columns") == ignored


def test_no_column_is_suggested_for_an_answer():
    with pytest.raises(DataError) as error:
        InstructionDataModule([{"question": "a", "support": "It is low at noon.", "correct": "noon"}], bare()).setup()
    assert advice(error.value, "columns") == {"completion": "<column>"}


def test_doubtful_readings_are_named(log):
    rows = [{"text": "['a', 'b']", "text_pair": pair, "category": name} for pair, name in (("c", "x"), (None, "y"))]
    ClassificationDataModule(rows, bert()).setup()
    assert "a pair that lacks one of its texts is kept" in log[1]
    assert '"category" is taken for the field "label"; "text" holds a list or a chat written as text' in log[1]


def test_with_no_template_history_is_context():
    data = InstructionDataModule([TREES], bare(), style="Q: {prompt}\nA: ")
    assert decoded(data) == ["Q: Name a tree.\nA: The rowan.\n\nQ: Another?\nA: The ash.</s>"]
    assert trained(data) == ["The ash.</s>"]


def test_a_style_with_no_place_for_the_input_is_refused():
    with pytest.raises(DataError, match="style has no place for the input") as error:
        InstructionDataModule([DOLLY], bare(), style="{prompt} ").setup()
    data = InstructionDataModule(
        [DOLLY], bare(), style="{prompt} ", ignore_columns=advice(error.value, "ignore_columns")
    )
    assert decoded(data) == ["When did the mill open? 1871.</s>"]


def test_open_orca():
    row = {"id": "niv.1", "system_prompt": "Be brief.", "question": "Tide?", "response": "Low."}
    expected = "<|im_start|>system\nBe brief.<|im_end|>\n" + turns("Tide?", "Low.")
    assert decoded(InstructionDataModule([row], chatml())) == [expected]


@pytest.mark.parametrize("names", [("question", "answer"), ("query", "response"), ("input", "output")])
def test_a_question_does_not_run_into_its_answer(names):
    rows = [dict(zip(names, ("2+2?", "Four."), strict=True))]
    assert decoded(InstructionDataModule(rows, chatml())) == [turns("2+2?", "Four.")]
    assert decoded(InstructionDataModule(rows, bare())) == ["2+2?\nFour.</s>"]
    assert decoded(InstructionDataModule(rows, chatml(), separator=" ")) == ["2+2? Four.</s>"]


def test_a_question_does_not_run_into_a_pair_of_answers():
    rows = [{"question": "2+2?", "chosen": "Four.", "rejected": "Five."}]
    assert decoded(PreferenceDataModule(rows, chatml())) == [turns("2+2?", "Four."), turns("2+2?", "Five.")]
    assert decoded(PreferenceDataModule(rows, bare())) == ["2+2?\nFour.</s>", "2+2?\nFive.</s>"]


def test_a_prompt_stays_as_written(log):
    assert decoded(InstructionDataModule([{"prompt": "2+2=", "completion": "4"}], chatml())) == ["2+2=4</s>"]
    assert "each prompt runs into its answer, as written" in log[-1]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"question": "tide", "passage": "sand", "label": 1}, "tide [SEP] sand"),
        ({"question": "tide", "sentence": "sand", "label": 1}, "tide [SEP] sand"),
        ({"question": "tide", "passage": "sand", "answer": True}, "tide [SEP] sand"),
        ({"premise": "tide", "hypothesis": "sand", "label": 1, "idx": 0}, "tide [SEP] sand"),
        ({"claim": "tide", "evidence": ["sand", "rocks"], "label": 1}, "tide [SEP] sand rocks"),
        (
            {"premise": "tide", "question": "a", "choice1": "sand", "choice2": "wall", "label": 1},
            "tide a [SEP] sand wall",
        ),
        ({"paragraph": "tide", "question": "sand", "answer": "wall", "label": 1}, "tide [SEP] sand wall"),
        ({"word": "a", "sentence1": "tide", "sentence2": "sand", "start1": 0, "label": 1}, "a tide [SEP] sand"),
        ({"text": "tide", "span1_text": "sand", "span2_text": "wall", "label": 1}, "tide [SEP] sand wall"),
        ({"Quality": 1, "#1 ID": 7, "#1 String": "tide", "#2 String": "sand"}, "tide [SEP] sand"),
        ({"title": "tide", "content": "sand", "label": 1}, "tide [SEP] sand"),
    ],
)
def test_published_pairs_keep_every_text(row, expected):
    data = ClassificationDataModule([row], bert(), label_names=["false", "true"])
    assert decoded(data) == [f"[CLS] {expected} [SEP]"]
    assert examples(data)[0]["labels"] == 1


def test_helpsteer_asks_for_its_label():
    rows = [{"prompt": "tide", "response": "sand", "helpfulness": n, "verbosity": 1} for n in (3, 4)]
    with pytest.raises(DataError, match=r'no label column among .*"helpfulness"') as error:
        ClassificationDataModule(rows, bert()).setup()
    assert advice(error.value, "columns") == {"label": "<column>"}
    data = ClassificationDataModule(rows, bert(), columns={"label": "helpfulness"})
    assert decoded(data) == ["[CLS] tide [SEP] sand [SEP]"] * 2


@pytest.mark.parametrize("answer", [{"answer": "Elm"}, {"answers": {"text": ["Elm", "Elm"], "answer_start": [3, 3]}}])
def test_seq2seq_reads_question_and_context(answer):
    data = Seq2SeqDataModule([{"question": "Where?", "context": "At Elm.", **answer}], bare())
    assert (decoded(data), decoded(data, "labels")) == (["Where?\n\nAt Elm."], ["Elm"])


def test_the_advice_for_translations_works():
    rows = [{"translation": {"de": "Ebbe", "en": "ebb"}}]
    with pytest.raises(DataError, match="which way to translate") as error:
        Seq2SeqDataModule(rows, bare()).setup()
    data = Seq2SeqDataModule(rows, bare(), columns=advice(error.value, "columns"))
    assert (decoded(data), decoded(data, "labels")) == (["Ebbe"], ["ebb"])


def test_squad_as_published():
    questions = [{"id": n, "question": f"Q{n}?", "answers": [{"text": f"A{n}", "answer_start": 0}]} for n in range(3)]
    article = {"title": "Mills", "paragraphs": [{"context": "It opened.", "qas": questions}]}
    Path("squad.json").write_text(json.dumps({"version": "1.1", "data": [article]}))
    data = InstructionDataModule("squad.json", chatml(), val_size=1, shuffle_split=False)
    assert decoded(data) == [turns(f"Q{n}?\n\nInput:\nIt opened.", f"A{n}") for n in range(2)]


@pytest.mark.parametrize("indent", [None, 2])
def test_rows_under_one_key(indent, log):
    Path("a.json").write_text(
        json.dumps({"version": "1.0", "data": [{"text": "tide"}, {"text": "sand"}]}, indent=indent)
    )
    assert decoded(TextDataModule("a.json", bare())) == ["tide</s>sand</s>"]
    assert log[-1] == 'litfeed: a.json: not read: "version"; the rows are those under "data"'


def test_rows_under_two_keys_are_refused():
    Path("a.json").write_text(json.dumps({"train": [{"text": "tide"}], "test": [{"text": "sand"}]}))
    with pytest.raises(DataError, match='rows under "train" and under "test"') as error:
        TextDataModule("a.json", bare()).setup()
    data = TextDataModule("a.json", bare(), ignore_columns=advice(error.value, "ignore_columns"))
    assert decoded(data) == ["tide</s>"]


def test_self_instruct():
    row = {"instruction": "Add.", "instances": [{"input": "1 1", "output": "2"}, {"input": "", "output": "What?"}]}
    assert decoded(InstructionDataModule([row], chatml())) == [
        turns("Add.\n\nInput:\n1 1", "2"),
        turns("Add.", "What?"),
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"id": "identity_0", "conversations": chat("Tide?", "Low.")},
        {"source": "web", "dialog": chat("Tide?", "Low.")},
        {"dialog": json.dumps(chat("Tide?", "Low."))},
        {"version": "1.0", "data": ["the tide comes in twice"]},
        {"doc_id": "a1", "year": 1871},
    ],
)
def test_text_does_not_guess_the_wrong_column(row):
    with pytest.raises(DataError, match='no column holds "text"'):
        TextDataModule([row], bare()).setup()


def test_a_guess_is_named(log):
    assert decoded(TextDataModule([{"id": "a1", "body": "tide"}], bare())) == ["tide</s>"]
    assert log[-1] == 'litfeed: inline: not read: "id"; "body" is taken for the field "text"'


def test_the_named_column_wins_over_old_ids():
    rows = [{"text": "tide", "input_ids": bare().encode("sand")}]
    assert decoded(TextDataModule(rows, bare(), columns={"text": "text"})) == ["tide</s>"]


@pytest.mark.parametrize(
    ("task", "row"),
    [
        (ChatDataModule, {"messages": chat("<image>What?", "Red")}),
        (PreferenceDataModule, {"prompt": [user("<image>What?")], "chosen": "Red", "rejected": "Blue"}),
        (CalibrationDataModule, {"messages": chat("<image>What?", "Red")}),
        (InstructionDataModule, {"question": "<image>What?", "answer": "Red"}),
    ],
)
def test_images_are_refused_until_they_are_ignored(task, row):
    with pytest.raises(DataError, match=r'"images" holds images.*VisionChatDataModule.*ignore_columns=."images"'):
        task([row | {"images": ["red.png"]}], chatml()).setup()
    expected = decoded(task([row], chatml()))
    assert decoded(task([row | {"images": []}], chatml())) == expected
    assert decoded(task([row | {"images": ["red.png"]}], chatml(), ignore_columns=["Images"])) == expected
    assert decoded(task(Source([row | {"images": ["red.png"]}], ignore_columns=["images"]), chatml())) == expected


@pytest.mark.parametrize("flag", [{"label": False}, {"kto_tag": False}, {"weight": 0}, {"train": "false"}])
def test_a_row_marked_as_not_to_be_trained_is_refused(flag):
    with pytest.raises(DataError, match="holds a flag or weight for training"):
        InstructionDataModule([DOLLY | flag], chatml()).setup()


def test_columns_cannot_name_a_field_that_the_row_has_no_place_for():
    rows = [{"messages": [user("Tide?")], "notes": "It is noon.", "reply": "Low."}]
    with pytest.raises(DataError, match='columns sets "context", which is not read in rows of "messages"'):
        ChatDataModule(rows, chatml(), columns={"context": "notes"}).setup()
    data = ChatDataModule(rows, chatml(), columns={"context": "notes", "completion": "reply"})
    assert decoded(data) == [turns("Tide?\n\nInput:\nIt is noon.", "Low.")]


def test_ignoring_a_column_changes_the_entry():
    with_context = decoded(InstructionDataModule([DOLLY], chatml()))
    without = decoded(InstructionDataModule([DOLLY], chatml(), ignore_columns=["context"]))
    assert without == [turns(DOLLY["instruction"], "1871.")] != with_context


@pytest.mark.parametrize(
    ("task", "row", "optional"),
    [
        (
            "InstructionDataModule",
            {"instruction": "Say hi.", "output": "Hi."},
            ["input", "system", "context", "history"],
        ),
        ("ChatDataModule", {"messages": chat("Say hi.", "Hi.")}, ["system", "tools", "images"]),
        ("PreferenceDataModule", {"question": "a", "chosen": "b", "rejected": "c"}, ["input", "system"]),
        ("TextDataModule", {"text": "tide"}, ["input_ids"]),
        ("CalibrationDataModule", {"text": "tide"}, ["messages", "prompt"]),
        ("Seq2SeqDataModule", {"source": "tide", "target": "sand"}, ["context"]),
        ("ClassificationDataModule", {"text": "tide", "label": "a"}, ["text_pair"]),
        ("TokenClassificationDataModule", {"tokens": ["tide"], "tags": ["a"]}, []),
        ("EditorDataModule", {"editor": "tide", "target": "sand"}, []),
    ],
)
@pytest.mark.parametrize("gap", [NAN, None, ""])
def test_nan_null_and_an_empty_cell_all_mean_missing(task, row, optional, gap, log):
    options = {"label_names": ["a", "b"]} if "Classification" in task else {}
    rows = [row | dict.fromkeys(optional, gap), *(row | {name: gap} for name in row)]
    found = examples(getattr(litfeed, task)(write_jsonl("rows.jsonl", rows), chatml(), **options))
    counted = sum(int(part.split()[0]) for part in log[1].split("dropped: ")[1:])
    assert found == examples(getattr(litfeed, task)([row], chatml(), **options))
    assert counted == len(row)


def test_inspect_warns_of_unread_prose_but_not_of_repeats():
    def warnings(task, row):
        return [finding.message for finding in inspect(task([row], chatml())).findings if finding.level != "note"]

    [warning] = warnings(InstructionDataModule, DOLLY | {"hint": "Look at the sign over the door.", "id": 7})
    assert 'text that is not read, in "hint"' in warning
    alpaca = {
        "instruction": "Name the tallest of these trees.",
        "input": "ash, elm",
        "output": "The elm is the tallest.",
    }
    assert not warnings(InstructionDataModule, alpaca | {"text": "Below is a task. " + " ### ".join(alpaca.values())})
    question = "When is the tide at its lowest?"
    good, bad = [user(question), assistant("It is lowest at noon.")], [user(question), assistant("I do not know that.")]
    ultrafeedback = {"prompt": question, "prompt_id": "a1", "chosen": good, "rejected": bad, "messages": good}
    assert not warnings(PreferenceDataModule, ultrafeedback | {"score_chosen": 8.5})


def test_the_docs_list_every_name():
    page = (ROOT / "docs/layouts.md").read_text()
    schemas = [value for value in vars(columns).values() if isinstance(value, columns.Schema)]
    names = {name for schema in schemas for name in (*schema.names, *schema.meanings)} | set(columns.LIKELY_CONTEXTS)
    tables = [
        "ROLES",
        "ROLE_KEYS",
        "CONTENT_KEYS",
        "REASONING_KEYS",
        "TRAIN_FLAGS",
        "CONTENT_PART_KINDS",
        "ARGUMENT_KEYS",
    ]
    names |= {name for table in tables for name in getattr(messages, table)}
    names |= {*missing.GAP_WORDS, *missing.NO_LABEL_WORDS, *missing.NO_LABEL_NUMBERS}
    assert sorted(name for name in names if f"`{name}`" not in page.lower()) == []

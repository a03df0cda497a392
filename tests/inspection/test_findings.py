"""Each kind of fault is planted in a small file, and the audit must name it and its line."""

import json

import pytest

import litfeed
from litfeed import ChatDataModule, DataError, InstructionDataModule, Source, TextDataModule
from litfeed.events import Drop
from litfeed.inspection import inspect
from litfeed.samplers import RandomSampler
from tests import helpers
from tests.helpers import chat, instruction_rows, tiny_tokenizer, write_jsonl

LONG = "the tide " * 100


def lines(report, kind, level="warning"):
    (finding,) = [finding for finding in report.findings if finding.kind == kind]
    assert finding.level == level
    return [place.where for place in finding.places]


def message(report, kind):
    return next(finding.message for finding in report.findings if finding.kind == kind)


def instructions(rows, **options):
    return InstructionDataModule(write_jsonl("rows.jsonl", rows), tiny_tokenizer(), **options)


def test_sound_data_has_no_finding():
    report = inspect(instructions(instruction_rows(40), val_size=5, test_size=5, max_tokens=256))
    assert report.ok
    assert "No fault was found." in str(report)


def test_faults_of_rows_are_named_together(tmp_path):
    rows = [
        {"messages": chat("wave", "sand")},
        {"messages": [{"role": "bot", "content": "wall"}]},
        {"messages": chat("rocks")},
        {"messages": chat(LONG, "day")},
        {"messages": chat("tide", "day", "again", LONG)},
        {"messages": chat("wave", "sand")},
        {"messages": chat("harbour", "wall")},
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + "{broken\n")
    data = ChatDataModule("chats.jsonl", tiny_tokenizer(), val_source=write_jsonl("val.jsonl", rows[6:]), max_length=64)
    report = inspect(data)

    assert 'chats.jsonl, line 2: message 1 has role "bot"' in message(report, "stops_training")
    assert lines(report, "bad") == ["chats.jsonl, line 2", "chats.jsonl, line 8"]
    assert lines(report, "cut") == ["chats.jsonl, line 5"]
    assert lines(report, "duplicates") == ["chats.jsonl, line 6"]
    assert lines(report, "leak") == ["chats.jsonl, line 7"]
    read = report.inputs[0]
    assert {cause.cause: cause.places[0].where for cause in read.causes if cause.fate == "dropped"} == {
        "no assistant turn to train": "chats.jsonl, line 3",
        "longer than max_length=64": "chats.jsonl, line 4",
    }
    assert (read.read, read.used, read.bad, read.dropped, read.cut) == (8, 4, 2, 2, 1)
    train = report.splits[0]
    assert (train.rows, train.dropped, train.cut, train.duplicates, train.also_in) == (4, 1, 1, 1, {"validation": 1})
    with pytest.raises(DataError, match="line 2"):  # the audit's lenience stays with the audit
        data.setup("fit")


def test_a_truncated_answer_has_no_stop_token():
    rows = [*instruction_rows(3, most=3), {"prompt": "wave", "completion": LONG}]
    report = inspect(instructions(rows, max_length=40, overflow="truncate"))
    assert lines(report, "no_stop_token") == ["rows.jsonl, line 4"]


def test_a_template_that_multiplies_tokens():
    forgetful = helpers.CHATML.replace(
        "{{ m.content }}", "{{ m.content }}{{ ' now' if loop.last and m.role == 'user' }}"
    )
    rows = [{"messages": chat("tide", "day", "wave", "sand", "rocks", "wall")}]
    report = inspect(ChatDataModule(rows, tiny_tokenizer(template=forgetful)))
    assert 'history="single"' in message(report, "split_turns")
    assert not report.ok


def test_a_template_that_hides_the_tools():
    rows = [{"messages": chat("tide", "day"), "tools": [{"type": "function", "function": {"name": "look"}}]}]
    assert lines(inspect(ChatDataModule(write_jsonl("c.jsonl", rows), tiny_tokenizer())), "kept") == ["c.jsonl, line 1"]


def test_a_doubled_bos():
    template = "{{ bos_token }}{{ bos_token }}" + helpers.CHATML
    source = write_jsonl("c.jsonl", [{"messages": chat("tide", "day")}])
    report = inspect(ChatDataModule(source, tiny_tokenizer(sentencepiece=True, template=template)))
    assert lines(report, "doubled_bos") == ["c.jsonl, line 1"]


def test_an_example_with_nothing_to_train():
    rows = [{"input_ids": [5, 6, 7], "labels": [5, 6, 7]}, {"input_ids": [8, 9], "labels": [-100, -100]}]
    report = inspect(TextDataModule(write_jsonl("ids.jsonl", rows), tiny_tokenizer()))
    assert lines(report, "nothing_trained") == ["ids.jsonl, line 2"]


def test_examples_beyond_the_models_limit():
    data = instructions([*instruction_rows(2, most=3), {"prompt": "wave", "completion": LONG}], max_length=4096)
    data.tokenizer.model_max_length = 64
    assert lines(inspect(data), "beyond_model") == ["rows.jsonl, line 3"]


def test_faults_of_classes():
    rows = [{"text": "the tide", "label": "sea"}, {"text": "🌊 🌊", "label": "sea"}]
    source, bert = write_jsonl("rows.jsonl", rows), helpers.tokenizer(helpers.BERT)
    report = inspect(litfeed.ClassificationDataModule(source, bert, label_names=["sea", "land"]))
    assert report.labels == {"train": {"sea": 2, "land": 0}}
    assert '"land"' in message(report, "unseen_label")
    assert "same label" in message(report, "one_label")
    assert lines(report, "unknown_tokens") == ["rows.jsonl, line 2"]


def test_a_small_source_that_a_mixture_wears_out():
    sources = [Source(write_jsonl(f"s{n}.jsonl", instruction_rows(n, seed=n)), weight=1) for n in (100, 4)]
    report = inspect(InstructionDataModule(sources, tiny_tokenizer()))
    large, small = report.splits
    assert (large.share, small.share) == (0.5, 0.5)
    assert small.repeats == pytest.approx((large.tokens + small.tokens) / 2 / small.tokens)
    assert f"s4 {small.repeats:.1f} times" in message(report, "repeats")


def test_wasteful_batching_is_a_note():
    rows = [*instruction_rows(60, most=2), *({"prompt": str(n), "completion": LONG} for n in range(8))]
    report = inspect(instructions(rows, sampler=RandomSampler(8)))
    assert "PackingSampler" in message(report, "padding")
    assert report.ok


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "would lose"),
        ({"overflow": "error"}, "rows.jsonl, line 4: the example has"),
        ({"max_length": 2}, "every example is longer"),
        ({"max_length": 64, "val_size": 0.0001}, "validation split is empty"),
        ({"max_length": 4096, "max_tokens": 8}, "max_tokens is 8"),
        ({"max_length": 64, "val_source": "rosw.jsonl"}, "rosw.jsonl does not exist"),
    ],
)
def test_what_would_stop_training_is_reported(options, words):
    data = instructions([*instruction_rows(3, most=3), {"prompt": "wave", "completion": LONG}], **options)
    data.tokenizer.model_max_length = 64
    report = inspect(data)
    assert report.findings[0].level == "error"
    assert words in report.findings[0].message
    assert report.inputs[0].read == 4


def test_each_cause_has_a_code_and_its_wording_decides_nothing():
    def transform(row):
        if row["prompt"] == "sand":
            raise Drop("left out by the transform", "too_sandy")
        return None if row["prompt"] == "rocks" else row

    rows = [{"prompt": prompt, "completion": " day"} for prompt in ("wave", "sand", "rocks", LONG)]
    report = inspect(instructions(rows, transform=transform, max_length=40))
    causes = json.loads(report.to_json())["inputs"][0]["causes"]
    assert {cause["code"]: cause["places"][0]["row"] for cause in causes} == {
        "too_sandy": 1,
        "transform": 2,
        "too_long": 3,
    }
    levels = {finding.places[0].row: finding.level for finding in report.findings if finding.kind == "dropped"}
    assert levels == {1: "warning", 2: "note", 3: "warning"}


def test_only_the_options_at_fault_are_relaxed():
    rows = [*instruction_rows(9, most=3), {"prompt": "wave"}, {"prompt": "wave", "completion": LONG}]
    validation = write_jsonl("val.jsonl", instruction_rows(2, most=3, seed=1))
    report = inspect(instructions(rows, max_length=64, overflow="error", val_source=validation, test_size=0.0001))
    bad, too_long, empty = [finding.message for finding in report.findings if finding.level == "error"]
    assert "line 10" in bad
    assert "line 11" in too_long
    assert "test split is empty" in empty
    assert [(each.split, each.rows) for each in report.splits] == [("train", 9), ("validation", 2)]


def test_data_with_no_sound_row_is_an_error():
    with pytest.raises(DataError, match=r'rows\.jsonl, line 1: no column holds "completion"'):
        inspect(instructions([{"prompt": "wave"}]))


def test_the_head_and_tail_of_a_lone_document_are_no_leak(tmp_path):
    (tmp_path / "book.txt").write_text(LONG)
    assert inspect(TextDataModule("book.txt", tiny_tokenizer(), max_length=16, val_size=0.2)).ok

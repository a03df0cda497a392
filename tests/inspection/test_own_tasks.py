"""Tasks that a user writes, whose columns have any names and kinds, and columns that are kept from the rows."""

import html
import json

import numpy as np
import pytest

from litfeed import DataModule, Encoder, InstructionDataModule
from litfeed.inspection import inspect
from litfeed.kinds import Bytes, FixedArray, PerToken, Scalar, Text, Tokens
from tests.helpers import tiny_tokenizer

MARKUP = "<b>[red]tide[/b]</b> \x1b[2J"
ROWS = [{"query": "the tide " * count, "answer": "day", "title": f"{count} {MARKUP}"} for count in range(1, 9)]
LONG_ANSWER = {"query": "wave", "answer": "sand " * 40, "title": "title " * 500}


class Distillation(Encoder):
    fields = {"query": (), "answer": (), "title": ()}
    outputs = {"query": Tokens(), "answer": Tokens(max_length=16), "logits": PerToken("answer"), "title": Text()}

    def encode_row(self, record):
        query, answer = (self.tokenizer.encode(record[name], add_special_tokens=False) for name in ("query", "answer"))
        logits = np.ones((len(answer), 5), np.float16)
        return {"query": query, "answer": answer, "logits": logits, "title": record["title"]}


class Speech(Encoder):
    fields = {"query": ()}
    outputs = {
        "words": Tokens(),
        "voice": FixedArray(),
        "pixels": FixedArray(dtype="uint8"),
        "labels": Scalar(),
        "audio": Bytes(),
    }

    def encode_row(self, record):
        words = self.tokenizer.encode(record["query"], add_special_tokens=False)
        voice, pixels = np.zeros((2, 3)), [7] * 4
        return {"words": words, "voice": voice, "pixels": pixels, "labels": 12345678, "audio": b"RIFF\x00\xff"}


class Marks(Encoder):
    """Labels that are known by their kind alone, and a column whose name only looks like a mask's."""

    fields = {"query": ()}
    outputs = {"words": Tokens(), "marks": PerToken("words", pad=-100), "loss_mask": PerToken("words")}

    def encode_row(self, record):
        words = self.tokenizer.encode(record["query"], add_special_tokens=False)
        return {"words": words, "marks": [999] + [-100] * (len(words) - 1), "loss_mask": [0.5] * len(words)}


def own_task(encoder, rows=ROWS, **options):
    return DataModule(rows, tiny_tokenizer(), encoder=encoder, max_length=512, **options)


def texts(example):
    return {name: "".join(piece.text for piece in pieces) for name, pieces in example.columns.items()}


def count_tokens(text):
    return len(tiny_tokenizer().encode(text, add_special_tokens=False))


def test_a_task_without_input_ids():
    data = own_task(Distillation(), [*ROWS, LONG_ANSWER], batch_size=4)
    report, batches = inspect(data), list(data.loader())
    assert texts(report.examples[0]) == {
        "query": "the tide ",
        "answer": "day",
        "logits": f"<float16 array of shape [{count_tokens('day')}, 5]>",
        "title": f"1 {MARKUP}",
    }
    (train,) = report.splits
    assert (train.rows, train.dropped, train.trained_tokens) == (8, 1, None)
    assert train.tokens == sum(count_tokens(row["query"]) + count_tokens(row["answer"]) for row in ROWS)
    assert [finding.message for finding in report.findings if finding.level != "note"] == [
        "1 row of 9 is dropped: answer longer than max_length=16."
    ]
    assert report.lengths.longest == count_tokens(ROWS[-1]["query"])
    assert (report.lengths.limits[-1].rows_dropped, report.lengths.limits[-1].lost) == (0, 0)
    largest = max(batches, key=lambda batch: batch["query"].numel())
    assert report.training.samplers[0].largest_slots == largest["query"].numel() + largest["answer"].numel()
    assert report.training.largest_batch["logits"] == list(largest["logits"].shape)
    assert f"logits 4×{count_tokens('day')}×5" in str(report)


def test_text_is_shortened_unless_its_row_is_asked_for():
    data = own_task(Distillation(), [LONG_ANSWER, *ROWS], overflow="truncate")
    title = texts(inspect(data).examples[0])["title"]
    assert "2,600 more characters" in title
    assert len(title) < 500
    (whole,) = inspect(data, rows=[0]).examples
    assert texts(whole)["title"] == LONG_ANSWER["title"]
    assert texts(whole)["logits"] == "<float16 array of shape [16, 5]>"
    assert whole.notes == ["cut: answer longer than max_length=16"]


def test_arrays_and_bytes_are_described_and_not_printed():
    report = inspect(own_task(Speech()))
    assert texts(report.examples[0]) == {
        "words": "the tide ",
        "voice": "<float64 array of shape [2, 3]>",
        "pixels": "<uint8 array of shape [4]>",
        "labels": "12345678",
        "audio": "<6 bytes>",
    }
    assert report.ok
    assert report.labels == {}
    assert not any("RIFF" in form for form in (str(report), report.to_html(), report.to_json()))


def test_labels_are_known_by_their_kind():
    report = inspect(own_task(Marks()))
    assert report.ok
    assert report.splits[0].trained_tokens == len(ROWS)
    example = report.examples[0]
    assert [piece.tag for piece in example.columns["words"] if piece.trained] == ["999"]
    assert texts(example)["loss_mask"] == f"<float64 array of shape [{count_tokens('the tide ')}]>"


@pytest.mark.parametrize(("rows", "split"), [([], "train"), ([0], "train"), ([1], None)])
def test_kept_columns(rows, split):
    kept = {
        "_id": 2**40,
        "score": 0.25,
        "vector": [[1.5, 2.5]] * 3,
        "_note": MARKUP,
        "meta": {"by": "Zoë", "files": [b"RIFF"]},
        "nothing": None,
    }
    source = [{"prompt": "wave", "completion": completion} | kept for completion in (" day", " sand" * 100)]
    data = InstructionDataModule(source, tiny_tokenizer(), keep_columns=list(kept), max_length=32)
    (example,) = inspect(data, rows=rows).examples
    shown = texts(example)
    assert example.split == split
    assert shown.pop("input_ids").startswith("wave")
    assert shown == {
        "_id": "1099511627776",
        "score": "0.25",
        "vector": "<float64 array of shape [3, 2]>",
        "_note": MARKUP,
        "meta": '{"by": "Zoë", "files": ["<4 bytes>"]}',
        "nothing": "null",
    }


def test_a_users_text_and_column_names_stay_text():
    rows = [row | {MARKUP: {"tags": ["<i>"] * 500}} for row in ROWS]
    report = inspect(own_task(Distillation(), rows, keep_columns=[MARKUP]), examples=1)
    escaped = MARKUP.replace("\x1b", r"\x1b")
    text, page = str(report), report.to_html()
    assert text.count(escaped) == page.count(html.escape(escaped)) == 2
    assert "more characters" in texts(report.examples[0])[MARKUP]
    assert "\x1b" not in text + page
    assert not any(tag in page for tag in ("<b>[red]", "<i>"))
    assert json.loads(report.to_json())["examples"][0]["columns"]["title"][0]["text"] == f"1 {MARKUP}"

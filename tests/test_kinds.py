"""An Encoder's declared columns, from the row to the batch."""

import pickle
import random

import numpy as np
import pytest
import torch

from litfeed import DataError, DataModule, Encoder, Source
from litfeed.collators import PaddingCollator
from litfeed.examples import ROW, Examples
from litfeed.kinds import Bytes, FixedArray, Object, PerToken, Scalar, Text, Tokens, VariableArray
from litfeed.samplers import PackingSampler, RandomSampler
from tests.helpers import examples, tiny_tokenizer, write_jsonl

OUTPUTS = {
    "query": Tokens(),
    "answer": Tokens(max_length=6),
    "logits": PerToken("answer", pad=-float("inf"), dtype="float16"),
    "spans": VariableArray(pad=-1),
    "vector": FixedArray(),
    "size": Scalar(),
    "title": Text(),
    "raw": Bytes(),
    "meta": Object(),
}


class Passes(Encoder):
    """Its example is the row."""

    def __init__(self, outputs):
        self.outputs = outputs

    def encode_row(self, record):
        return dict(record)


def row(query, answer, number=0):
    return {
        "query": list(range(1, query + 1)),
        "answer": list(range(11, answer + 11)),
        "logits": [[float(position), number] for position in range(answer)],
        "spans": [[0, number]] * (number % 3),
        "vector": [number, 1],
        "size": number,
        "title": f"né {number}",
        "raw": bytes([0, number % 256]),
        "meta": {"tags": [number, None]},
    }


def make(rows, outputs=OUTPUTS, **options):
    return DataModule(rows, tiny_tokenizer(), encoder=Passes(outputs), **options)


def only_batch(data):
    data.sampler = RandomSampler(100, shuffle=False)
    [batch] = data.loader()
    return {name: value.tolist() if torch.is_tensor(value) else value for name, value in batch.items()}


def test_every_kind_is_padded_in_its_own_way():
    pad, low = tiny_tokenizer().eos_token_id, [-float("inf")] * 2
    assert only_batch(make([row(1, 2, 0), row(3, 1, 1)], collator=PaddingCollator(side="left"))) == {
        "query": [[pad, pad, 1], [1, 2, 3]],
        "query_attention_mask": [[0, 0, 1], [1, 1, 1]],
        "answer": [[11, 12], [pad, 11]],
        "answer_attention_mask": [[1, 1], [0, 1]],
        "logits": [[[0, 0], [1, 0]], [low, [0, 1]]],
        "spans": [[[-1, -1]], [[0, 1]]],
        "vector": [[0, 1], [1, 1]],
        "size": [0, 1],
        "title": ["né 0", "né 1"],
        "raw": [b"\0\0", b"\0\1"],
        "meta": [{"tags": [0, None]}, {"tags": [1, None]}],
    }


def test_each_stream_has_its_own_limit_and_cuts_what_runs_along_it(log):
    rows = [row(9, 2), row(2, 9), row(2, 2)]
    first, second, _ = examples(make(rows, max_length=4, overflow="truncate"))
    assert (len(first["query"]), len(first["logits"])) == (4, 2)
    assert (len(second["query"]), len(second["answer"]), len(second["logits"])) == (2, 6, 6)
    assert "cut: 1 (answer longer than max_length=6); cut: 1 (query longer than max_length=4)" in log[1]
    assert examples(make(rows, max_length=4)) == rows[2:]
    with pytest.raises(DataError, match="row 2: the answer has 9 tokens, more than max_length=6"):
        make(rows, overflow="error").setup()


def test_a_declared_limit_is_not_taken_for_the_tokenizers():
    assert len(examples(make([row(2, 9), row(2, 2)]))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_the_budget_counts_every_stream_and_every_example_comes_back_whole(seed):
    rng = random.Random(seed)
    rows = [row(rng.randint(1, 30), rng.randint(0, 6), number) for number in range(150)]
    data = make([Source(rows[:70]), Source(rows[70:])], max_tokens=120)
    assert examples(data) == rows == data.dataset().to_list()
    batches = list(data.loader())
    assert sorted(size for batch in batches for size in batch["size"].tolist()) == list(range(150))
    assert 90 < max(batch["query"].numel() + batch["answer"].numel() for batch in batches) <= 120
    assert [batch["title"] for batch in pickle.loads(pickle.dumps(data.loader()))] == [b["title"] for b in batches]


def test_lengths_that_happen_to_agree_make_no_column_per_token():
    rows = [{"input_ids": [1, 2, 3], "choices": [7, 8, 9]}]
    data = make(rows, {"choices": VariableArray()}, max_length=2, overflow="truncate")
    assert examples(data) == [{"input_ids": [1, 2], "choices": [7, 8, 9]}]


def test_what_is_inferred_of_undeclared_columns_is_named(log):
    rows = [{"input_ids": [1, 2], "weights": [[0.5], [1.5]], "other_input_ids": [4], "name": "a"}]
    batch = only_batch(make(rows, {}))
    assert (batch["weights"], batch["other_attention_mask"], batch["name"]) == ([[[0.5], [1.5]]], [[1]], ["a"])
    assert '"other_input_ids" is taken for a stream' in log[1] and '"weights" is as long as "input_ids"' in log[1]


def test_arrays_and_tensors_serve_as_lists_do():
    rows = [row(2, 3, 1), row(2, 0, 3)]
    converted = [each | {"logits": np.array(each["logits"]), "query": torch.tensor(each["query"])} for each in rows]
    assert examples(make(converted)) == rows


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": [[0.0, 1.0]]}, '"logits" has 1 values, but "answer" has 2 tokens'),
        ({"logits": [[0.0], [1.0]]}, '"logits" is .*; expected a list of numbers, or of arrays of one shape'),
        ({"query": [1.5]}, '"query" is .*; expected a flat list of token ids'),
        ({"query": [2**40]}, "which holds 1099511627776, and its dtype int32 cannot"),
        ({"logits": [[1e6, 0.0]] * 2}, "which holds 1000000.0, and its dtype float16 cannot"),
        ({"query": "12"}, '"query" is "12"; expected a flat list of token ids'),
        ({"vector": [1]}, '"vector" is .*of the same shape in every example'),
        ({"size": None}, '"size" is None; expected a number'),
        ({"title": 3}, '"title" is 3; expected a string'),
        ({"extra": 1}, "the example has the columns"),
    ],
)
def test_an_example_that_does_not_fit_is_a_bad_row(change, message):
    rows = [row(2, 2), row(2, 2) | change, row(2, 2)]
    with pytest.raises(DataError, match=f"inline, row 2: .*{message}"):
        make(rows).setup()
    assert len(examples(make(rows, max_bad_rows=1))) == 2


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"query": Tokens}, "expected a kind, such as Tokens()"),
        ({"size": PerToken("title")}, '"size" runs along "title", which is no stream'),
        ({"size": Scalar(dtype="bfloat16")}, "expected a dtype"),
        ({"query": Tokens(), "size": PerToken("query", pad=0.5, dtype="int8")}, "cannot hold its pad value"),
        ({"labels": PerToken()}, "would be trained. Give it pad=-100"),
        ({"title": Text()}, "gives no stream of tokens"),
        ({"query": Tokens(), "gone": Text()}, 'row 1: the example has no "gone"'),
        ({"query": Tokens(), "size": PerToken()}, 'runs along "input_ids"'),
    ],
)
def test_a_declaration_that_cannot_work_is_refused(outputs, message):
    with pytest.raises(DataError, match=message):
        make([{"query": [1], "size": [1], "title": "a"}], outputs).setup()


def test_several_streams_are_not_packed():
    class Causal(DataModule):
        causal = True

    rows = [{"input_ids": [1, 2], "other": [3]}]
    data = Causal(rows, tiny_tokenizer(), encoder=Passes({"other": Tokens()}), sampler=PackingSampler(8))
    with pytest.raises(DataError, match="packs input_ids alone"):
        list(data.loader())


@pytest.mark.parametrize(("value", "pad"), [(True, -100), (1, 0.5), (1, -float("inf"))])
def test_a_column_becomes_wide_enough_for_its_pad_value(value, pad):
    rows = [{"input_ids": [1] * n, "x": [value] * n} for n in (1, 2)]
    assert only_batch(make(rows, {"x": PerToken(pad=pad)}))["x"] == [[1, pad], [1, 1]]


def test_an_undeclared_column_is_cut_with_whichever_stream_it_runs_along(log):
    rows = [{"a": [1, 2, 3], "a_attention_mask": [1, 1, 1], "labels": [4, 5, 6]}]
    batch = only_batch(make(rows, {"a": Tokens()}, max_length=2, overflow="truncate"))
    assert batch == {"a": [[1, 2]], "a_attention_mask": [[1, 1]], "labels": [[4, 5]]}
    assert '"labels" is as long as "a"' in log[2]


def test_labels_of_another_length_are_named_and_for_a_causal_task_refused(log):
    class Causal(DataModule):
        causal = True

    rows = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3][start:]} for start in (0, 1)]
    make(rows, {}).setup()
    assert '"labels" is not as long as any stream' in log[1]
    with pytest.raises(DataError, match='row 2: the example has 2 "labels" and 3 "input_ids"'):
        Causal(rows, tiny_tokenizer(), encoder=Passes({})).setup()


def test_a_batch_of_one_is_no_stream_and_an_empty_example_is_dropped(log):
    with pytest.raises(DataError, match='row 1: the column "input_ids" has several dimensions'):
        make([{"input_ids": [[1, 2]]}, {"input_ids": [[1]]}], {}).setup()
    assert examples(make([{"input_ids": []}, {"input_ids": [1]}], {})) == [{"input_ids": [1]}]
    assert "dropped: 1 (an example with no token)" in log[1]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"text": (), "hint": ()}, r"row 1: encode_row \(test_kinds\.py, line \d+\) raised TypeError"),
        ({"hint": ()}, 'row 1: the Encoder reads "text", which is not among its `fields`'),
        ({"text": "body"}, "expected each field with a tuple"),
        (["text"], "expected each field with a tuple"),
    ],
)
def test_mistakes_in_an_encoder_are_explained(fields, message):
    with pytest.raises(DataError, match=message):
        DataModule([{"text": None}], tiny_tokenizer(), encoder=type("Mine", (ByRow,), {"fields": fields})()).setup()


class ByRow(Encoder):
    fields = {"text": (), "hint": ()}

    def encode_row(self, record):
        return {"input_ids": self.tokenizer.encode(record["text"] + record.get("hint", ""))}


class ByChunk(ByRow):
    def encode(self, records, events):
        ids = self.engine.encode([record["text"] for record in records])
        return Examples({"input_ids": ids, ROW: np.arange(len(records))})


@pytest.mark.parametrize("encoder", [ByRow(), ByChunk()])
def test_a_missing_field_is_an_error_with_its_place(encoder):
    path = write_jsonl("rows.jsonl", [{"text": "the tide"}, {"body": "sand"}, {"text": "rocks"}])
    with pytest.raises(DataError, match=r'rows\.jsonl, line 2: no column holds "text"; the columns found are "body"'):
        DataModule(path, tiny_tokenizer(), encoder=encoder).setup()
    assert DataModule(path, tiny_tokenizer(), encoder=encoder, max_bad_rows=1).split("train").rows.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("name", "outputs", "lengths"),
    [("x", {"x": FixedArray()}, [8, 8]), ("x", {}, [8, 5]), ("embedding", {}, [8, 8]), ("image_features", {}, [8])],
)
def test_an_embedding_as_wide_as_the_tokens_are_many_is_untouched(name, outputs, lengths):
    rows = [{"input_ids": [1] * length, name: [0.5] * 8} for length in lengths]
    batch = only_batch(make(rows, outputs, max_length=4, overflow="truncate"))
    assert (batch["input_ids"], batch[name]) == ([[1] * 4] * len(rows), [[0.5] * 8] * len(rows))


def test_an_undeclared_second_stream_counts_against_the_budget():
    rows = [{"input_ids": [1] * 2, "context_input_ids": [2] * (100 + number)} for number in range(20)]
    batches = list(make(rows, {}, max_tokens=256).loader())
    assert sum(len(batch["input_ids"]) for batch in batches) == 20
    assert 128 < max(batch["input_ids"].numel() + batch["context_input_ids"].numel() for batch in batches) <= 256

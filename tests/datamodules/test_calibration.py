import itertools
from collections import Counter

import datasets
import pytest
import torch
from torch.utils.data import DataLoader

from litfeed import CalibrationDataModule, DataError, Source
from litfeed.batches import rank_slice
from litfeed.collators import PaddingCollator, TruncatingCollator
from litfeed.models import ActivationStatistics
from litfeed.samplers import LongestFirstSampler
from tests.helpers import chat, examples, row_ids, tallied, tally, tiny_model, tiny_tokenizer, trainer, write_jsonl

TOKENIZER, WITH_BOS = tiny_tokenizer(), tiny_tokenizer(sentencepiece=True)


def numbered(count, name="row"):
    return [{"text": f"{name} {row}" + " sand" * (row % 7) + "."} for row in range(count)]


def make(source, tokenizer=TOKENIZER, **options):
    return CalibrationDataModule(source, tokenizer, **options)


def texts(loader, tokenizer=TOKENIZER):
    pairs = (pair for batch in loader for pair in zip(batch["input_ids"], batch["attention_mask"], strict=True))
    return [tokenizer.decode(ids[mask.bool()]) for ids, mask in pairs]


@pytest.mark.parametrize("batch_size", [None, 4])
def test_ranks_get_disjoint_even_shares_of_one_set(batch_size):
    data = make(numbered(200), WITH_BOS, num_samples=17, batch_size=batch_size)
    whole = sorted(texts(data.loader(), WITH_BOS))
    assert len(set(whole)) == 17 and all(text.startswith("<s>") and text.count("s>") == 1 for text in whole)
    for size in (2, 3, 20):
        shares = [texts(data.loader(rank=rank, world_size=size), WITH_BOS) for rank in range(size)]
        assert sorted(itertools.chain(*shares)) == whole
        assert {len(share) for share in shares} == {17 // size, 17 // size + 1}


def test_the_seed_decides_the_set_and_row_ids_name_the_rows_of_the_source():
    few, more, other = (make(numbered(900), num_samples=n, seed=seed) for n, seed in ((8, 0), (30, 0), (8, 1)))
    assert set(texts(other.loader())) != set(texts(few.loader())) < set(texts(more.loader()))
    assert more.split("train").rows.max() > 700
    more.row_ids = True
    loader = more.loader()
    assert isinstance(loader, DataLoader) and len(loader) == 30
    assert texts(loader) == [numbered(900)[row]["text"] for [row] in row_ids(loader)]


@pytest.mark.parametrize("options", [{}, {"chunks": True, "max_length": 16}])
def test_little_more_is_tokenized_than_is_taken(options):
    data = make(write_jsonl("rows.jsonl", numbered(5000)), num_samples=64, transform=tally, **options)
    assert len(data.split("train")) == 64
    assert 64 <= len(tallied()) < (140 if options else 65)


def test_rows_that_give_nothing_are_made_up_for():
    rows = [row if index % 50 == 0 else {"text": " "} for index, row in enumerate(numbered(2000))]
    assert len(set(texts(make(rows, num_samples=30).loader()))) == 30
    short = make(numbered(200), num_samples=20, max_length=8, overflow="drop").split("train")
    assert len(short) == 20 and short.lengths.max() <= 8


def test_a_bad_row_is_named_by_its_line():
    path = write_jsonl("rows.jsonl", [*numbered(5), {"text": ["list"]}, *numbered(5)])
    with pytest.raises(DataError, match=r"rows\.jsonl, line 6"):
        make(path, num_samples=11).setup()
    assert len(make(path, num_samples=10, max_bad_rows=1).split("train")) == 10


def endless():
    return ({"text": f"row {row}"} for row in itertools.count())


@pytest.mark.parametrize("options", [{}, {"pick": "longest"}, {"chunks": True, "max_length": 512}, {"pick": "first"}])
def test_an_endless_stream_ends(options):
    stream = datasets.IterableDataset.from_generator(endless)
    assert len(set(texts(make(stream, num_samples=20, **options).loader()))) == 20


@pytest.mark.parametrize(
    ("weights", "count", "shares"),
    [([None] * 3, 10, [4, 3, 3]), ([None] * 3, 2, [1, 1, 0]), ([0.7, 0.2, 0.1], 10, [7, 2, 1])],
)
def test_sources_share_the_count(weights, count, shares):
    sources = [Source(numbered(20, name), weight=weight) for name, weight in zip("abc", weights, strict=True)]
    found = Counter(text[0] for text in texts(make(sources, num_samples=count).loader()))
    assert [found[name] for name in "abc"] == shares


def test_asking_for_too_many_warns_and_takes_all():
    with pytest.warns(UserWarning, match="only 5 of the 9"):
        assert len(make(numbered(5), num_samples=9).loader()) == 5


def test_lines_and_strings_come_on_top(tmp_path):
    (path := tmp_path / "lines.txt").write_text("one\n\n  \ntwo\n")
    found = texts(make(numbered(9), num_samples=2, extra_source=path, texts=["three"]).loader())
    assert len(found) == 5 and {"one", "two", "three"} < set(found)
    assert texts(make(None, texts=["alone"]).loader()) == ["alone"]


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ({"body": "sand", "year": 1}, {}, "sand"),
        ({"prompt": "sand"}, {}, "sand"),
        ({"prompt": "tide?", "answer": " yes"}, {}, "tide? yes</s>"),
        ({"prompt": "tide?", "answer": " yes"}, {"add_special_tokens": False}, "tide? yes"),
        (
            {"prompt": "a", "messages": chat("a", "b")},
            {},
            "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n",
        ),
        ({"prompt": "a", "messages": chat("a", "b")}, {"columns": {"text": "prompt"}}, "a"),
        ({"messages": chat("a")}, {}, "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n"),
        ({"instruction": "a", "output": "b"}, {"style": "alpaca"}, "### Instruction:\na\n\n### Response:\nb</s>"),
        ({"input_ids": TOKENIZER.encode("grey rocks")}, {}, "grey rocks"),
    ],
)
def test_formats(row, options, expected):
    assert texts(make([row], num_samples=1, **options).loader()) == [expected]


def test_a_system_prompt_that_a_finished_chat_would_lose_is_kept():
    template = (
        "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}[{% if loop.last %}"
        "{{ messages[0].content if messages[0].role == 'system' }}{% endif %}{{ m.content }}]"
        "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}"
    )
    data = make([{"messages": chat("tide", "sand", system="Be brief. ")}], chat_template=template)
    assert texts(data.loader()) == ["[Be brief. tide]sand</s>"]


def test_chunks_are_exact_and_plain_and_leave_the_remainder_out(log):
    rows = numbered(30)
    joined = [token for row in rows for token in WITH_BOS.encode(row["text"], add_special_tokens=False)]
    chunks = [example["input_ids"] for example in examples(make(rows, WITH_BOS, chunks=True, max_length=32))]
    assert chunks == [joined[start : start + 32] for start in range(0, len(joined) - 31, 32)]
    assert f"{len(joined) % 32} tokens are left over" in log[1]
    [head] = texts(make(rows, chunks=True, max_length=32, num_samples=1, pick="first", separator="\n").loader())
    assert head.startswith("row 0.\nrow 1 sand.\n")
    with pytest.raises(DataError, match="left over"):
        make(numbered(1), chunks=True).setup()


@pytest.mark.parametrize("name", ["input_ids", "decoder_input_ids"])
def test_choosing_and_ordering_by_length_are_separate(name):
    rows = [{name: [7] * length} for length in (3, 9, 1, 6, 8)]
    for pick, expected in (("longest", [7, 7, 6]), ("first", [7, 3, 1])):
        data = make(rows, num_samples=3, pick=pick, max_length=7, sampler=LongestFirstSampler())
        assert [batch[name].shape[1] for batch in data.predict_dataloader()] == expected


def test_truncating_cuts_every_per_token_column_and_says_how_much(log):
    rows = [{"input_ids": [5] * n, "loss_mask": [0] + [1] * (n - 1), "score": n} for n in (2, 9)]
    [batch] = make(rows, max_length=6, sampler=LongestFirstSampler(2), collator=TruncatingCollator()).loader()
    expected = {"input_ids": [[5, 5]] * 2, "attention_mask": [[1, 1]] * 2, "loss_mask": [[0, 1]] * 2, "score": [9, 2]}
    assert {name: column.tolist() for name, column in batch.items()} == expected
    assert "losing 3 tokens" in log[1] and "cuts 4 tokens" in log[3]
    assert '"loss_mask" is as long as "input_ids"' in log[2]


def test_fixed_length_tuples(log):
    [batch] = make([{"input_ids": [5, 6]}], max_length=5, collator=PaddingCollator(as_tuple=True)).loader()
    assert type(batch) is tuple and batch[0][0, :2].tolist() == [5, 6] and batch[1].tolist() == [[1, 1, 0, 0, 0]]
    assert "adds 3 tokens of padding" in log[-1]


def test_subset_and_held_out_rows():
    assert set(make(numbered(50), num_samples=3, subset=[4, 8, 15, 16]).split("train").rows) < {4, 8, 15, 16}
    data = make(numbered(50), num_samples=10, val_size=2)
    assert len({*data.split("train").rows, *data.split("validation").rows}) == 10 == len(data.split("train")) + 2


def test_no_source_means_no_loader():
    data = CalibrationDataModule()
    data.prepare_data()
    data.setup("fit")
    assert data.loader() is data.train_dataloader() is data.val_dataloader() is data.predict_dataloader() is None
    assert not trainer().predict(ActivationStatistics(tiny_model()), datamodule=data)


def test_the_loader_also_serves_a_trainer_directly():
    loader, model = make(numbered(5), batch_size=2).loader(), ActivationStatistics(tiny_model())
    assert sum(map(len, trainer().predict(model, loader))) == 5


def test_a_ready_loader_passes_through():
    ready = DataLoader([{"input_ids": torch.tensor([1, 2, 3])}] * 2)
    data = CalibrationDataModule(ready)
    assert data.loader() is data.val_dataloader() is ready
    assert trainer().validate(ActivationStatistics(tiny_model()), datamodule=data, verbose=False)[0]["tokens"] == 6


@pytest.mark.parametrize("pre_sharded", [False, True])
def test_statistics_are_the_same_padded_on_two_ranks_as_on_one(pre_sharded):
    class Sharded(CalibrationDataModule):
        def setup(self, stage):
            """A forked rank knows its number only now; a launched one would name its slice from the start."""
            self.source = Source(numbered(9), split=rank_slice("train", 7, self.trainer.global_rank, 2))
            super().setup(stage)

    alone = ActivationStatistics(tiny_model())
    assert len(trainer().predict(alone, datamodule=make(numbered(7)))) == 7
    data = (Sharded if pre_sharded else CalibrationDataModule)(
        numbered(7), TOKENIZER, batch_size=3, pre_sharded=pre_sharded
    )
    model = ActivationStatistics(tiny_model(), save_to="found.pt")
    trainer(devices=2, strategy="ddp_fork").validate(model, datamodule=data, verbose=False)
    torch.testing.assert_close(torch.load("found.pt"), alone.statistics)
    tokens = sum(len(TOKENIZER.encode(row["text"])) for row in numbered(7))
    assert alone.statistics["model.layers.0.mlp.up_proj"]["tokens"] == tokens

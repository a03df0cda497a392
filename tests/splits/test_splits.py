from collections import Counter
from pathlib import Path

import pytest

from litfeed import ChatDataModule, DataError, InstructionDataModule, Source, TextDataModule
from tests.helpers import chat, instruction_rows, shards, tiny_tokenizer, write_jsonl

ROWS = instruction_rows(400)


def data_of(source=ROWS, **options):
    return InstructionDataModule(source, tiny_tokenizer(), row_ids=True, **options)


def rows_of(split, source=ROWS, **options):
    return data_of(source, **options).split(split).rows.tolist()


def test_splits_are_disjoint_and_decided_by_content_and_split_seed_alone():
    data = data_of(val_size=30, test_size=0.1)
    train, validation, test = (data.split(name).rows.tolist() for name in ("train", "val", "test"))
    assert sorted(train + validation + test) == list(range(400)) and len(validation) == 30 and 20 < len(test) < 60
    assert rows_of("test", test_size=0.1, seed=9) == test != rows_of("test", test_size=0.1, split_seed=1)
    moved = [row | {"id": n} for n, row in enumerate(reversed(ROWS))]
    assert sorted(399 - row for row in rows_of("test", moved, test_size=0.1)) == test
    assert rows_of("test", ROWS[:200], test_size=0.1) == [row for row in test if row < 200]


def test_a_split_never_drifts_between_releases():
    assert rows_of("val", ROWS[:40], val_size=4) == [10, 28, 31, 37]


def test_identical_rows_and_a_rows_expansions_stay_together():
    held = rows_of("val", ROWS[:50] * 2, val_size=0.3)
    assert held[: len(held) // 2] == [row - 50 for row in held[len(held) // 2 :]]
    held = rows_of("val", val_size=20, transform=lambda row: [row, row | {"completion": " again"}])
    assert list(Counter(held).values()) == [2] * 20


def test_unshuffled_splits_subset_and_caps():
    data = data_of(
        subset=list(range(10, 30)), val_size=2, test_size=0.15, train_size=5, minitrain_size=2, shuffle_split=False
    )
    assert [data.split(name).rows.tolist() for name in ("train", "minitrain", "val", "test")] == [
        [10, 11, 12, 13, 14],
        [10, 11],
        [25, 26],
        [27, 28, 29],
    ]
    assert len(data.val_dataloader()) == 2


def test_a_sources_own_splits_are_used_and_capped():
    Path("set").mkdir()
    for name, rows in (("train", ROWS[:50]), ("dev", ROWS[50:70])):
        write_jsonl(f"set/{name}.jsonl", rows)
    data = data_of("set", val_size=5)
    assert (len(data.split("train")), len(data.split("val")), len(rows_of("val", "set"))) == (50, 5, 20)
    assert len(rows_of("val", "set", val_source=ROWS[:3])) == 3
    with pytest.raises(DataError, match="no test split"):
        data.test_dataloader()


@pytest.mark.parametrize(("options", "name"), [({"val_size": 0.0001}, "validation"), ({"val_size": 400}, "train")])
def test_an_empty_split_is_an_error(options, name):
    with pytest.raises(DataError, match=f"The {name} split is empty"):
        data_of(**options).setup()


LONG, SHORT = instruction_rows(60, 1, most=120), instruction_rows(500, 2, most=4)


def mixture(long=0.7, short=0.3, **options):
    return data_of([Source(LONG, weight=long), Source(SHORT, weight=short)], max_tokens=1024, **options)


def drawn(loader):
    """Source, row and length of each example of a pass."""
    columns = [(b["source_id"].tolist(), b["row_id"].tolist(), b["attention_mask"].sum(dim=1).tolist()) for b in loader]
    return [example for batch in columns for example in zip(*batch, strict=True)]


def test_weights_hold_in_tokens_and_no_source_repeats_before_it_is_all_seen():
    loaders, seen = [mixture().loader(rank=rank, world_size=2) for rank in (0, 1)], Counter()
    for _ in range(6):
        passes = [list(loader) for loader in loaders]
        assert len(passes[0]) == len(passes[1]) == len(loaders[0])
        epoch = drawn(passes[0] + passes[1])
        assert sum(n for source, _, n in epoch if source == 0) / sum(n for *_, n in epoch) == pytest.approx(
            0.7, abs=0.01
        )
        seen.update((source, row) for source, row, _ in epoch)
        for source, rows in enumerate((LONG, SHORT)):
            counts = [seen[source, row] for row in range(len(rows))]
            assert max(counts) - min(counts) <= 1


def test_weights_may_be_shares_of_rows_and_the_epoch_may_be_sized():
    epoch = drawn(mixture(1, 3, mix_by="rows", epoch_tokens=9000).loader())
    assert sum(source == 0 for source, *_ in epoch) / len(epoch) == pytest.approx(0.25, abs=0.01)
    assert sum(n for *_, n in epoch) == pytest.approx(9000, rel=0.1)


def test_other_weights_tokenize_nothing():
    mixture().prepare_data()
    before = shards()
    assert drawn(mixture(0.1, 0.9).loader()) and shards() == before


def test_sources_without_weights_are_concatenated_each_with_its_own_columns():
    other = Source([{"q": "why", "a": " so"}], columns={"prompt": "q", "completion": "a"})
    assert sorted(example[:2] for example in drawn(data_of([Source(ROWS[:2]), other]).loader())) == [
        (0, 0),
        (0, 1),
        (1, 0),
    ]
    with pytest.raises(DataError, match="Only some sources"):
        data_of([Source(LONG, weight=1), other])


@pytest.mark.parametrize("shuffle", [True, False])
def test_a_count_is_of_the_rows_that_are_left(shuffle, log):
    rows = [{"messages": chat(f"{n}?", "sand " * (1 + 60 * (n % 2)))} for n in range(200)]
    sizes = {"val_size": 20, "test_size": 10, "train_size": 30}
    data = ChatDataModule(rows, tiny_tokenizer(), max_length=40, shuffle_split=shuffle, **sizes)
    assert [len(data.split(name)) for name in ("validation", "test", "train")] == [20, 10, 30]
    assert "(longer than max_length=40)" in log[1]


@pytest.mark.parametrize(("size", "windows"), [(0.01, 4), (0.3, 120), (20, 20)])
def test_a_few_books_give_up_their_last_tokens(size, windows, log):
    tok = tiny_tokenizer()
    books = [{"text": f"{n}" + " tide" * 998} for n in range(4)]
    data = TextDataModule(books, tok, max_length=10, val_size=size)
    assert len(data.split("validation")) == windows
    assert len(data.split("train")) == 400 - windows
    assert "the last tokens are held out" in log[-1]

import pickle
import subprocess
import sys

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, DatasetDict, Features, IterableDataset, Json, List, Value

from litfeed.errors import DataError
from litfeed.sources.part import CHUNK_BYTES, ReadOptions

FEATURES = Features(
    turns=List({"role": Value("string"), "name": Value("string"), "arguments": Json()}),
    label=ClassLabel(names=["no", "yes"]),
    tags=List(ClassLabel(names=["O", "B"])),
    image=datasets.Image(),
)
ROWS = [
    {
        "turns": [{"role": "user"}, {"role": "tool", "name": "f", "arguments": {"code": "007", "unit": None}}],
        "label": 1,
        "tags": [0, 1],
        "image": {"bytes": b"not decoded", "path": None},
    }
]


def numbers(count=10):
    return Dataset.from_dict({"text": list(map(str, range(count)))})


@pytest.mark.parametrize("form", ["dataset", "stream", "parquet", "saved"])
def test_values_come_back_as_they_went_in(read, tmp_path, form):
    data = Dataset.from_list(ROWS, features=FEATURES)
    data.to_parquet(tmp_path / "a.parquet")
    data.save_to_disk(tmp_path / "saved")
    forms = {"dataset": data, "stream": data.to_iterable_dataset(), "parquet": tmp_path / "a.parquet"}
    result = read(forms.get(form, tmp_path / form))
    assert result.rows == ROWS
    assert result.chunks[0].class_names == {"label": ["no", "yes"], "tags": ["O", "B"]}
    assert (result.chunks[0].unit, result.lines) == ("row", [1])


def test_one_large_batch_is_cut_into_small_chunks(parts, tmp_path):
    texts = pa.array([f"{number:500}" for number in range(8000)])
    table = pa.table({"text": texts, "kind": texts.dictionary_encode()})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    chunks = list(parts(tmp_path / "a.arrow")["train"][0].chunks(None))
    assert max(len(pickle.dumps(chunk)) for chunk in chunks) < 2.1 * CHUNK_BYTES
    assert [line for chunk in chunks for line in chunk.parse().lines] == list(range(1, 8001))


def test_a_saved_folder_gives_its_splits_without_its_caches(read, parts, tmp_path):
    saved = tmp_path / "saved"
    DatasetDict(train=numbers(), dev=numbers(2)).save_to_disk(saved, num_shards={"train": 3, "dev": 1})
    datasets.load_from_disk(saved).map(lambda row: {"text": "mapped"})
    assert list(parts(saved)) == ["train", "validation"]
    assert read(saved).texts == read(saved / "train").texts == list("0123456789")


def test_a_dataset_is_read_as_it_appears(read):
    assert read(numbers().select([7, 2])).texts == ["7", "2"]
    assert read(numbers(2).with_format("numpy")).texts == ["0", "1"]
    assert read(numbers(2).with_transform(lambda batch: {"text": [t * 2 for t in batch["text"]]})).texts == ["00", "11"]
    assert read(DatasetDict(train=numbers(), test=numbers(1)), of="test").texts == ["0"]


def test_a_dataset_is_known_by_its_content_and_not_its_fingerprint(parts):
    def digest(dataset):
        dataset._fingerprint = "stale"
        return parts(dataset)["train"][0].digest

    assert digest(numbers()) == digest(numbers()) != digest(numbers().select(range(9, -1, -1)))


def test_an_endless_stream(read, parts):
    def count():
        number = 0
        while True:
            yield {"text": str(number := number + 1)}

    stream = IterableDataset.from_generator(count)
    part = parts(stream)["train"][0]
    assert next(part.chunks(None)).parse().rows[0] == {"text": "1"}
    assert parts(stream, refresh=False)["train"][0].digest == part.digest
    assert read(stream, split="train[2:]", limit=2).texts == ["3", "4"]
    with pytest.raises(DataError, match="unknown length"):
        parts(stream, split="train[:10%]")


def test_a_stream_changes_with_its_code_and_with_the_end_of_its_file(read, parts, write):
    def lines(path):
        with open(path) as file:  # noqa: PTH123
            yield from ({"text": line} for line in file)

    def digest(stream):
        return parts(stream)["train"][0].digest

    stream = IterableDataset.from_generator(lines, gen_kwargs={"path": str(write("a.txt", "a\n" * 99))})
    before = digest(stream)
    read(stream)
    assert digest(stream) == before != digest(stream.filter(lambda row: row["text"] != "b"))
    write("a.txt", "a\n" * 98 + "b\n")
    assert digest(stream) != before


def test_every_rank_and_every_pass_agree_on_a_stream(tmp_path):
    script = """
import pathlib, sys, datasets
from litfeed.sources import ReadOptions, Source

table = datasets.Dataset.from_dict({"text": list("abcdef")})
stream = table.to_iterable_dataset(2).shuffle(seed=1).map(lambda row: row).take(5)
for _ in range(2):
    [part] = Source(stream).parts(pathlib.Path(sys.argv[1]), refresh=True)["train"]
    list(part.chunks(ReadOptions()))
    print(part.digest)
"""
    printed = [subprocess.check_output([sys.executable, "-c", script, tmp_path / rank]) for rank in "01"]
    assert len(set(b"".join(printed).split())) == 1


def test_a_date_that_python_cannot_hold_spoils_nothing_else(read, tmp_path):
    table = pa.table({"text": ["tide", "sand"], "seen": pa.array([0, 2**62], pa.timestamp("us"))})
    pq.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").texts == ["tide", "sand"]


def test_large_rows_are_read_a_few_at_a_time(parts, tmp_path):
    """Together these would overflow the offsets of one Arrow array. The file stores the repeated value once."""
    group = pa.table({"image": [{"bytes": bytes(2 << 20), "path": "a.png"}] * 100})
    with pq.ParquetWriter(tmp_path / "a.parquet", group.schema) as writer:
        for _ in range(11):
            writer.write_table(group)
    [part] = parts(tmp_path / "a.parquet")["train"]
    held = [(len(chunk), pa.total_allocated_bytes()) for chunk in part.chunks(ReadOptions())]
    assert sum(count for count, _ in held) == 1100
    assert max(size for _, size in held) < group.nbytes + (500 << 20)

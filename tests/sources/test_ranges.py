import gzip
import json
import pickle
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import ClassLabel, Dataset, Features, Value

from litfeed.errors import DataError
from litfeed.sources import ReadOptions
from litfeed.sources.part import CHUNK_BYTES
from litfeed.sources.rows import MAX_ROW_BYTES

OPTIONS = ReadOptions(("text",), unwraps=True)
BOM = b"\xef\xbb\xbf"
LINE = b'{"text":"' + b"x" * 1012 + b'"}\n'
LINES_PER_BLOCK = CHUNK_BYTES // len(LINE)


def sent(value):
    """Return the value as another process would receive it."""
    return pickle.loads(pickle.dumps(value))


def placed_rows(chunks):
    """Return (line in the file, row, fault) for each row, adding up line counts as the store does."""
    found, offset = [], 0
    for chunk in chunks:
        rows = sent(chunk).parse()
        found += [(offset + rows.lines[at], row, rows.faults.get(at)) for at, row in enumerate(rows.rows)]
        offset += rows.line_count
    return found


def by_ranges(part):
    return placed_rows(chunk for piece in part.ranges(OPTIONS) for chunk in sent(piece).chunks(OPTIONS))


@pytest.fixture
def part(parts):
    return lambda path, **options: parts(path, **options)["train"][0]


def random_json_lines(draw):
    newline = draw.choice([b"\n", b"\r\n"])
    data = bytearray(draw.choice([b"", BOM]) + b'{"text":"first"}' + newline)
    while len(data) < 3 * CHUNK_BYTES:
        to_block_end = -len(data) % CHUNK_BYTES - len(b'{"text":""}')
        [length] = draw.choices([draw.randrange(9000), to_block_end + draw.randint(-3, 2), 5 << 19], [200, 3, 1])
        row = b'{"text":"' + b"x" * length + b'"}'
        odd = [b"", b"  ", b"7", b'{"text":', '"né 火星"'.encode(), BOM + b"{}"]
        data += (row if draw.random() < 0.8 else draw.choice(odd)) + newline
    return data.removesuffix(draw.choice([b"", b"\n", newline]))


@pytest.mark.parametrize("seed", range(40))
def test_json_ranges_give_the_rows_faults_and_lines_of_chunks(part, write, seed):
    file = part(write("a.jsonl", random_json_lines(random.Random(seed))))
    ranges = list(file.ranges(OPTIONS))
    assert len(ranges) == -(-file.size // CHUNK_BYTES)
    assert sum(piece.size for piece in ranges) == file.size
    assert max(len(pickle.dumps(piece)) for piece in ranges) < 2000
    assert by_ranges(file) == placed_rows(file.chunks(OPTIONS))


@pytest.mark.parametrize("seed", range(5))
def test_parquet_ranges_give_the_rows_and_numbers_of_chunks(part, tmp_path, seed):
    draw = random.Random(seed)
    with pq.ParquetWriter(tmp_path / "a.parquet", pa.schema({"text": pa.string()})) as writer:
        for count in draw.sample([0, 1, 50, 400, 700, 1500, 3000, 1200], 8):
            writer.write_table(pa.table({"text": [draw.randbytes(500).hex() for _ in range(count)]}, writer.schema))
    file = part(tmp_path / "a.parquet")
    sizes = [piece.size for piece in file.ranges(OPTIONS)]
    assert len(sizes) > 2
    assert min(sizes) >= CHUNK_BYTES
    assert by_ranges(file) == placed_rows(file.chunks(OPTIONS))


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (LINE * 2500, b'{"text":"n\xe9"}\n' + LINE, "line 2501: byte 0xe9"),
        (LINE * 2500, b"\xff", "line 2501: byte 0xff"),
        (bytes(64), LINE * 2500, "line 1: the file is full of NUL bytes"),
    ],
    ids=["bad byte", "bad last byte", "NUL bytes"],
)
def test_an_error_names_the_line_in_the_file(part, write, before, after, message):
    file = part(write("a.jsonl", before + after))
    with pytest.raises(DataError, match=message) as streamed:
        placed_rows(file.chunks(OPTIONS))
    with pytest.raises(DataError) as ranged:
        by_ranges(file)
    assert str(ranged.value) == str(streamed.value)


@pytest.mark.parametrize("end", [b"", b"\n" + LINE], ids=["last line", "inner line"])
def test_the_row_limit_holds_to_the_byte(part, write, end):
    largest = b'"' + b"x" * (MAX_ROW_BYTES - 2) + b'"'
    assert by_ranges(part(write("a.jsonl", LINE * 1500 + largest + end)))[1500][0] == 1501
    with pytest.raises(DataError, match="line 1501: the row is larger"):
        by_ranges(part(write("a.jsonl", LINE * 1500 + largest + b" " + end)))


def test_a_first_line_that_is_longer_than_a_block_loses_its_bom(part, write):
    file = part(write("a.jsonl", BOM + b'"' + b"x" * 3 * CHUNK_BYTES + b'"\n'))
    chunks = [list(piece.chunks(ReadOptions())) for piece in file.ranges(ReadOptions())]
    assert list(map(len, chunks)) == [0, 0, 0, 1]
    assert placed_rows(chunks[3]) == [(1, {"text": "x" * 3 * CHUNK_BYTES}, None)]


ROWS = [{"text": "x" * 1000}] * 3000
WHOLE_FILES = {
    "small.jsonl": LINE * 2 * LINES_PER_BLOCK,
    "array.json": json.dumps(ROWS, indent=1).encode(),
    "envelope.json": json.dumps({"data": ROWS}).encode() + b"\n",
    "a.csv": b"text\n" + b"x" * 3 * CHUNK_BYTES,
    "a.jsonl.gz": gzip.compress(LINE * 3000),
}


@pytest.mark.parametrize("name", WHOLE_FILES)
def test_other_local_files_are_one_range(part, write, name):
    path = write(name, WHOLE_FILES[name])
    file = part(path)
    [whole] = file.ranges(OPTIONS)
    assert whole.size == path.stat().st_size * (4 if name.endswith(".gz") else 1)
    assert file.local_files() == [path]
    assert by_ranges(file) == placed_rows(file.chunks(OPTIONS))


def test_parquet_with_class_names_is_one_range(part, tmp_path):
    features = Features(text=Value("string"), label=ClassLabel(names=["no", "yes"]))
    data = Dataset.from_dict({"text": [f"{n:1000}" for n in range(4000)], "label": [0, 1] * 2000}, features)
    data.to_parquet(tmp_path / "a.parquet", batch_size=500)
    assert len(list(part(tmp_path / "a.parquet").ranges(OPTIONS))) == 1


def test_aligned_local_files_are_one_range(part, write):
    paths = [write("a.en", "one\ntwo\n"), write("a.de", "eins\nzwei\n")]
    pair = part(paths[0], aligned_with=paths[1])
    assert [piece.size for piece in pair.ranges(OPTIONS)] == [18]
    assert pair.local_files() == paths
    assert by_ranges(pair) == placed_rows(pair.chunks(OPTIONS))


def test_what_only_this_process_can_read_has_no_ranges(part, write):
    path = write("a.jsonl", LINE)
    for other in [part(ROWS[:1]), part(Dataset.from_list(ROWS[:1])), part(path, limit=1), part(path.as_uri())]:
        assert other.ranges(OPTIONS) is None
        assert other.local_files() == []

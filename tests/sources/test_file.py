import json
import random
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from litfeed.errors import DataError
from litfeed.sources import ReadOptions

TEXTS = {
    "a.jsonl": '{"text":"a"}\n{"text":"b"}\n{"text":"né"}\n',
    "a.json": '[{"text":"a"},\n{"text":"b"},\n{"text":"né"}]',
    "a.csv": 'text,n\n"a",1\nné,2\n',
    "a.tsv": 'text\tn\n"a"\t1\nné\t2\n',
    "a.txt": "a\nb\nné",
}


def sample(name):
    if name in TEXTS:
        return TEXTS[name].encode()
    table, sink = pa.table({"text": ["a", "né"], "turns": [[{"role": "user"}], []]}), pa.BufferOutputStream()
    with (pq.ParquetWriter if name == "a.parquet" else pa.ipc.new_stream)(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def compress(path, content):
    with fsspec.open(path, "wb", compression="infer") as file:
        file.write(content)
    return path


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encodings_need_the_option(read, write, name, encoding):
    path = write(name, TEXTS[name].encode(encoding))
    with pytest.raises(DataError, match=f"{name}, line {3 if encoding == 'latin-1' else 1}: .*`encoding`"):
        read(path)
    assert read(path, encoding=encoding).texts[-1].endswith("né")


def test_the_line_of_a_bad_byte_far_into_a_file(read, write):
    with pytest.raises(DataError, match="line 500001: byte 0xe9"):
        read(write("a.txt", b"line\r\n" * 500_000 + b"n\xe9 \n"))


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_compressed(read, write, tmp_path, name, suffix):
    assert read(compress(tmp_path / f"{name}.{suffix}", sample(name))).rows == read(write(name, sample(name))).rows


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst", "zip"])
def test_a_truncated_archive(read, tmp_path, suffix):
    path = compress(tmp_path / f"a.txt.{suffix}", json.dumps(list(range(100_000))).encode())
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match=f"a.txt.{suffix} could not be read"):
        read(path)


def test_a_zip_of_several_files_is_refused(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.txt.zip", "w") as archive:
        archive.writestr("a.txt", "a")
        archive.writestr("b.txt", "b")
    with pytest.raises(DataError, match="holds 2 files"):
        read(tmp_path / "a.txt.zip")


@pytest.mark.parametrize("name", [*TEXTS, "a.parquet", "a.arrow"])
def test_damaged_files_give_rows_or_a_data_error(read, write, name):
    draw = random.Random(name)
    scraps = [
        b"\xff",
        b"\xef\xbb\xbf",
        b"\\u",
        b"\\ud800",
        b"1e999",
        b"sep=",
        *(bytes([c]) for c in b'"\\[]{},;\t\r\n\0 '),
    ]
    for attempt in range(150):
        data = bytearray(sample(name))
        for _ in range(draw.randint(1, 4)):
            at = draw.randrange(len(data) + 1)
            data[at : at + draw.choice([0, 1, 1, 1, 5, 1000])] = draw.choice([*scraps, draw.randbytes(1)])
        options = ReadOptions(("text",), draw.random() < 0.3, draw.choice(["file", "line", "paragraph"]))
        encoding = draw.choice([None, None, None, "cp1252", "utf-16"])
        try:
            rows = read(write(f"{attempt}{name}", data), options, encoding=encoding).rows
        except DataError as error:
            assert name in str(error)
            # The catch-all is for other people's decoders; it must not be hiding a slip in ours.
            assert name not in TEXTS or isinstance(error.__cause__, UnicodeError | None), data
        else:
            assert all(isinstance(row, dict) for row in rows)

import gzip
import io

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from moto.server import ThreadedMotoServer

from litfeed.errors import DataError
from litfeed.sources import ReadOptions, Source


def parquet(*texts):
    file = io.BytesIO()
    pq.write_table(pa.table({"text": texts}), file)
    return file.getvalue()


@pytest.fixture
def web(serve, monkeypatch):
    def answer(request):
        server.requests.append(request.command)
        if (body := server.files.get(request.path.partition("?")[0])) is None:
            return 404, {}, b""
        headers = {"ETag": xxhash.xxh64_hexdigest(body)} if server.tags else {}
        return 200, {**headers, "Content-Length": len(body)}, body[: server.drop_at]

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LITFEED_RETRY_SECONDS", "0")
    server = serve(answer)
    server.files, server.requests, server.tags, server.drop_at = {"/a.txt": b"one"}, [], True, None
    return server


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint})
    s3 = fsspec.filesystem("s3")
    s3.mkdir("corpus")
    yield s3
    server.stop()


def test_http(read, web):
    web.files |= {"/a.jsonl.gz": gzip.compress(b'{"text":"a"}'), "/a.parquet": parquet("b")}
    assert read(f"{web.url}/a.jsonl.gz?download=1").texts == ["a"]
    assert read(f"{web.url}/a.parquet").texts == ["b"]


def test_chunks_do_not_depend_on_how_the_bytes_arrive(read, write, web):
    web.files["/a.jsonl"] = b'{"text":"%s"}\n' % (b"a" * 999) * 3000
    local = read(write("a.jsonl", web.files["/a.jsonl"]))
    assert [rows.size for rows in read(f"{web.url}/a.jsonl").chunks] == [rows.size for rows in local.chunks]


@pytest.mark.parametrize("tags", [True, False])
def test_only_a_refresh_asks_the_server_and_an_outage_is_survived(parts, web, tags):
    def digest(refresh):
        return parts(f"{web.url}/a.txt", refresh)["train"][0].digest

    web.tags = tags
    first = digest(True)
    assert ("GET" in web.requests) != tags
    web.files["/a.txt"] = b"two"
    assert digest(False) == first
    assert (second := digest(True)) != first
    web.stop()
    assert digest(True) == second


def test_a_file_that_is_gone_is_not_an_outage(parts, web):
    parts(f"{web.url}/a.txt")
    web.files.clear()
    with pytest.raises(DataError, match="not found on the server"):
        parts(f"{web.url}/a.txt")


def test_a_change_during_reading(parts, web):
    [part] = parts(f"{web.url}/a.txt")["train"]
    web.files["/a.txt"] = b"two"
    list(part.chunks(ReadOptions()))
    with pytest.raises(DataError, match="changed while"):
        part.check_unchanged()


def test_a_dropped_download(read, web):
    web.drop_at = 2
    with pytest.raises(DataError, match=r"a\.txt could not be read"):
        read(f"{web.url}/a.txt")


def test_a_signature_is_neither_shown_nor_stored(parts, web, tmp_path):
    url = f"{web.url}/a.txt?signature=secret"
    shown = [repr(Source(url)), parts(url)["train"][0].name, *(f.read_text() for f in (tmp_path / "memo").iterdir())]
    with pytest.raises(DataError) as error:
        parts(url.replace("a.txt", "b.txt"))
    assert "secret" not in str([*shown, error.value])


def test_s3(read, parts, bucket):
    bucket.pipe({"corpus/set/train-0.parquet": parquet("a"), "corpus/set/dev.csv.gz": gzip.compress(b"text\nb\n")})
    bucket.pipe({"corpus/set/train-1.jsonl": b'{"text":"c"}', "corpus/set/README.md": b"About"})
    assert read("s3://corpus/set").texts == ["a", "c"]
    assert read("s3://corpus/set/", of="validation").texts == ["b"]
    assert read("s3://corpus/set/*.jsonl").texts == read("s3://corpus/set/train-1.jsonl").texts == ["c"]
    before = parts("s3://corpus/set")["train"]
    bucket.pipe("corpus/set/train-1.jsonl", b'{"text":"d"}')
    after = parts("s3://corpus/set")["train"]
    assert [old.digest == new.digest for old, new in zip(before, after, strict=True)] == [True, False]
    with pytest.raises(DataError, match="not found"):
        parts("s3://corpus/other.jsonl")

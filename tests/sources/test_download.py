"""Remote files are read once, retried through a brief outage, and never taken as whole when cut."""

import gzip
import io
import json
import pickle
import random
import time
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from litfeed import InstructionDataModule
from litfeed.digests import digest, write_record
from litfeed.errors import DataError
from litfeed.sources import ReadOptions, Source
from tests.helpers import Stranger, instruction_rows, shards, tiny_tokenizer, trainer

LINES = ReadOptions(documents="line")
TEXTS = [f"row {number}" for number in range(50)]


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def encode(name, texts):
    file = io.BytesIO()
    if name.endswith(".gz"):
        return gzip.compress(encode(name.removesuffix(".gz"), texts), 1)
    if name.endswith(".zip"):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("inner", encode(name.removesuffix(".zip"), texts))
    elif name.endswith(".parquet"):
        pq.write_table(pa.table({"text": texts, "again": texts}), file, row_group_size=len(texts) // 16)
    elif name.endswith(".jsonl"):
        return jsonl({"text": text} for text in texts)
    else:
        return "\n".join(["text"] * name.endswith(".csv") + texts).encode()
    return file.getvalue()


def large_texts(megabytes):
    rng = random.Random(0)
    return [rng.randbytes(2048).hex() for _ in range(256 * megabytes)]


@pytest.fixture
def s3(host, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    no_retries_of_its_own = {"retries": {"total_max_attempts": 1}}
    options = {"key": "dummy", "secret": "dummy", "endpoint_url": host.url, "config_kwargs": no_retries_of_its_own}
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    return host


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.txt", "a.jsonl.gz", "a.csv.zip", "a.parquet"])
@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_a_cut_is_mended_or_an_error(read, host, name, framing):
    host.framing = framing
    for number, (tag, ranges) in enumerate([(host.tag, True), (host.tag, False), (None, True)]):
        texts = [f"{text} of {name} {framing} {number}" for text in TEXTS]
        host.tag, host.ranges, host.files[f"/{number}/{name}"] = tag, ranges, encode(name, texts)
        host.fault = "cut"
        with pytest.raises(DataError, match=rf"{name} could not be read .* Run again"):
            read(f"{host.url}/{number}/{name}", LINES)
        host.fault, host.faults = None, {len(host.requests) + 1: "cut"}
        assert read(f"{host.url}/{number}/{name}", LINES).texts == texts


def test_a_cut_is_noticed_where_nothing_tells_the_size(read, host):
    host.head_status, host.framing, host.ranges, host.faults = 405, "close", False, {1: "cut"}
    host.files["/a.txt"] = encode("a.txt", TEXTS)
    assert read(f"{host.url}/a.txt", LINES).texts == TEXTS


def test_a_download_goes_on_from_where_it_was_cut(read, host):
    host.files["/a.txt"], host.faults, host.framing = encode("a.txt", TEXTS), {1: "cut", 2: "cut"}, "close"
    assert read(f"{host.url}/a.txt", LINES).texts == TEXTS
    assert host.sent == len(host.files["/a.txt"])


class Changing(dict):
    """Files that are replaced with others of the same size once the server has had some requests."""

    def __init__(self, host, after):
        self.host, self.after = host, after

    def get(self, *_):
        return encode("a.txt", TEXTS).replace(b"row", b"new" if len(self.host.requests) > self.after else b"row")


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize("ranges", [True, False])
def test_two_versions_are_never_joined(read, host, tagged, ranges):
    host.tag, host.ranges, host.framing = host.tag if tagged else None, ranges, "close"
    host.files, host.faults = Changing(host, after=2), {1: "cut"}
    with pytest.raises(DataError, match="changed while"):
        read(f"{host.url}/a.txt", LINES)
    assert all(text.startswith("new") for text in read(f"{host.url}/a.txt", LINES).texts)


def test_a_file_with_no_tag_is_verified_in_another_process(parts, host, tmp_path):
    host.tag, host.files["/a.txt"] = None, b"one"
    [part] = parts(f"{host.url}/a.txt")["train"]
    part = pickle.loads(pickle.dumps(part))
    part.content_id = "that of a copy which this process lacks"
    with pytest.raises(DataError, match="changed while"):
        list(part.chunks(LINES))
    assert not list((tmp_path / "memo").iterdir())


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_one_fault_at_any_request_is_survived(read, s3, name, scheme):
    def attempt(case):
        texts = [f"{text} {scheme} {case}" for text in TEXTS]
        s3.requests.clear()
        s3.files[f"/corpus/{case}/{name}"] = encode(name, texts)
        assert read(f"{s3.url if scheme == 'http' else 's3:/'}/corpus/{case}/{name}").texts == texts

    attempt("sound")
    for number in range(len(s3.requests)):
        for fault in (429, 500, 502, 503, 504, "reset", "cut"):
            s3.faults = {number: fault}
            attempt(f"{fault}-{number}")


def test_a_cut_or_changed_object_in_s3_is_an_error(read, parts, s3):
    s3.files["/corpus/a.txt"], s3.fault, s3.framing = encode("a.txt", TEXTS), "cut", "close"
    with pytest.raises(DataError, match="could not be read"):
        read("s3://corpus/a.txt")
    s3.files, s3.fault = Changing(s3, after=len(s3.requests) + 2), None
    with pytest.raises(DataError, match="changed while"):
        read("s3://corpus/b.txt")


def test_the_waits_grow(read, host, monkeypatch, caplog):
    monkeypatch.setenv("LITFEED_RETRY_SECONDS", "5")
    host.files["/a.txt"], host.faults = b"one", {1: 503, 2: 503}
    started = time.monotonic()
    assert read(f"{host.url}/a.txt").texts == ["one"]
    assert time.monotonic() - started > 0.25 + 0.5 and "HTTP 503. Trying again in 0.5 s" in caplog.text


def test_a_signature_may_expire_once_the_download_has_begun(read, host):
    host.files["/a.txt"], host.faults = b"one", {2: 403}
    assert read(f"{host.url}/a.txt?sig=1").texts == ["one"] and host.methods == ["HEAD", "GET", "HEAD"]


def test_a_listing_from_0_1_serves_offline_and_is_renewed_online(read, parts, host, tmp_path):
    url, host.files["/a.txt"] = f"{host.url}/a.txt", b"one"
    stored = {"train": [[None, digest(host.tag(b"one"), 3, url), 3]]}
    write_record(tmp_path / "memo" / f"remote-{digest(url, 'None', None)}.json", stored)
    host.fault = 503
    [offline] = parts(url)["train"]
    host.fault = None
    assert read(url, refresh=False).texts == ["one"] and parts(url)["train"][0].digest == offline.digest


@pytest.mark.parametrize("status", [401, 403, 404])
@pytest.mark.parametrize("first_refused", [0, 1])
def test_a_refusal_is_not_retried(read, host, status, first_refused):
    host.files["/a.txt"], host.fault, host.faults = b"one", status, {0: None} if first_refused else {}
    with pytest.raises(DataError, match="credentials"):
        read(f"{host.url}/a.txt")
    assert host.methods == ["HEAD", "GET"]


def test_a_lasting_outage_keeps_the_finished_shards(host):
    rows = [row | {"id": "x" * 20_000} for row in instruction_rows(400)]
    host.files["/a.jsonl"], host.framing, host.fault, host.faults = jsonl(rows), "close", 503, {0: None, 1: "cut"}
    data = InstructionDataModule(f"{host.url}/a.jsonl", tiny_tokenizer(), prepare_workers=1)
    with pytest.raises(DataError, match=r"HTTP 503.*LITFEED_RETRY_SECONDS.*finished shards are kept"):
        data.prepare_data()
    finished, host.fault = shards(), None
    data.prepare_data()
    assert finished and finished < shards() and len(data.split("train")) == len(rows)


@pytest.mark.parametrize("tagged", [True, False])
@pytest.mark.parametrize(("head_status", "ranges"), [(200, True), (200, False), (403, True), (501, False)])
def test_a_run_downloads_a_file_once(host, tagged, head_status, ranges):
    def run():
        host.sent = 0
        data = InstructionDataModule(source, tokenizer, prepare_workers=1)
        data.prepare_data()
        data.setup()
        trainer(max_steps=1).fit(Stranger(), datamodule=data)
        return host.sent

    host.tag, host.head_status, host.ranges = host.tag if tagged else None, head_status, ranges
    body = host.files["/a.jsonl"] = jsonl(row | {"id": host.url * 3000} for row in instruction_rows(50))
    source, tokenizer = Source(f"{host.url}/a.jsonl"), tiny_tokenizer()
    assert len(body) <= run() <= len(body) + 1
    built = shards()
    assert run() == 0 if tagged else len(body) <= run() <= len(body) + 1
    assert shards() == built


@pytest.mark.parametrize("name", ["a.csv", "a.txt.gz", "a.jsonl.zip", "a.parquet"])
@pytest.mark.parametrize("kind", ["ranges", "no ranges", "no tag", "s3"])
def test_two_passes_fetch_each_byte_once(read, s3, name, kind):
    texts = [*large_texts(1), kind]
    s3.ranges, s3.tag = kind != "no ranges", None if kind == "no tag" else s3.tag
    body = s3.files[f"/corpus/{name}"] = encode(name, texts)
    url = f"{'s3:/' if kind == 's3' else s3.url}/corpus/{name}"
    assert read(url, LINES, split="train[-2:]").texts == texts[-2:]
    assert s3.sent == len(body)


@pytest.mark.parametrize(("name", "tagged"), [("a.txt", True), ("a.parquet", True), ("a.jsonl", False)])
def test_a_limit_fetches_only_the_head(read, host, name, tagged):
    texts = large_texts(24)
    host.tag, host.files[f"/{name}"] = (lambda _: "1") if tagged else None, encode(name, texts)
    assert read(f"{host.url}/{name}", LINES, limit=3).texts == texts[:3]
    assert host.sent < len(host.files[f"/{name}"]) / 2
    assert host.methods.count("GET") == 1 or name == "a.parquet"


def test_the_head_of_a_file_with_no_tag_covers_the_rows_that_are_read(parts, host):
    def digest(**options):
        return parts(f"{host.url}/a.jsonl", **options)["train"][0].digest

    texts = large_texts(6)
    host.tag, host.files["/a.jsonl"] = None, encode("a.jsonl", texts)
    before = digest(limit=3), digest(split="train[1500:]", limit=3)
    texts[1502] = texts[0]
    host.files["/a.jsonl"] = encode("a.jsonl", texts)
    assert digest(limit=3) == before[0] and digest(split="train[1500:]", limit=3) != before[1]


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "a.csv.zip", "a.parquet"])
@pytest.mark.parametrize("gzips", [("GET",), ("GET", "HEAD")])
@pytest.mark.parametrize("tagged", [True, False])
def test_a_server_that_compresses(read, parts, host, name, gzips, tagged):
    host.gzips, host.tag, host.files[f"/{name}"] = gzips, host.tag if tagged else None, encode(name, TEXTS)
    url = f"{host.url}/{name}"
    assert read(url).texts == TEXTS
    assert parts(url)["train"][0].digest == parts(url)["train"][0].digest


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_file_that_is_stored_with_content_encoding(read, s3, name):
    s3.headers, s3.files[f"/corpus/{name}"] = {"Content-Encoding": "gzip"}, encode("a.jsonl.gz", TEXTS)
    assert read(f"{s3.url}/corpus/{name}").texts == read(f"s3://corpus/{name}").texts == TEXTS


def test_a_page_in_place_of_an_archive_is_an_error(read, host):
    host.files["/a.txt.gz"] = b"<html>Log in</html>"
    with pytest.raises(DataError, match="Not a gzipped file"):
        read(f"{host.url}/a.txt.gz")


@pytest.mark.parametrize("head_status", [200, 405])
def test_an_empty_file(read, host, head_status):
    host.head_status, host.files["/a.txt"] = head_status, b""
    assert read(f"{host.url}/a.txt").texts == []

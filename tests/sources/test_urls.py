"""Signed URLs, and the secrets in URLs."""

import base64
import traceback

import pytest

from litfeed import InstructionDataModule
from litfeed.errors import DataError
from litfeed.sources import Source, as_sources
from litfeed.sources.urls import mask_url
from tests.helpers import instruction_rows, row_ids, shards, tiny_tokenizer
from tests.sources.test_download import jsonl


def test_a_url_is_sent_as_given(read, host):
    target = "/a%2fb/../c%7E.txt?X-Amz-Credential=k%2F1%2f2&Signature=a%2Bb+c%3D~|[]&&empty"
    host.files = {target: f"{host.url}/moved?sig=%2f%7E", "/moved?sig=%2f%7E": b"one", "/a%20%C3%A9.txt": b"two"}
    assert read(host.url + target).texts == ["one"]
    assert read(f"{host.url}/a é.txt").texts == ["two"]


def test_a_login_and_a_query_serve_all_data_files(read, host, tmp_path):
    host.files = {"/set/a.txt?token=SECRET": b"one", "/set/b.txt?token=SECRET": b"two"}
    url = host.url.replace("//", "//me:SECRET%2F@") + "/set/?token=SECRET"
    assert read(url, data_files=["a.txt", "b.txt"]).texts == ["one", "two"]
    assert host.logins == {"Basic " + base64.b64encode(b"me:SECRET/").decode()}
    assert all("SECRET" not in file.read_text() for file in (tmp_path / "memo").iterdir())


@pytest.mark.parametrize(
    "query",
    [
        "X-Amz-Date={0}&X-Amz-Expires={0}&X-Amz-Signature={0}",
        "Expires={0}&Policy={0}&Signature={0}&Key-Pair-Id=1",
        "sv=1&st={0}&se={0}&sig={0}",
        "id=7&token={0}",
    ],
)
@pytest.mark.parametrize("tagged", [True, False])
def test_a_new_signature_is_the_same_entry_and_resumes(host, query, tagged):
    def loader(signature):
        url = f"{host.url}/a.jsonl?{query.format(signature)}"
        data = InstructionDataModule(url, tiny_tokenizer(), batch_size=2, row_ids=True)
        data.prepare_data()
        return data.loader()

    host.tag, host.head_status, host.files["/a.jsonl"] = host.tag if tagged else None, 403, jsonl(instruction_rows(9))
    first = loader("old")
    batches = iter(first)
    next(batches)
    state, built = first.state_dict(), shards()
    second = loader("new")
    second.load_state_dict(state)
    assert row_ids(second) == row_ids(batches) and shards() == built


@pytest.mark.parametrize("name", ["id", "split", "se", "expires", "token", "key"])
def test_queries_that_choose_other_data_share_nothing(read, parts, host, name):
    host.tag, host.files = lambda _: "same", {f"/a.txt?{name}=1": b"one", f"/a.txt?{name}=2": b"two"}
    urls = [host.url + target for target in host.files]
    assert len({parts(url)["train"][0].digest for url in urls}) == 2
    assert [read(url, refresh=False).texts for url in urls] == [["one"], ["two"]]


@pytest.mark.parametrize(
    ("url", "masked"),
    [
        ("https://me:pw@host/a?token=x&download=true", "https://REDACTED@host/a?token=REDACTED&download=true"),
        ("https://host:8080/a@b?t=abc&split=dev&YWJj==", "https://host:8080/a@b?t=REDACTED&split=dev&REDACTED"),
        ("https://me:p/w#@host/a", "https://REDACTED@host/a"),
        ("s3://id:key@bucket/a?.txt", "s3://REDACTED@bucket/a?.txt"),
        ("abfs://container@account/a.txt", "abfs://container@account/a.txt"),
        ("what?.txt", "what?.txt"),
    ],
)
def test_mask_url(url, masked):
    assert mask_url(url) == masked


@pytest.mark.parametrize("fault", [401, 404, 503, "reset", "cut", "loop"])
@pytest.mark.parametrize("first_fault", [0, 1])
def test_no_failure_shows_a_secret(read, host, caplog, fault, first_fault):
    query = "?token='SECRET&SECRET"
    host.files["/a.txt"] = f"{host.url}/a.txt{query}" if fault == "loop" else b"one\ntwo"
    host.fault, host.faults = fault, {0: None} if first_fault else {}
    url = host.url.replace("//", "//SECRET:SECRET@") + f"/a.txt{query}"
    with pytest.raises(DataError) as error:
        read(url)
    assert "SECRET" not in "".join(traceback.format_exception(error.value)) + caplog.text


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("http://me:SECRET/SECRET@127.0.0.1/a.txt", "%2F"),
        ("s3://me:SECRET@bucket/a.txt", "AWS_SECRET_ACCESS_KEY"),
        ("zip://a.txt::http://me:SECRET@127.0.0.1/a.zip", "only an http"),
        ({"url": "http://me:" + "SECRET" * 20 + "@127.0.0.1"}, 'no setting "url"'),
        ({"name": "http://me:" + "SECRET" * 20 + "@127.0.0.1"}, "has no `path`"),
        ({"path": "a", "storage_options": {"secret": "SECRET"}}, 'no setting "storage_options"'),
        ({"path": "a", "data_files": "http://127.0.0.1/a.txt?token=SECRET"}, "data_files holds a URL"),
        ({"path": "a", "aligned_with": "http://127.0.0.1/a?token=SECRET", "name": "b"}, "applies only"),
        ("http://REDACTED@127.0.0.1/a.txt", "Give the whole URL again"),
        ("http://127.0.0.1/a.txt?token=REDACTED", "Give the whole URL again"),
    ],
)
def test_no_mistake_shows_a_secret(value, message, tmp_path):
    with pytest.raises(DataError, match=message) as error:
        as_sources(value)[0].parts(tmp_path, refresh=True)
    assert "SECRET" not in str(error.value).replace("AWS_SECRET", "")


def test_a_long_url_is_not_taken_for_a_file_name():
    source = Source("http://127.0.0.1/a?token=" + "x" * 5000)
    assert source.with_default_format("conll") is source

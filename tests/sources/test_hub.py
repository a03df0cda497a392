"""The real Hub clients against a loopback server. They fix their endpoint on import, so they get their own process."""

import hashlib
import io
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

OLD, NEW = "1" * 40, "2" * 40
CARD = b"""---
configs:
- config_name: chats
  default: true
  data_files:
  - {split: train, path: "chats/train-*"}
  - {split: dev, path: chats/dev.jsonl}
- config_name: nested
  data_files: nested.json
  field: data
---
"""
FILES = {
    "README.md": CARD,
    "chats/train-0.jsonl": b'{"text":"007"}\n{"text":"2024-01-02"}\n',
    "chats/train-1.jsonl": b'{"text":"old"}\n',
    "chats/dev.jsonl": b'{"text":"dev"}\n',
    "nested.json": b'{"data":[{"text":"inner"}]}',
}
COMMITS = {OLD: FILES, NEW: {**FILES, "chats/train-1.jsonl": b'{"text":"new"}\n'}}

LABELS_CARD = b"""---
dataset_info:
  features:
  - {name: text, dtype: string}
  - {name: label, dtype: {class_label: {names: {"0": bad, "1": good}}}}
---
"""
LINES = b"".join(b"line %d\n" % number for number in range(40))


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def zipped(name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


OTHER_REPOS = {
    "zipped": {"train.zip": zipped("cat/a.png", b"a cat")},
    "labels": {"README.md": LABELS_CARD, "train.parquet": parquet(text=["a"], label=[1])},
    "pets": {"train/cat/a.png": b"a cat", "train/dog/b.png": b"a dog"},
    "captions": {"train/a.png": b"a cat", "train/metadata.jsonl": b'{"file_name":"a.png","text":"Cat"}\n'},
    "lines": {"train.txt": LINES},
    "table": {"train.csv": b"text\n007\n008\n", "test.csv": b"text\n009\n"},
}

CLIENT = """
import json, pathlib, sys
import datasets
from litfeed.errors import DataError
from litfeed.sources import ReadOptions, Source

datasets.config.USE_PARQUET_EXPORT = False  # that would ask another host
datasets.config.STREAMING_READ_RETRY_INTERVAL = 0

def describe(parts, read):
    if not read:
        return [part.digest for part in parts]
    chunks = [chunk.parse() for part in parts for chunk in part.chunks(ReadOptions())]
    rows = [row for chunk in chunks for row in chunk.rows]
    return [rows, chunks[0].class_names] if read == "rows" else [row["text"] for row in rows]

for line in sys.stdin:
    memo, refresh, read, options = json.loads(line)
    try:
        if read == "load_dataset":
            answer = list(datasets.load_dataset(**options))
        else:
            found = Source(**options).parts(pathlib.Path(memo), refresh=refresh)
            answer = {split: describe(parts, read) for split, parts in found.items()}
    except DataError as error:
        answer = str(error)
    print(json.dumps(answer, default=bytes.decode), flush=True)
"""


class Hub:
    def __init__(self):
        self.main, self.requests = OLD, []
        self.fault = lambda method, path: None  # or a status, or "cut"

    def __call__(self, request):
        status, headers, body = self.answer(request)
        fault = self.fault(request.command, unquote(urlsplit(request.path).path))
        if fault == "cut":
            return status, headers | {"Content-Length": None}, body[: body.rfind(b"\n", 0, len(body) // 2) + 1]
        return (fault, {}, b"") if fault else (status, headers, body)

    def fail_once(self, fault, is_target):
        faults = iter([fault])
        self.fault = lambda method, path: next(faults, None) if is_target(f"{method} {path}") else None

    def answer(self, request):
        url = urlsplit(request.path)
        self.requests.append((request.command, path := unquote(url.path)))
        route = re.fullmatch(r"(?:/api)?/datasets/team/(\w+)(?:/([\w-]+)/(\w+)/?(.*))?", path)
        if not route or route[1] not in ("chats", *OTHER_REPOS):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        repo, action, revision, name = route.groups()
        commit = self.main if revision in (None, "main") else revision
        if (files := OTHER_REPOS.get(repo) or COMMITS.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        entries = {file: {"type": "file", "size": len(body), "oid": oid(body)} for file, body in files.items()}
        folders = {str(folder) for file in files for folder in PurePosixPath(file).parents[:-1]}
        entries |= {folder: {"type": "directory", "oid": "0"} for folder in folders}
        if action in (None, "revision"):
            return as_json({"id": f"team/{repo}", "sha": commit})
        if action == "paths-info":
            body = request.rfile.read(int(request.headers["Content-Length"])).decode()
            return as_json([{"path": file, **entries[file]} for file in parse_qs(body)["paths"] if file in entries])
        if action == "tree" and name in ("", *folders):
            deep = "recursive=true" in url.query.lower()
            below = [f for f in entries if f.startswith(f"{name}/") or not name]
            return as_json([{"path": f, **entries[f]} for f in below if deep or f.rpartition("/")[0] == name])
        if action == "resolve" and name in files:
            headers = {"X-Repo-Commit": commit, "ETag": oid(files[name])}
            if span := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", "")):
                body = files[name][int(span[1]) : int(span[2] or len(files[name])) + 1]
                headers["Content-Range"] = f"bytes {span[1]}-{int(span[1]) + len(body) - 1}/{len(files[name])}"
                return 206, headers, body
            return 200, headers, files[name]
        return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""

    def fetched(self):
        return {path.rpartition("/")[2] for method, path in self.requests if method == "GET" and ".jsonl" in path}


def oid(body):
    return hashlib.sha1(body).hexdigest()


def as_json(value):
    return 200, {"Content-Type": "application/json"}, json.dumps(value).encode()


@pytest.fixture
def hub(serve, tmp_path):
    hub = Hub()
    server = serve(hub)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
        "HF_ENDPOINT": server.url,
        "HF_HOME": str(tmp_path / "home"),
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "USE_TORCH": "0",
        "LITFEED_RETRY_SECONDS": "0",
        "no_proxy": "127.0.0.1",
    }
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", CLIENT], stdin=pipe, stdout=pipe, text=True, env=environment
    ) as client:

        def ask(path="team/chats", refresh=True, read=True, **options):
            hub.requests.clear()
            request = [str(tmp_path / "memo"), refresh, read, {"path": path, **options}]
            print(json.dumps(request), file=client.stdin, flush=True)
            return json.loads(client.stdout.readline())

        hub.ask, hub.stop = ask, server.stop
        yield hub


def test_configs_splits_and_errors(hub):
    assert hub.ask(split="train", limit=1) == {"train": ["007"]}
    assert hub.fetched() == {"train-0.jsonl"}
    assert hub.ask() == {"train": ["007", "2024-01-02", "old"], "validation": ["dev"]}
    assert hub.ask(split="train[-1:]+validation") == {"train": ["old", "dev"]}
    assert hub.ask(data_files="chats/dev.jsonl") == {"train": ["dev"]}
    assert hub.ask(name="nested") == {"train": ["inner"]}
    assert "['chats', 'nested']" in hub.ask(name="other")
    assert 'no revision "v9"' in hub.ask(revision="v9")
    assert "neither a local path nor a dataset on the Hub" in hub.ask("team/other")


def test_a_commit_is_resolved_once_and_serves_offline(hub):
    old = hub.ask(read=False)
    assert not hub.fetched()
    hub.main = NEW
    assert hub.ask(read=False, refresh=False) == old
    assert not hub.requests
    new = hub.ask(read=False)
    assert [a == b for a, b in zip(old["train"], new["train"], strict=True)] == [True, False]
    assert hub.ask(revision=OLD)["train"][-1] == "old"
    rows = hub.ask()
    assert rows["train"][-1] == "new"
    hub.stop()
    assert hub.ask(read=False) == new
    assert hub.ask() == rows
    assert "could not be reached" in hub.ask("team/other")


def test_cards_images_faults_and_the_cache_of_datasets(hub, tmp_path):
    """One test, since each needs a process."""
    labels = {"train": [[{"text": "a", "label": 1}], {"label": ["bad", "good"]}]}
    hub.fail_once(503, lambda request: request == "GET /api/datasets/team/labels")
    assert hub.ask("team/labels", read="rows", limit=1) == labels
    hub.fail_once(502, lambda request: request.startswith("GET") and request.endswith(".parquet"))
    assert hub.ask("team/labels", read="rows") == labels

    hub.fail_once(504, lambda request: "/tree/" in request)
    rows, names = hub.ask("team/pets", read="rows")["train"]
    assert [(row["image"]["bytes"], names["label"][row["label"]]) for row in rows] == [
        ("a cat", "cat"),
        ("a dog", "dog"),
    ]
    [row], _ = hub.ask("team/captions", read="rows")["train"]
    assert (row["image"]["bytes"], row["text"]) == ("a cat", "Cat")
    [row], _ = hub.ask("team/zipped", read="rows")["train"]
    assert row["image"]["bytes"] == "a cat"

    # Streamed by us, streamed by `datasets`, and downloaded.
    for options in ({"format": "text", "limit": 99}, {}, {"format": "text"}):
        hub.fault = lambda method, path: "cut" if method == "GET" and path.endswith(".txt") else None
        assert "could not be read" in hub.ask("team/lines", **options)
        hub.fail_once("cut", lambda request: request.startswith("GET") and request.endswith(".txt"))
        assert "\n".join(hub.ask("team/lines", **options)["train"]).split() == LINES.decode().split()

    assert hub.ask("team/table", read="load_dataset") == ["train", "test"]
    assert hub.ask(read="load_dataset", name="nested") == ["train"]
    hub.stop()
    assert hub.ask("team/table") == {"train": ["007", "008"], "test": ["009"]}
    assert hub.ask(name="nested") == {"train": ["inner"]}
    assert "could not be reached" in hub.ask()  # its default config is another
    assert "could not be reached" in hub.ask("team/table", revision=NEW)
    next(tmp_path.glob("home/hub/*table/snapshots/*/test.csv")).unlink()
    assert hub.ask("team/table") == {"train": [7, 8], "test": [9]}

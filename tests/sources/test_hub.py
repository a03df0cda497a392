"""The real Hub clients against a loopback server. They fix their endpoint on import, so they get their own process."""

import hashlib
import json
import os
import re
import subprocess
import sys
from urllib.parse import parse_qs, unquote, urlsplit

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

CLIENT = """
import json, pathlib, sys
from litfeed.errors import DataError
from litfeed.sources import ReadOptions, Source

for line in sys.stdin:
    memo, refresh, read, options = json.loads(line)
    try:
        answer = {
            split: [row["text"] for part in parts for chunk in part.chunks(ReadOptions()) for row in chunk.parse().rows]
            if read else [part.digest for part in parts]
            for split, parts in Source(**options).parts(pathlib.Path(memo), refresh=refresh).items()
        }
    except DataError as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""


class Hub:
    def __init__(self):
        self.main, self.requests = OLD, []

    def __call__(self, request):
        url = urlsplit(request.path)
        self.requests.append((request.command, path := unquote(url.path)))
        route = re.fullmatch(r"(?:/api)?/datasets/team/chats(?:/([\w-]+)/(\w+)/?(.*))?", path)
        if not route:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        action, revision, name = route.groups()
        commit = self.main if revision in (None, "main") else revision
        if (files := COMMITS.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        entries = {file: {"type": "file", "size": len(body), "oid": oid(body)} for file, body in files.items()}
        entries["chats"] = {"type": "directory", "oid": "0"}
        if action in (None, "revision"):
            return as_json({"id": "team/chats", "sha": commit})
        if action == "paths-info":
            body = request.rfile.read(int(request.headers["Content-Length"])).decode()
            return as_json([{"path": file, **entries[file]} for file in parse_qs(body)["paths"] if file in entries])
        if action == "tree" and name in ("", "chats"):
            deep = "recursive=true" in url.query.lower() and not name
            return as_json([{"path": f, **entries[f]} for f in entries if deep or f.rpartition("/")[0] == name])
        if action == "resolve" and name in files:
            headers = {"X-Repo-Commit": commit, "ETag": oid(files[name])}
            if span := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", "")):
                return 206, headers, files[name][int(span[1]) : int(span[2]) + 1]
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

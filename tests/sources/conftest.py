import pickle
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from litfeed.sources import ReadOptions, Source
from tests.file_server import FileServer


@dataclass
class Result:
    """The parsed chunks of a split, and their rows and lines joined up."""

    rows: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    faults: dict = field(default_factory=dict)
    """Line → cause."""
    chunks: list = field(default_factory=list)

    @property
    def texts(self):
        return [row["text"] for row in self.rows]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def parts(tmp_path):
    return lambda path, refresh=True, **options: Source(path, **options).parts(tmp_path / "memo", refresh=refresh)


@pytest.fixture
def read(parts):
    """Read a source as preparation does, with each chunk pickled on its way to a worker and back."""

    def read(path, options=None, of="train", **settings):
        result = Result()
        for part in parts(path, **settings)[of]:
            for chunk in part.chunks(options or ReadOptions()):
                in_worker = pickle.loads(pickle.dumps(chunk))
                rows = pickle.loads(pickle.dumps(in_worker.parse()))
                assert len(rows.rows) == len(rows.lines) > 0 or not rows.faults
                result.rows += rows.rows
                result.lines += rows.lines
                result.faults |= {rows.lines[place]: cause for place, cause in rows.faults.items()}
                result.chunks.append(rows)
            part.check_unchanged()
        return result

    return read


@pytest.fixture
def host(monkeypatch):
    """A `FileServer`. Failed requests are tried twice more, with no wait."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("LITFEED_RETRY_SECONDS", "0")
    with FileServer() as server:
        yield server


@pytest.fixture(scope="session")
def serve():
    """Start a loopback server that answers with `answer(request) -> (status, headers, body)`."""
    servers = []

    def serve(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = answer(self)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    if value is not None:
                        self.send_header(name, str(value))
                self.end_headers()
                if self.command != "HEAD":
                    self.wfile.write(body)

            do_HEAD = do_POST = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.stop = lambda: (server.shutdown(), server.server_close())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.stop()

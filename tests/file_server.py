"""A loopback server of files, with the faults and the missing features of real ones. It also passes for S3."""

import gzip
import re
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import xxhash

_BLOCK_BYTES = 1 << 16


class FileServer(ThreadingHTTPServer):
    """Serves `files`, by path with its query, or else by path alone.

    `faults` maps a request's number, from 0, to a status, "reset" or "cut". `fault` is that of all other requests.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.fault = {}, {}, None
        self.tag = xxhash.xxh64_hexdigest  # makes a body's ETag; None sends none
        self.head_status, self.ranges, self.gzips = 200, True, ()
        self.framing = "length"  # or "chunked", or "close"
        self.headers = {}
        self.requests, self.logins, self.sent = [], set(), 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up."""

    @property
    def methods(self):
        return [method for method, _ in self.requests]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        server = self.server
        fault = server.faults.get(len(server.requests), server.fault)
        server.requests.append((self.command, self.path))
        server.logins.add(self.headers.get("Authorization"))
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BLOCK_BYTES)
        body = server.files.get(self.path, server.files.get(self.path.partition("?")[0]))
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
        elif isinstance(fault, int) or body is None:
            self._start(fault if isinstance(fault, int) else 404, {"Content-Length": 0})
        elif isinstance(body, str):
            self._start(302, {"Location": body, "Content-Length": 0})
        elif self.command == "HEAD" and server.head_status != 200:
            self._start(server.head_status, {"Content-Length": 0})
        else:
            self._send_file(body, cut=fault == "cut")

    do_HEAD = do_GET

    def _send_file(self, body, cut):
        server, status, headers = self.server, 200, dict(self.server.headers)
        if server.tag:
            headers["ETag"] = server.tag(body)
            if self.headers.get("If-None-Match") == headers["ETag"]:
                return self._start(304, headers)
        if self.command in server.gzips:
            body, headers["Content-Encoding"] = gzip.compress(body, 1, mtime=len(server.requests)), "gzip"
        elif server.ranges and (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            start, stop = int(span[1]), min(int(span[2] or len(body)) + 1, len(body))
            if start >= len(body):
                return self._start(416, {"Content-Length": 0})
            status, headers["Content-Range"] = 206, f"bytes {start}-{stop - 1}/{len(body)}"
            body = body[start:stop]
        chunked = server.framing == "chunked" and self.command == "GET"
        if server.framing == "length" or self.command == "HEAD":
            headers["Content-Length"] = len(body)
        self._start(status, headers | ({"Transfer-Encoding": "chunked"} if chunked else {}))
        if self.command == "HEAD":
            return None
        if cut:  # at a line end, so that what arrives can be parsed
            body = body[: body.rfind(b"\n", 0, len(body) // 2) + 1]
        for start in range(0, len(body), _BLOCK_BYTES):
            block = body[start : start + _BLOCK_BYTES]
            server.sent += len(block)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(block), block) if chunked else block)
        return self.wfile.write(b"0\r\n\r\n" if chunked and not cut else b"")

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "Connection": "close"}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass

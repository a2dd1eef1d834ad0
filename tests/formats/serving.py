"""A folder served on the loopback address, by a server that counts bytes and can misbehave."""

import re
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        path = server.folder / unquote(self.path.partition("?")[0][1:])
        if answer := server.gate(self):
            return self.answer(*answer)
        if server.failures:
            server.failures -= 1
            return self.send_error(503)
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        headers = {"ETag": f'"{zlib.crc32(content)}"'} if server.etags else {}
        span = server.ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if not span:
            return self.answer(200, headers, content)
        start, stop = int(span[1]), min(int(span[2]) + 1, len(content))
        if start >= stop:
            return self.answer(416, {"Content-Range": f"bytes */{len(content)}"})
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        self.answer(206, headers, content[start:stop])

    def answer(self, status, headers, content=b""):
        server = self.server
        self.send_response(status)
        if server.lengths:
            headers = headers | {"Content-Length": len(content)}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        if server.cuts and content:
            server.cuts -= 1
            content = content[: len(content) // 2]
        server.sent += len(content)
        with suppress(ConnectionError):  # the client wanted only the headers
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def served(folder, handler=Handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        server.ranges = server.etags = server.lengths = True
        server.failures = server.cuts = server.sent = 0  # the first two count down
        server.requests, server.gate = [], lambda request: None  # or a status and headers
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()

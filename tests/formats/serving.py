"""A folder served on the loopback address, by a server that counts bytes and can misbehave."""

import re
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        path = server.folder / unquote(self.path.partition("?")[0][1:])
        if server.failures:
            server.failures -= 1
            return self.send_error(503)
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        self.send_response(206 if span and server.ranges else 200)
        if server.etags:
            self.send_header("ETag", f'"{zlib.crc32(content)}"')
        if span and server.ranges:
            start, stop = int(span[1]), min(int(span[2]) + 1, len(content))
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(content)}")
            content = content[start:stop]
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        server.sent += len(content)
        self.wfile.write(content[: len(content) // 2] if server.cuts else content)

    def log_message(self, *_):
        pass


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.folder, server.url = folder, f"http://127.0.0.1:{server.server_port}"
        server.ranges, server.etags, server.cuts = True, True, False
        server.failures = server.sent = 0
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()

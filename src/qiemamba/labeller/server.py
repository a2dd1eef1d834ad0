"""The page's server, in a thread of its own, on this machine's loopback address."""

import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from html import escape

import uvicorn

from qiemamba.errors import InputError
from qiemamba.labeller.gate import Gate, Keys
from qiemamba.labeller.routes import application
from qiemamba.labeller.workspace import Workspace
from qiemamba.progress import stop_if_cancelled

HOST = "127.0.0.1"
MOST_CONNECTIONS = 200


def listening(port: int) -> socket.socket:
    """On any free port, for 0."""
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Port {port} cannot be used: {error}. Choose another --port, or leave it out."
        ) from error


class Page:
    """What `label` returns. It serves until `close`, or until the end of a `with` block."""

    def __init__(self, space: Workspace, listener: socket.socket) -> None:
        self.port, self._keys, self._runs = listener.getsockname()[1], Keys(), space.runs
        config = uvicorn.Config(
            Gate(application(space), self._keys, self.port),
            log_config=None,  # the caller's logging stays as it is
            access_log=False,  # it would hold the token
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=5,
        )
        self._server = uvicorn.Server(config)
        self._thread = _started(lambda: self._server.run([listener]))

    @property
    def url(self) -> str:
        return self._address(self._keys.token)

    def directions(self) -> str:
        return (
            f"{self.url}\n"
            "Open that address to label. Each edit is saved at once, and Ctrl+C stops the page.\n"
            f"From another machine, first run there: ssh -N -L {self.port}:{HOST}:{self.port} HOST"
        )

    def open_browser(self) -> None:
        _started(lambda: webbrowser.open(self._address(self._keys.once)))

    def wait(self) -> None:
        """Serve until Ctrl+C, or until the call is cancelled."""
        with self, suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                threading.Event().wait(0.5)
                stop_if_cancelled()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._runs.close()

    def __enter__(self) -> "Page":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _address(self, token: str) -> str:
        return f"http://{HOST}:{self.port}/?token={token}"

    def _repr_html_(self) -> str:
        return f'<a href="{escape(self.url)}" target="_blank">Open the labelling page</a>'


def _started(work: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread

"""Asking HTTP and S3 servers for bytes, with their libraries' credentials and retries.

Their own errors and log lines quote whole addresses, tokens included, so none is passed on.
"""

import logging
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from qiemamba.errors import InputError, import_extra

TIMEOUT_S = 30
RETRIES = 3
BACKOFF_S = 0.25
PIECE_BYTES = 2**20


class Version(NamedTuple):
    """What a server says of a file's state."""

    size: int
    etag: str = ""
    modified: str = ""


class Reply(NamedTuple):
    content: bytes | None  # None from a server that gives only whole files
    version: Version


class Absent(InputError):
    """The server has no such file."""


class Denied(Absent):
    """The server will not give the file, or say whether it has one."""


REFUSALS = {404: Absent, 410: Absent, 400: Denied, 401: Denied, 403: Denied}


def server_for(address: str) -> "Http | S3":
    return S3() if address.lower().startswith("s3://") else Http()


class Http:
    """Credentials are those of the address or of .netrc."""

    def get(self, address: str, start: int, stop: int) -> Reply:
        with self._request(address, Range=f"bytes={start}-{stop - 1}") as response:
            if response.status_code == 416:  # the file ends before `start`
                return Reply(b"", Version(0))
            span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if response.status_code != 206 or not span or int(span[1]) != start:
                return Reply(None, self._version(response))
            return Reply(response.content, self._version(response)._replace(size=int(span[2])))

    def download(self, address: str, out: BinaryIO) -> Version:
        with self._request(address) as response:
            for piece in response.iter_content(PIECE_BYTES):
                out.write(piece)
            return self._version(response)

    def listing(self, pattern: str) -> list[str]:
        return []  # HTTP has no folders

    def _version(self, response: Any) -> Version:
        headers = response.headers
        size = int(headers.get("Content-Length", 0))
        return Version(size, headers.get("ETag", ""), headers.get("Last-Modified", ""))

    @contextmanager
    def _request(self, address: str, **headers: str) -> Iterator[Any]:
        import requests

        headers["Accept-Encoding"] = "identity"
        asking = _asking.set(True)
        try:
            with _session().get(address, headers=headers, stream=True, timeout=TIMEOUT_S) as got:
                if got.status_code >= 400 and got.status_code != 416:
                    cause = f"the server answered {got.status_code} {got.reason}"
                    raise _failure(address, cause, REFUSALS.get(got.status_code, InputError))
                yield got
        except (requests.RequestException, ValueError) as error:
            raise _failure(address, f"the connection failed ({type(error).__name__})") from None
        finally:
            _asking.reset(asking)


class S3:
    """Credentials and the endpoint are found as by the AWS tools."""

    def get(self, address: str, start: int, stop: int) -> Reply:
        with self._files(address) as files:
            bucket, key, _ = files.split_path(address)
            if not key:
                raise FileNotFoundError
            # The version is taken last, so that it cannot be older than the bytes.
            content = files.cat_file(address, start=start, end=stop)
            return Reply(content, self._version(files, bucket, key))

    def download(self, address: str, out: BinaryIO) -> Version:
        with self._files(address) as files, files.open(address) as stream:
            for piece in iter(lambda: stream.read(PIECE_BYTES), b""):
                out.write(piece)
            return self._version(files, *files.split_path(address)[:2])

    def listing(self, pattern: str) -> list[str]:
        with self._files(pattern) as files:
            found = files.glob(pattern, detail=True)
        return [f"s3://{name}" for name, about in found.items() if about["type"] == "file"]

    def _version(self, files: Any, bucket: str, key: str) -> Version:
        about = files.call_s3("head_object", Bucket=bucket, Key=key)
        return Version(about["ContentLength"], about.get("ETag", ""), str(about["LastModified"]))

    @contextmanager
    def _files(self, address: str) -> Iterator[Any]:
        import_extra("s3fs", "s3")
        try:
            yield _s3(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))
        except FileNotFoundError:
            raise _failure(address, "there is no such object", Absent) from None
        except PermissionError:
            raise _failure(address, "access is denied", Denied) from None
        except Exception as error:
            cause = f"{type(error).__name__} (for a public bucket, set AWS_NO_SIGN_REQUEST=YES)"
            raise _failure(address, cause) from None


@lru_cache(maxsize=4)
def _s3(settings: frozenset[tuple[str, str]]) -> Any:
    """A connection keeps the settings that it started with, so each set of them has its own."""
    import s3fs

    unsigned = dict(settings).get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")
    options = {"anon": True} if unsigned else {}
    return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True, **options)


def _failure(address: str, cause: str, kind: type[InputError] = InputError) -> InputError:
    return kind(
        f"{address.partition('?')[0]} cannot be fetched: {cause}. "
        "Check the address and your credentials, and try again."
    )


_asking: ContextVar[bool] = ContextVar("asking", default=False)
_sessions = threading.local()


def _session() -> Any:
    """This thread's session, which keeps connections and the cookies of a login."""
    import requests
    from urllib3 import Retry

    if not hasattr(_sessions, "session"):
        for name in ("connection", "connectionpool", "poolmanager", "util.retry"):
            logging.getLogger(f"urllib3.{name}").addFilter(_not_ours)
        retry = Retry(
            RETRIES,
            backoff_factor=BACKOFF_S,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
        )
        _sessions.session = requests.Session()
        for scheme in ("http://", "https://"):
            _sessions.session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return _sessions.session


def _not_ours(record: logging.LogRecord) -> bool:
    return not _asking.get()

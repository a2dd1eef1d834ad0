"""Byte ranges from HTTP and S3 servers, through fsspec, each with the version of its file.

The libraries' own errors quote whole addresses, tokens included, so none is passed on.
"""

import errno
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from qiemamba.call import kept
from qiemamba.errors import InputError, import_extra, without_secrets
from qiemamba.progress import stop_if_cancelled

TIMEOUT_S = 30
PAUSES_S = (1, 3, 9)  # before each further try
LONGEST_PAUSE_S = 60  # that a server may ask for
URL_MARKS = "%/:=&?+!$,;'@()*[]"  # sent as typed, since a signature covers its address's spelling


class Version(NamedTuple):
    """What a server says of a file's state. None is what it leaves unsaid."""

    size: int | None
    etag: str | None = None
    modified: str | None = None

    def contradicts(self, other: "Version") -> bool:
        return any(
            None not in pair and pair[0] != pair[1] for pair in zip(self, other, strict=True)
        )


class Reply(NamedTuple):
    content: bytes | None  # None from a server that gives only whole files
    version: Version


class Absent(InputError):
    """The server has no such file."""


class Denied(Absent):
    """The server will not give the file, or say whether it has one."""


class _Transient(InputError):
    """A failure that may pass, so that the request is worth another try."""

    retry_after_s: int | None = None


FAILURES: dict[int, type[InputError]] = {
    **dict.fromkeys((404, 410), Absent),
    **dict.fromkeys((400, 401, 403), Denied),
    **dict.fromkeys((408, 429, 500, 502, 503, 504), _Transient),
}


def server_for(address: str) -> "Http | S3":
    """This call's connections to that kind of server."""
    return kept(S3) if address.lower().startswith("s3://") else kept(Http)


class _NotTheRange(Exception):
    """Stops fsspec from reading a response that is not the range asked for."""


class Http(AbstractContextManager["Http"]):
    """Credentials are those of the address or of .netrc. A login's cookies are kept."""

    def __init__(self) -> None:
        from fsspec.implementations.http import HTTPFileSystem

        logging.getLogger("fsspec.http").addFilter(_scrub)
        self._files = HTTPFileSystem(get_client=self._start, encoded=True, skip_instance_cache=True)
        self._session: Any = None

    async def _start(self, **_: Any) -> Any:
        import aiohttp

        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=_certificates()),
            cookie_jar=aiohttp.CookieJar(unsafe=True, quote_cookie=False),  # from IP addresses too
            headers={"Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(sock_connect=TIMEOUT_S, sock_read=TIMEOUT_S),
            requote_redirect_url=False,
            trust_env=True,  # proxies and .netrc
        )
        return self._session

    def __exit__(self, *_: object) -> None:
        if self._session:
            self._files.close_session(self._files.loop, self._session)

    def get(self, address: str, start: int, stop: int) -> Reply:
        request = partial(self._files.cat_file, start=start, end=stop)
        return _retried(partial(_ask, request, address, start))

    def download(self, address: str, path: Path) -> Version:
        request = partial(self._files.get_file, lpath=str(path))
        return _retried(partial(_ask, request, address, None)).version

    def listing(self, pattern: str) -> list[str]:
        return []  # HTTP has no folders


def _retried(ask: Callable[[], Reply]) -> Reply:
    for pause_s in PAUSES_S:
        try:
            return ask()
        except _Transient as failure:
            stop_if_cancelled()
            time.sleep(min(failure.retry_after_s or pause_s, LONGEST_PAUSE_S))
    return ask()


def _ask(request: Callable[..., Any], address: str, start: int | None) -> Reply:
    """One request, for the range from `start` or for the whole file.

    fsspec returns only the body, so the status and headers are taken from aiohttp's hook.
    """
    import aiohttp

    response: Any = None

    async def look_at_headers(received: Any) -> None:
        nonlocal response
        response = received
        if not response.ok or (start is not None and _range_of(response)[0] != start):
            response.release()
            raise _NotTheRange

    try:
        content = request(quote(address, URL_MARKS), raise_for_status=look_at_headers)
    except _NotTheRange:
        if response.status == 416:  # the file ends before `start`
            return Reply(b"", Version(0))
        if response.ok:
            return Reply(None, _version_of(response))
        raise _refusal(address, response) from None
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        is_lasting = isinstance(error, ValueError)  # a malformed address, or a bad certificate
        cause = f"the connection failed ({type(error).__name__})"
        raise _failure(address, cause, InputError if is_lasting else _Transient) from None
    if start is not None and start + len(content) != _range_of(response)[1]:
        raise _failure(address, "the connection failed in the middle of a reply", _Transient)
    return Reply(content, _version_of(response))


def _refusal(address: str, response: Any) -> InputError:
    cause = f"the server answered {response.status} {response.reason}"
    failure = _failure(address, cause, FAILURES.get(response.status, InputError))
    if isinstance(failure, _Transient) and response.headers.get("Retry-After", "").isdecimal():
        failure.retry_after_s = int(response.headers["Retry-After"])
    return failure


def _range_of(response: Any) -> tuple[Any, Any, Any]:
    """The start and stop of a partial response, and the size of its file. Else three Nones."""
    span = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
    if response.status != 206 or not span:
        return None, None, None
    return int(span[1]), int(span[2]) + 1, int(span[3])


def _version_of(response: Any) -> Version:
    size = _range_of(response)[2] if response.status == 206 else response.content_length
    return Version(size, response.headers.get("ETag"), response.headers.get("Last-Modified"))


@cache
def _certificates() -> Any:
    """An SSL context with the system's certificates and certifi's. macOS's Python may have none."""
    import ssl

    import certifi

    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _scrub(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


class S3(AbstractContextManager["S3"]):
    """Credentials and the endpoint are found as by the AWS tools, and s3fs does the retrying."""

    def __init__(self) -> None:
        self._connect = cache(_connect_to_s3)

    def __exit__(self, *_: object) -> None:
        self._connect.cache_clear()  # s3fs closes a connection when it is dropped

    def get(self, address: str, start: int, stop: int) -> Reply:
        with self._files(address) as files:
            if address.endswith("/") or not files.split_path(address)[1]:
                raise FileNotFoundError  # a folder, though an empty object may mark it
            try:
                content = files.cat_file(address, start=start, end=stop)
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                content = b""  # the object ends before `start`
            about = files.info(address)  # asked last, so that it is no older than the bytes
        return Reply(content, Version(about["size"], about["ETag"], str(about["LastModified"])))

    def listing(self, pattern: str) -> list[str]:
        with self._files(pattern) as files:
            found = files.glob(pattern, detail=True)
        return [f"s3://{name}" for name, about in found.items() if about["type"] == "file"]

    @contextmanager
    def _files(self, address: str) -> Iterator[Any]:
        import_extra("s3fs", "s3")
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        try:
            yield self._connect(settings)
        except FileNotFoundError:
            raise _failure(address, "there is no such object", Absent) from None
        except PermissionError:
            raise _failure(address, "access is denied", Denied) from None
        except Exception as error:
            cause = f"{type(error).__name__} (for a public bucket, set AWS_NO_SIGN_REQUEST=YES)"
            raise _failure(address, cause) from None


def _connect_to_s3(settings: frozenset[tuple[str, str]]) -> Any:
    """Connect to S3. A connection keeps its first settings, so each set of them gets its own."""
    import s3fs

    unsigned = dict(settings).get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")
    return s3fs.S3FileSystem(anon=unsigned, use_listings_cache=False, skip_instance_cache=True)


def _failure(address: str, cause: str, kind: type[InputError] = InputError) -> InputError:
    return kind(
        f"{address.partition('?')[0]} cannot be fetched: {cause}. "
        "Check the address and your credentials, and try again."
    )

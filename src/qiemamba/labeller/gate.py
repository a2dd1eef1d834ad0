"""Who gets in: requests under our own host name, from our own page, that hold the token."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OUR_HOSTS = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # any port, as SSH may forward another
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Keys:
    """The token, and a pass that works once: a browser's command line is visible to other users."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(32)
        self.once = secrets.token_urlsafe(32)

    def fits(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())

    def spend(self, given: str) -> bool:
        spent = secrets.compare_digest(given.encode(), self.once.encode())
        if spent:
            self.once = secrets.token_urlsafe(32)
        return spent


class Gate:
    def __init__(self, app: ASGIApp, keys: Keys, port: int) -> None:
        self.app, self.keys = app, keys
        self.cookie = f"qiemamba-{port}"  # a browser shares cookies between ports

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        given = request.query_params.get("token", "")
        by_address = self.keys.fits(given) or self.keys.spend(given)
        objection = self._objection(request, by_address)
        refusal = PlainTextResponse(objection, 403) if objection else None

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
                if by_address and not refusal:
                    cookie = f"{self.cookie}={self.keys.token}; HttpOnly; SameSite=Strict; Path=/"
                    headers.append("set-cookie", cookie)
            await send(message)

        await (refusal or self.app)(scope, receive, send_guarded)

    def _objection(self, request: Request, by_address: bool) -> str | None:
        host = request.headers.get("host", "")
        if not OUR_HOSTS.fullmatch(host):
            return "This page answers only as 127.0.0.1 or localhost."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Other sites may not use this page."
        if by_address:
            return None
        # Pages on other ports of this machine count as the same site, and would send the cookie.
        ours = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if ours and self.keys.fits(request.cookies.get(self.cookie, "")):
            return None
        return "Open the whole address that `qiemamba label` printed, with its token."

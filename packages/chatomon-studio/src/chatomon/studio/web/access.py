"""Refuses requests that do not come from the page that this studio process opened."""

import secrets
from pathlib import Path

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BYTES = 2_000_000
MAX_CASE_BYTES = 50_000_000

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOCKED_PAGE = Path(__file__).with_name("static") / "locked.html"
_LOCKED_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class AccessControl:
    """ASGI middleware that checks host, origin, token and size, and sets security headers.

    The token is the first part of every path. A cookie would be sent to every port of the host.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        app = _response(scope, *refusal) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        """The status code and message with which to refuse the request, or `None` to serve it."""
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts:
            return 403, "The studio answers only at the address that it printed."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "The studio answers only its own page."
        token, _, path = scope["path"].removeprefix("/").partition("/")
        if not secrets.compare_digest(token.encode(errors="replace"), self._token):
            return 403, "This needs the address that the studio printed, with its token."
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        limit = MAX_CASE_BYTES if path == "api/cases" else MAX_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return 413, f"This is over the studio's limit of {limit // 10**6} MB."
        return None


def _response(scope: Scope, status: int, message: str) -> Response:
    """A person who has opened a wrong address gets a page. Any other request gets JSON."""
    if status == 403 and "text/html" in Headers(scope=scope).get("accept", ""):
        headers = {"Content-Security-Policy": _LOCKED_POLICY}
        return HTMLResponse(_LOCKED_PAGE.read_bytes(), status, headers)
    return JSONResponse({"error": message}, status)

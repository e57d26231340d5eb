"""What every request must show, and what every response says to the browser.

The token travels in each address. A cookie would go to every other server on 127.0.0.1, whatever its port.
"""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Under no-referrer, a browser would post the panel's own forms with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self._port = port
        self._token = secrets.token_urlsafe(24)
        self._ticket: str | None = None
        self._hosts = {name if port == 80 else f"{name}:{port}" for name in (HOST, "localhost")}
        self.address = f"http://{HOST}:{port}/?token={self._token}"

    def invitation(self) -> str:
        """An address that works once, since other users can read a browser's arguments."""
        self._ticket = secrets.token_urlsafe(24)
        return f"http://{HOST}:{self._port}/?ticket={self._ticket}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._stop(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _stop(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse(f"The panel answers only as {HOST} or localhost.", 403)
        if origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD")):
            return PlainTextResponse("The panel takes requests only from its own pages.", 403)
        if self._ticket and _same(request.query_params.get("ticket", ""), self._ticket):
            self._ticket = None
            return RedirectResponse(self.address, 303)
        if not _same(request.query_params.get("token", ""), self._token):
            return PlainTextResponse("Open the whole address that `jth panel` printed. Each run has a new token.", 403)
        return None


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())

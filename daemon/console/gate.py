"""Decides who may talk to the console. Every HTTP request and WebSocket passes through here."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scotopic.client.connection import LOOPBACK

_HEADERS = {
    # Vue compiles templates in the page, which takes `unsafe-eval`.
    "Content-Security-Policy": (
        "default-src 'self' data:; script-src 'self' 'unsafe-inline' 'unsafe-eval'; "
        "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Gate:
    """`name` is what other machines call this one, and `token` what they must show."""

    def __init__(self, app: ASGIApp, name: str | None, token: str) -> None:
        self._app, self._name, self._token = app, name, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = None if scope["type"] == "lifespan" else self._own_answer(HTTPConnection(scope))
        if answer and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (answer or self._app)(scope, receive, send_with_headers)

    def _own_answer(self, request: HTTPConnection) -> Response | None:
        address, port = request.scope["server"]
        names = (address, "localhost" if address == LOOPBACK else (self._name or address).lower())
        # A name that someone else's DNS points here would make their page's origin look like ours.
        if request.headers.get("host", "").lower().partition(":")[0] not in names:
            return _refusal(f"this console answers only as {' or '.join(dict.fromkeys(names))}")
        if _is_foreign(request):
            return _refusal("this console takes requests only from its own page")
        cookie = f"scotopic-token-{port}"
        if address == LOOPBACK:
            return None
        if self._is_token(request.query_params.get("token", "")):
            welcome = RedirectResponse("/", 303)
            welcome.set_cookie(cookie, self._token, httponly=True, samesite="strict")
            return welcome
        if self._is_token(request.cookies.get(cookie, "")):
            return None
        return _refusal("open the address with the token that the console printed when it started")

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), self._token.encode())


def _is_foreign(request: HTTPConnection) -> bool:
    headers = request.headers
    if "origin" in headers or request.scope.get("method") not in ("GET", "HEAD"):
        return headers.get("origin") != f"http://{headers['host']}"
    # Images, scripts and frames are fetched with no Origin. A link from elsewhere may open the page.
    from_elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return from_elsewhere and headers.get("sec-fetch-dest") != "document"


def _refusal(reason: str) -> Response:
    return PlainTextResponse(f"Refused: {reason}.\n", 403)

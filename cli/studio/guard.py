"""Keeps other sites out of the studio, and its page from asking anything of them."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HOST = "127.0.0.1"
POLICY = "Content-Security-Policy"
# For uploads and results: whatever they hold, it runs no script and loads nothing.
INERT = {POLICY: "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'self'"}
_HEADERS = {
    POLICY: "default-src 'self'; img-src 'self' blob:; media-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # or faces would outlive the studio, in the browser's cache
}


class _SameOrigin:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        is_own = headers.get("origin") in (None, f"http://{headers['host']}")
        answer = self._app if is_own else PlainTextResponse("Other sites cannot use the studio.", 403)
        await answer(scope, receive, send_guarded)


# Without the first, a web page could reach the studio under a name of its own that points here.
GUARDS = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"]), Middleware(_SameOrigin)

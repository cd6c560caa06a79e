"""The server of the review page. It listens on loopback only, and answers only at an address that holds its token."""

import asyncio
import json
import secrets
import threading
import time
import webbrowser
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, HTTPError, RequestHandler

from paracount.reporting.page import plotly_script, template_text
from paracount.reviewing.pictures import ImagesMissingError
from paracount.reviewing.session import Session
from paracount_storage.errors import InputError

_LOOPBACK, _LOCAL_NAMES = "127.0.0.1", ("127.0.0.1", "localhost", "::1")
_SCRIPTS = "common.js", "viewer.js", "field.js", "questions.js", "learn.js", "start.js"
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"
_LARGEST_REQUEST_BYTES, _SAVE_AFTER_IDLE_SECONDS, _COARSEST_LEVEL = 8 * 2**20, 20, 16


class _Server:
    """One thread works on the session, so requests from several tabs take turns. Others read pixels."""

    def __init__(self, session: Session) -> None:
        self.session, self.token, self.launch_token = session, secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self.in_turn, self.readers, self.last_request = ThreadPoolExecutor(1), ThreadPoolExecutor(3), time.monotonic()

    def save_if_needed(self) -> None:
        if self.session.ledger.unsaved:
            self.session.answer("save", {})


class _Handler(RequestHandler):
    def initialize(self, server: _Server) -> None:
        self.server = server

    def set_default_headers(self) -> None:
        for name, value in (
            ("Referrer-Policy", "no-referrer"),
            ("X-Content-Type-Options", "nosniff"),
            ("Cache-Control", "no-store"),
        ):
            self.set_header(name, value)

    def prepare(self) -> None:
        """The port is not checked, since SSH can forward from any."""
        host = self.request.headers.get("Host", "")
        origin = self.request.headers.get("Origin", f"http://{host}")
        if urlsplit(f"//{host}").hostname not in _LOCAL_NAMES or origin != f"http://{host}":
            raise HTTPError(403)
        if not any(
            secrets.compare_digest(self.path_args[0].encode(), token.encode()) for token in self.tokens() if token
        ):
            raise HTTPError(403)

    def tokens(self) -> list[str]:
        return [self.server.token]

    async def reply(self, pool: ThreadPoolExecutor, content_type: str, make: Callable[[], str | bytes]) -> None:
        self.server.last_request = time.monotonic()
        try:
            body = await asyncio.get_running_loop().run_in_executor(pool, make)
        except InputError as error:
            self.set_status(409)
            content_type, body = (
                "application/json",
                json.dumps({"error": str(error), "moved": isinstance(error, ImagesMissingError)}),
            )
        self.set_header("Content-Type", content_type)
        await self.finish(body.encode(errors="replace") if isinstance(body, str) else body)


class _Launch(_Handler):
    """Other users can read a browser's command line, so the address that it is started with works only once."""

    def tokens(self) -> list[str]:
        return [self.server.launch_token]

    def get(self, token: str) -> None:
        self.server.launch_token = ""
        self.redirect(f"/{self.server.token}/")


class _Files(_Handler):
    async def get(self, token: str, name: str) -> None:
        server, package = self.server, str(__package__)
        session = server.session

        def script() -> str:
            own = (template_text(package, name) for name in _SCRIPTS)
            return "\n".join([template_text("paracount.reporting", "parts.js"), *own])

        def style() -> str:
            return template_text("paracount.reporting", "report.css") + template_text(package, "review.css")

        pool, content_type, make = {
            "": (server.readers, "text/html", (files(package) / "templates/review.html").read_bytes),
            "review.js": (server.readers, "text/javascript", script),
            "review.css": (server.readers, "text/css", style),
            "plotly.js": (server.readers, "text/javascript", plotly_script),
            "report": (server.in_turn, "text/html", lambda: session.answer("report_page", {})),
            "model.npz": (server.in_turn, "application/octet-stream", lambda: session.answer("taught_model", {})),
        }[name]
        if name != "report":  # It has a policy of its own, and is shown in a frame.
            self.set_header("Content-Security-Policy", _POLICY)
        await self.reply(pool, content_type + "; charset=utf-8" * content_type.startswith("text"), make)


class _Pixels(_Handler):
    async def get(self, token: str, kind: str) -> None:
        session, key = (
            self.server.session,
            (self.get_argument("plate", strip=False), self.get_argument("field", strip=False)),
        )

        def numbers(name: str, count: int | None = None) -> list[float]:
            try:
                values = [float(json.loads(text)) for text in self.get_argument(name, "").split(",") if text]
            except (ValueError, TypeError):
                raise HTTPError(400) from None
            if count not in (None, len(values)) or not all(abs(value) < 2**31 for value in values):
                raise HTTPError(400)
            return values

        def make() -> str | bytes:
            row, pictures = session.ledger.counted_row(key), session.pictures
            if kind == "channels":
                return json.dumps(pictures.captions(row))
            if kind == "crop":
                return pictures.crop(row, *numbers("at", 2))
            level, top, left = map(int, numbers("at", 3))
            return pictures.tile(
                row, min(max(level, 0), _COARSEST_LEVEL), top, left, numbers("gains", len(pictures.captions(row)))
            )

        self.set_header("Cache-Control", "no-store" if kind == "channels" else "private, max-age=600")
        await self.reply(self.server.readers, "application/json" if kind == "channels" else "image/png", make)


class _Requests(_Handler):
    async def post(self, token: str, request: str) -> None:
        try:
            members = dict(json.loads(self.request.body))
        except (ValueError, TypeError):
            raise HTTPError(400) from None
        answer = self.server.session.answer
        await self.reply(self.server.in_turn, "application/json", lambda: json.dumps(answer(request, members)))


async def _serve(
    server: _Server, port: int, browser: bool, on_ready: Callable[[str], Any], stop: threading.Event
) -> None:
    routes: list[Any] = [
        (r"/([^/]*)/open", _Launch),
        (r"/([^/]*)/(|review\.js|review\.css|plotly\.js|report|model\.npz)", _Files),
        (r"/([^/]*)/(channels|tile|crop)", _Pixels),
        (rf"/([^/]*)/({'|'.join(Session.REQUESTS)})", _Requests),
    ]
    try:
        sockets = bind_sockets(port, _LOOPBACK)
    except (OSError, OverflowError) as error:
        raise InputError(f"port {port} cannot be used ({error}). Choose another with --port") from error
    # Tornado's log of requests would print the token.
    routes = [(*route, {"server": server}) for route in routes]
    application = Application(routes, log_function=lambda handler: None)
    http = HTTPServer(application, max_body_size=_LARGEST_REQUEST_BYTES)
    http.add_sockets(sockets)
    address = f"http://{_LOOPBACK}:{sockets[0].getsockname()[1]}"
    server.readers.submit(server.session.pictures.find)
    on_ready(f"{address}/{server.token}/")
    if browser:
        server.readers.submit(webbrowser.open, f"{address}/{server.launch_token}/open")
    try:
        while not stop.is_set():
            await asyncio.sleep(0.1)
            if time.monotonic() - server.last_request > _SAVE_AFTER_IDLE_SECONDS:
                server.last_request = time.monotonic()
                server.in_turn.submit(server.save_if_needed)
    finally:
        http.stop()
        await http.close_all_connections()


def serve(session: Session, port: int, *, browser: bool, on_ready: Callable[[str], Any], stop: threading.Event) -> None:
    """Until `stop` is set or the user interrupts. The tables are then brought up to date."""
    server = _Server(session)
    with ThreadPoolExecutor(1) as pool, suppress(KeyboardInterrupt):
        # In a thread of its own, since a notebook already runs an event loop in this one.
        serving = pool.submit(asyncio.run, _serve(server, port, browser, on_ready, stop))
        try:
            serving.result()
        finally:
            stop.set()
    server.readers.shutdown(wait=False, cancel_futures=True)
    with server.in_turn:
        server.in_turn.submit(server.save_if_needed).result()

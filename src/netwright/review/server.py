"""`netwright ocr review`: the server of the page, on loopback only."""

import secrets
import socket
import sqlite3
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from netwright.diagnostics.findings import Finding, Pathish, failure, missing_extra
from netwright.pages.cutting import LineCutter
from netwright.pages.line_folder import CACHE_FOLDER, locked_journal
from netwright.review.session import Session

HOST = "127.0.0.1"
# A request lets go of the interpreter at each of its many system calls. With the usual 5 ms it would wait for the
# indexer every time.
_SWITCH_SECONDS = 0.0002


@dataclass(frozen=True)
class Review:
    """`url` has the token in it."""

    url: str
    findings: tuple[Finding, ...]


@contextmanager
def review(
    folder: Pathish,
    *,
    model: Pathish | None = None,
    port: int = 0,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
) -> Iterator[Review]:
    """Serves the page until the block ends. A run that is under way then stops with a checkpoint."""
    if not find_spec("flask"):
        raise missing_extra("review", "`ocr review`")
    path = Path(folder)
    if not path.is_dir():
        message = "is not a folder" if path.exists() else "does not exist"
        raise failure(path, None, message, "Name a folder of scans, or of line images.")
    cutter = None if model is None else LineCutter(model, device, threads)
    with ExitStack() as stack:
        listening = stack.enter_context(_listening(port))
        journal = stack.enter_context(locked_journal(path))
        try:
            session = stack.enter_context(closing(Session(journal, cutter, seed, device, threads)))
        except sqlite3.Error as problem:
            advice = "Free some space, or copy the folder to a local disk."
            raise failure(path / CACHE_FOLDER, None, f"cannot hold the index: {problem}", advice) from None
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        token = secrets.token_urlsafe(24)
        stack.enter_context(_serving(session, token, listening))
        session.start()
        yield Review(
            f"http://{HOST}:{listening.getsockname()[1]}/?token={token}", tuple(cutter.findings if cutter else ())
        )


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as problem:
        reason = str(getattr(problem, "strerror", None) or problem).partition(" (")[0].lower()
        advice = "Give another --port, or leave it out to get a free one."
        raise failure(None, None, f"port {port} cannot be used: {reason}", advice) from None


@contextmanager
def _serving(session: Session, token: str, listening: socket.socket) -> Iterator[None]:
    from werkzeug.serving import WSGIRequestHandler, make_server

    from netwright.review.routes import create_app

    class Quiet(WSGIRequestHandler):
        disable_nagle_algorithm = True

        def log(self, *_: Any) -> None:
            """The addresses have the token in them."""

    app = create_app(session, token)
    server = make_server(HOST, 0, app, threaded=True, request_handler=Quiet, fd=listening.fileno())
    thread = threading.Thread(target=server.serve_forever, args=(0.1,), name="review server", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.shutdown()
        thread.join()

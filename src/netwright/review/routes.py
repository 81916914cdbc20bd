"""The page's HTTP interface. It is private: only the scripts in static/ rely on it."""

import re
import secrets
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, Response, abort, jsonify, request, send_file, send_from_directory
from werkzeug.exceptions import HTTPException

from netwright.diagnostics.findings import NetwrightError
from netwright.imaging.decoding import encode_png, read_image
from netwright.ocr.data.journal import STATUSES
from netwright.pages.line_folder import preview_path
from netwright.review.folder import Conflict
from netwright.review.index import Row
from netwright.review.session import Session

_STATIC = Path(__file__).with_name("static")
# Windows takes these from its registry, where other programs change them.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MAX_REQUEST_BYTES = 1 << 18
_MOST_LINES = 50
_COLUMN = 4  # widths in the height of an image that is surely not a single character
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LINE = "<int(max=9007199254740991):line>"


def create_app(session: Session, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    _guard(app, token)
    _explain_errors(app, session)
    _serve_files(app, session)
    _serve_lines(app, session)
    _serve_status(app, session)
    return app


def _guard(app: Flask, token: str) -> None:
    @app.before_request
    def check_sender() -> None:
        # Any port will do, so that a tunnel works. Another name would be a site that has pointed itself at loopback.
        host = request.headers.get("Host", "")
        if not re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", host):
            abort(403, "This server answers only to 127.0.0.1 and localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "This server answers only to its own page.")
        given = request.args.get("token", "").encode(errors="replace")
        if request.endpoint != "asset" and not secrets.compare_digest(given, token.encode()):
            abort(403, "Open the whole address that `netwright ocr review` printed. It changes with each start.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _explain_errors(app: Flask, session: Session) -> None:
    @app.errorhandler(HTTPException)
    def refused(problem: HTTPException) -> Response:
        return Response(f"{problem.description}\n", problem.code, mimetype="text/plain")

    @app.errorhandler(NetwrightError)
    def failed(problem: NetwrightError) -> Response:
        return Response(f"{problem}\n".encode(errors="backslashreplace"), 422, mimetype="text/plain")

    @app.errorhandler(sqlite3.Error)
    def lost_index(problem: sqlite3.Error) -> Response:
        message = (
            f"The folder's index cannot be used: {problem}. Free some space if the disk is full, and start again.\n"
        )
        return Response(message, 503, mimetype="text/plain")

    @app.errorhandler(Conflict)
    def conflict(problem: Conflict) -> tuple[Response, int]:
        return jsonify(session.described(problem.row)), 409


def _serve_files(app: Flask, session: Session) -> None:
    folder = session.folder

    def existing(path: Path | None) -> Path:
        return path.absolute() if path and path.is_file() else abort(404, "That file is no longer there.")

    @app.get("/")
    def page() -> Response:
        return send_from_directory(_STATIC, "index.html", mimetype="text/html")

    @app.get("/static/<name>")
    def asset(name: str) -> Response:
        """The program's own code, which is the same for everybody and so needs no token."""
        return send_from_directory(_STATIC, name, mimetype=_MEDIA_TYPES.get(Path(name).suffix) or abort(404))

    @app.get(f"/lines/{_LINE}/image")
    def line_image(line: int) -> Response:
        # Encoded anew, since browsers show no TIFF, and so that nothing but pixels is ever served.
        pixels = read_image(folder.file(_found(folder.line(line)).image))
        if (
            pixels.shape[0] > _COLUMN * pixels.shape[1]
        ):  # Upright it would be too small to read, and not above its text.
            pixels = np.ascontiguousarray(np.rot90(pixels))
        return Response(encode_png(pixels), mimetype="image/png")

    @app.get(f"/lines/{_LINE}/page")
    def page_image(line: int) -> Response:
        digest = folder.journal.lines.get(_found(folder.line(line)).name, {}).get("page", "")
        preview = folder.file(preview_path(Path(), digest)) if digest.isalnum() else None
        return send_file(existing(preview), mimetype="image/jpeg")

    @app.get("/models/<name>")
    def model(name: str) -> Response:
        return send_file(existing(session.runs.model_file(name)), "application/octet-stream", as_attachment=True)


def _serve_lines(app: Flask, session: Session) -> None:
    folder = session.folder

    @app.get("/lines")
    def lines() -> Response:
        """The next ones in the queue but for those `shown`, or those with a `status` that come `after` an id."""
        count = min(_number(request.args.get("count", "10")), _MOST_LINES)
        status: Any = request.args.get("status")
        if status in STATUSES:
            rows = folder.lines_with(status, _number(request.args.get("after", "0")), count)
        else:
            rows = folder.next_lines([_number(line) for line in request.args.getlist("shown")[:_MOST_LINES]], count)
        return jsonify([session.described(row) for row in rows])

    @app.put(f"/lines/{_LINE}")
    def save(line: int) -> Response:
        match request.get_json():
            case {"version": str(version), "status": status, "text": str() | None as text} if status in STATUSES:
                return jsonify(session.described(_found(folder.save(line, version, status, text))))
        return abort(400, "Give the line's version, status and text.")

    @app.post("/accept-transcriptions")
    def accept_transcriptions() -> Response:
        return jsonify(folder.accept_transcriptions())


def _serve_status(app: Flask, session: Session) -> None:
    @app.get("/status")
    def status() -> Response:
        session.hear_from(request.args.get("tab", ""))
        return jsonify(session.status())

    @app.post("/leave")
    def leave() -> Response:
        session.hear_from(request.args.get("tab", ""), is_leaving=True)
        return jsonify(None)

    @app.post("/train")
    def train() -> Response:
        session.hear_from(request.args.get("tab", ""))
        session.runs.start()
        return jsonify(session.status())

    @app.post("/stop")
    def stop() -> Response:
        session.runs.stop()
        return jsonify(session.status())


def _found(row: Row | None) -> Row:
    return row or abort(404, "That line is no longer there.")


def _number(text: str) -> int:
    return int(text) if re.fullmatch(r"[0-9]{1,15}", text) else abort(400, "A number was expected.")

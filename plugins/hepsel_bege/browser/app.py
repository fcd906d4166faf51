"""The page and its requests. None of them names a file, and each must carry the token."""

import importlib.util
import secrets
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flask import Flask, Response, g, render_template, request, send_file
from pydantic import BaseModel, Field, ValidationError

from hepsel import HepselError, Result

from .overview import Axes, overview
from .run import Run, SelectionExpired
from .selection import Query, filtered

MAX_UPLOAD_BYTES = 65 << 20
_MAX_ROWS = 256
_MAX_INTEGER = 2**53
_POLICY = (
    "default-src 'none'; script-src 'self' 'nonce-{nonce}'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_FORBIDDEN = "Open the whole address that `hepsel label` printed. Its token changes at each launch."


class _Overview(BaseModel):
    query: Query
    axes: Axes


class _Page(BaseModel):
    selection: int
    start: int = Field(ge=0)
    count: int = Field(ge=1, le=_MAX_ROWS)


class _Rows(BaseModel):
    rows: list[int] = Field(max_length=_MAX_ROWS)


class _Labelling(BaseModel):
    selection: int
    rows: list[int] | None = Field(max_length=_MAX_ROWS)
    """None stands for the whole selection."""
    label: str
    kind: str = ""


class _Revision(BaseModel):
    revision: int = Field(ge=0, le=_MAX_INTEGER)


def create_app(result: Result, token: str, places: Sequence[Path] = ()) -> Flask:
    """The WSGI application for one output folder."""
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_UPLOAD_BYTES
    run = Run(result, places)
    _guard(app, token)
    _serve_page(app, token)
    _serve_events(app, run)
    _serve_labels(app, run)
    return app


def _guard(app: Flask, token: str) -> None:
    # No cookie stands in for the token: browsers send cookies to every port of a host, and so to
    # the servers of a login node's other users.
    @app.before_request
    def check_token() -> Response | None:
        g.nonce = secrets.token_urlsafe(16)
        if secrets.compare_digest(request.args.get("token", "").encode(), token.encode()):
            return None
        return Response(_FORBIDDEN, 403, mimetype="text/plain")

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = _POLICY.format(nonce=g.nonce)
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    @app.errorhandler(HepselError)
    def refuse(error: HepselError) -> Any:
        return {"error": str(error)}, 410 if isinstance(error, SelectionExpired) else 400

    @app.errorhandler(ValidationError)
    def refuse_malformed(error: ValidationError) -> Any:
        first = error.errors()[0]
        return {"error": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 400


def _serve_page(app: Flask, token: str) -> None:
    @app.get("/")
    def page() -> str:
        scripts = sorted(Path(str(app.static_folder)).glob("*.js"))
        modules = {path.stem: f"./static/{path.name}?token={token}" for path in scripts}
        return render_template("index.html", token=token, nonce=g.nonce, modules=modules)

    @app.get("/plotly.js")
    def plotly() -> Response:
        package = importlib.util.find_spec("plotly")
        assert package and package.origin
        return send_file(Path(package.origin).parent / "package_data" / "plotly.min.js")


def _serve_events(app: Flask, run: Run) -> None:
    @app.post("/api/run")
    def description() -> Any:
        return run.description()

    @app.post("/api/overview")
    def plots() -> Any:
        asked = _Overview.model_validate_json(request.get_data())
        kept = filtered(run.events, run.marks, asked.query)
        passed = run.events.verdicts(asked.query.strategy)
        return overview(run.events, kept, passed, asked.query.column, asked.axes)

    @app.post("/api/select")
    def selection() -> Any:
        query = Query.model_validate_json(request.get_data())
        number, rows = run.select(query)
        start = 0
        if query.view == "random" and len(rows):
            done = [row for row, label in run.marks.changes(0)[1] if label.random and label.label]
            start = int(np.argmin(np.isin(rows, done)))
        return {"selection": number, "count": len(rows), "start": start}

    @app.post("/api/rows")
    def rows() -> Any:
        page = _Page.model_validate_json(request.get_data())
        return run.selection(page.selection)[1][page.start : page.start + page.count].tolist()

    @app.post("/api/events")
    def details() -> Any:
        return run.details(_Rows.model_validate_json(request.get_data()).rows)


def _serve_labels(app: Flask, run: Run) -> None:
    store = run.marks.store

    @app.post("/api/labels")
    def changes() -> Any:
        revision, changed = run.marks.changes(
            _Revision.model_validate_json(request.get_data()).revision
        )
        return {
            "revision": revision,
            "changes": [[row, mark.label, mark.kind, mark.random] for row, mark in changed],
        }

    @app.post("/api/label")
    def label() -> Any:
        asked = _Labelling.model_validate_json(request.get_data())
        query, selected = run.selection(asked.selection)
        rows = selected if asked.rows is None else run.events.checked(asked.rows)
        if rows is not selected and not all(row in selected for row in rows.tolist()):
            raise HepselError("These events are not in the selection. Select again.")
        return {"revision": run.marks.give(rows, asked.label, asked.kind, query.view == "random")}

    @app.post("/api/undo")
    def undo() -> Any:
        store.undo(_Revision.model_validate_json(request.get_data()).revision)
        return {}

    @app.get("/api/labels.csv")
    def export() -> Response:
        with tempfile.TemporaryDirectory() as folder:
            store.export_csv(Path(folder, "labels.csv"))
            content = Path(folder, "labels.csv").read_bytes()
        attachment = {"Content-Disposition": "attachment; filename=labels.csv"}
        return Response(content, headers=attachment, mimetype="text/csv")

    @app.post("/api/import")
    def upload() -> Any:
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            file.write(request.get_data())
            file.flush()
            try:
                count, action = store.import_from(file.name, run.events.inputs)
            except HepselError as error:
                raise HepselError(str(error).replace(file.name, "The file")) from None
        return {"revision": action, "count": count}

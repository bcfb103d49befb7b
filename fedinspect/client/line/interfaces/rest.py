"""The REST interface. The station pages use it too."""

import asyncio
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Discriminator, Tag
from starlette import datastructures
from starlette.responses import JSONResponse, StreamingResponse

from fedinspect import __version__
from fedinspect.client.line import drift
from fedinspect.client.line.history import audit, labels, verdicts
from fedinspect.client.line.history.labels import Label, Receipt
from fedinspect.client.line.history.verdicts import MAX_ID, Record
from fedinspect.client.line.history.views import view_of
from fedinspect.client.line.home import NotFoundError
from fedinspect.client.line.interfaces.door import refusal, replaying
from fedinspect.client.line.interfaces.schemas import PART_BODY, Refusal, StationStatus, StoredVerdict
from fedinspect.client.line.station import (
    MAX_INPUT_BYTES,
    MAX_ROW_BYTES,
    OverloadedError,
    Part,
    UnavailableError,
)
from fedinspect.client.line.stations import Line
from fedinspect.client.line.status import station_status
from fedinspect.client.line.updates import approval
from fedinspect.errors import UserError
from fedinspect.federation.documents import RefusedError
from fedinspect.shared_models.inspection import Verdict
from fedinspect.web.request_bodies import read_body

PARTS_AT_ONCE = 128
"""Over all stations, counting those still being uploaded."""

By = Annotated[str | None, Query(max_length=200, description="Who asks; needed where there are no accounts")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Id = Annotated[int, Query(ge=0, le=MAX_ID)]
OneOrMore = Annotated[
    Annotated[list[Label], Tag("labels")] | Annotated[Label, Tag("label")],
    Discriminator(lambda given: "labels" if isinstance(given, list) else "label"),
]


def _who(request: Request, by: By = None) -> str | None:
    return " via ".join(dict.fromkeys(filter(None, (by and by.strip(), request.scope["account"])))) or None


def _someone(who: Annotated[str | None, Depends(_who)]) -> str:
    if not who:
        raise UserError("Say who you are, with ?by=NAME. The history keeps it.")
    return who


Who = Annotated[str | None, Depends(_who)]
Someone = Annotated[str, Depends(_someone)]


async def _refuse(_request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return refusal(415, "Send the body with the header 'Content-Type: application/json'.")
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:10])
        return refusal(422, "; ".join(faults))
    if isinstance(error, UnavailableError | sqlite3.OperationalError | OSError):
        return JSONResponse({"verdict": "error", "detail": str(error)}, 503, {"retry-after": "1"})
    too_large = isinstance(error, RefusedError) and error.refusal == "too-large"
    return refusal(404 if isinstance(error, NotFoundError) else 413 if too_large else 400, str(error))


def rest_app(line: Line) -> FastAPI:
    handled = (UserError, RequestValidationError, sqlite3.OperationalError, OSError)
    app = FastAPI(
        title="fedinspect line",
        version=__version__,
        docs_url=None,  # its page loads scripts from outside
        redoc_url=None,
        # Only so that the document says it; the door does the checking.
        dependencies=[Depends(HTTPBearer(auto_error=False))] * line.settings.is_secured,
        exception_handlers=dict.fromkeys(handled, _refuse),
        responses={"default": {"model": Refusal, "description": "Refused; 503 means: send it again"}},
        generate_unique_id_function=lambda route: route.name,
    )
    for add_routes in (_inspecting, _history, _labelling, _releases, _watching):
        add_routes(app.router, line)
    return app


def _id_in_row(body: bytes) -> str:
    with suppress(ValueError, RecursionError):
        if body.lstrip()[:1] == b"{" and len(body) <= MAX_ROW_BYTES:
            return str(json.loads(body).get("part_id") or "")
    return ""


async def _part_in(request: Request, part_id: str) -> Part:
    body = await read_body(request, MAX_INPUT_BYTES)
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return Part(body, part_id or _id_in_row(body), "rest")
    async with Request(request.scope, replaying(body, request.receive)).form(max_files=1) as form:
        for file in form.values():
            if isinstance(file, datastructures.UploadFile):
                named = part_id or str(form.get("part_id", "")) or PureWindowsPath(file.filename or "").stem
                return Part(await file.read(), named, "rest")
    raise UserError("The form holds no file.")


def _inspecting(routes: APIRouter, line: Line) -> None:
    waiters, in_hand = ThreadPoolExecutor(PARTS_AT_ONCE, "rest"), 0

    async def answer(request: Request, name: str | None, part_id: str) -> Response:
        nonlocal in_hand
        station = line.station(name)
        station.require_room()  # before the upload
        if in_hand >= PARTS_AT_ONCE:
            raise OverloadedError("The line is overloaded. Send the part again in a moment.")
        in_hand += 1
        try:
            part = await _part_in(request, part_id)
            record = await asyncio.get_running_loop().run_in_executor(waiters, station.inspect, part)
        finally:
            in_hand -= 1
        return Response(json.dumps(record), media_type="application/json")

    @routes.post("/v1/inspect", response_model=StoredVerdict, openapi_extra=PART_BODY)
    async def inspect(request: Request, part_id: str = "") -> Response:
        """Judge a part at the line's only station."""
        return await answer(request, None, part_id)

    @routes.post("/v1/stations/{station}/inspect", response_model=StoredVerdict, openapi_extra=PART_BODY)
    async def inspect_at_station(request: Request, station: str, part_id: str = "") -> Response:
        """Judge a part. One that cannot be read, or is not judged in time, gets the verdict `error`."""
        return await answer(request, station, part_id)


def _history(routes: APIRouter, line: Line) -> None:
    @routes.get("/v1/verdicts", response_model=list[StoredVerdict])
    def list_verdicts(
        station: str = "",
        part_id: str = "",
        verdict: Verdict | None = None,
        before: Id = 0,
        limit: Limit = 50,
    ) -> list[Record]:
        """The newest first; `before` takes the last id of the page before."""
        found = verdicts.search(
            line.home, station=station, part_id=part_id, verdict=verdict, before=before, limit=limit
        )
        return [verdicts.public(row) for row in found]

    @routes.get("/v1/verdicts/{number}", response_model=StoredVerdict)
    def get_verdict(number: int) -> Record:
        return verdicts.public(verdicts.stored(line.home, number))

    @routes.get("/v1/verdicts/{number}/picture", response_class=Response)
    def get_picture(
        number: int,
        view: Literal["original", "plain", "marked"] = "original",
        side: Annotated[int, Query(ge=64, le=4096)] = 1600,
    ) -> Response:
        """The file as it came, or a JPEG that fits `side`, with or without the findings."""
        row = verdicts.stored(line.home, number)
        station = line.stations.get(row["station"])
        content = view_of(line.home, row, view, side, station.inspector if station else None)
        kind = "application/octet-stream" if view == "original" else "image/jpeg"
        headers = {"cache-control": "private, max-age=300", "x-content-type-options": "nosniff"}
        return Response(content, headers=headers, media_type=kind)

    @routes.get("/v1/audit", response_class=StreamingResponse)
    def export_history(
        format: audit.Format = "csv", since: datetime | None = None, until: datetime | None = None
    ) -> Response:
        """Every verdict, label, setting, approval and alarm."""
        return StreamingResponse(
            audit.exported(audit.history(line.home, since, until), format),
            media_type="text/csv" if format == "csv" else "application/jsonl",
            headers={"content-disposition": f'attachment; filename="line-history.{format}"'},
        )


def _labelling(routes: APIRouter, line: Line) -> None:
    refused: dict[int | str, dict[str, Any]] = {
        422: {"model": Receipt, "description": "Some were not stored"}
    }

    def learnt(receipt: Receipt, response: Response) -> Receipt:
        line.follow()
        response.status_code = 422 if receipt.problems else 200
        return receipt

    @routes.get("/v1/lab", response_model=list[StoredVerdict])
    def lab_queue(station: str = "", after: Id = 0, limit: Limit = 50) -> list[Record]:
        """The parts that await a result, the longest waiting first."""
        return [
            verdicts.public(row)
            for row in verdicts.lab_queue(line.home, station=station, after=after, limit=limit)
        ]

    @routes.post("/v1/labels", responses=refused)
    def add_labels(given: Annotated[OneOrMore, Body()], who: Who, response: Response) -> Receipt:
        """Store results, in any order. Those that fit a part are stored even if others do not."""
        placed = (
            [(f"Label {at}: ", one) for at, one in enumerate(given, 1)]
            if isinstance(given, list)
            else [("", given)]
        )
        return learnt(labels.add_labels(line.home, placed, who), response)

    @routes.post("/v1/labels/file", responses=refused)
    def import_labels(file: UploadFile, who: Who, response: Response) -> Receipt:
        """Store a CSV, Excel or Parquet table with the columns `part_id` and `result`, as a form's `file`."""
        name = Path(PureWindowsPath(file.filename or "results.csv").name)
        return learnt(labels.import_labels(line.home, name, who, file.file.read()), response)


def _releases(routes: APIRouter, line: Line) -> None:
    def followed(station: str) -> dict[str, Any]:
        line.follow()
        return station_status(line.home, station)

    @routes.get("/v1/stations", response_model=list[StationStatus])
    def list_stations() -> list[dict[str, Any]]:
        return [station_status(line.home, name) for name in line.stations]

    @routes.post("/v1/stations/{station}/approve", response_model=StationStatus)
    def approve(station: str, who: Someone, release: str | None = None) -> dict[str, Any]:
        """Swap in the candidate. With `release`, only if that is still the candidate."""
        approval.approve(line.home, station, who, release)
        return followed(station)

    @routes.post("/v1/stations/{station}/rollback", response_model=StationStatus)
    def roll_back(station: str, who: Someone) -> dict[str, Any]:
        approval.roll_back(line.home, station, who)
        return followed(station)

    @routes.post("/v1/stations/{station}/accept-drift", response_model=StationStatus)
    def accept_drift(station: str, who: Someone) -> dict[str, Any]:
        """End the drift alarm, and take the next parts as the new normal."""
        drift.accept_drift(line.home, station, who)
        line.look_for_drift()
        return followed(station)


def _watching(routes: APIRouter, line: Line) -> None:
    @routes.get("/health", openapi_extra={"security": [{}]})
    async def health() -> JSONResponse:
        """503 while a station lacks its release or its source, or verdicts cannot be kept."""
        now = line.health()
        return JSONResponse(now, 200 if now["healthy"] else 503)

    @routes.get("/v1/alarms")
    async def list_alarms() -> list[dict[str, Any]]:
        return line.alarms.standing()

    @routes.get("/metrics", response_class=Response)
    def metrics() -> Response:
        return Response(line.plumbing.meters.text(line.status()), media_type=CONTENT_TYPE_LATEST)

"""Checks and reports over REST."""

from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Form, Query, Request, Response, UploadFile
from starlette import datastructures
from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from fedinspect.client.line.conformity import checks, reports
from fedinspect.client.line.conformity.desk import Desk
from fedinspect.client.line.conformity.pages import add_pages
from fedinspect.client.line.conformity.reports import Report
from fedinspect.client.line.history import audit
from fedinspect.client.line.history.verdicts import Record
from fedinspect.client.line.home import LineHome, NotFoundError
from fedinspect.client.line.interfaces.door import replaying
from fedinspect.client.line.interfaces.rest import Id, Limit, Someone, answers
from fedinspect.client.line.pages.routes import StationPages
from fedinspect.client.line.settings import MAX_VIEWS
from fedinspect.client.line.station import MAX_INPUT_BYTES
from fedinspect.datasets.images import encode
from fedinspect.errors import UserError
from fedinspect.usecase import name_key
from fedinspect.web.request_bodies import read_body

_VIEWS_BODY = {
    "requestBody": {
        "required": True,
        "description": "A file for each view, in a field of the view's name or, called like it, in 'views'",
        "content": {"multipart/form-data": {"schema": {"type": "object"}}},
    }
}


def add_conformity(app: FastAPI, home: LineHome, desk: Desk, pages: StationPages) -> None:
    routes, shown = APIRouter(), APIRouter(include_in_schema=False)
    _checking(routes, home, desk)
    _reporting(routes, home)
    add_pages(shown, home, desk, pages)
    app.include_router(routes)
    app.include_router(shown)


async def _views_in(request: Request) -> tuple[dict[str, bytes], str]:
    body, views = await read_body(request, MAX_INPUT_BYTES), {}
    async with Request(request.scope, replaying(body, request.receive)).form(max_files=MAX_VIEWS) as form:
        for field, file in form.multi_items():
            if isinstance(file, datastructures.UploadFile):
                name = PureWindowsPath(file.filename or "").stem if field == "views" else field
                if name in views or not (0 < len(name) <= 100 and name.isprintable()):
                    raise UserError("Give each view a name of its own, of up to 100 characters.")
                views[name] = await file.read()
        if not views:
            raise UserError("The form holds no file.")
        return views, str(form.get("unit", ""))


def _checking(routes: APIRouter, home: LineHome, desk: Desk) -> None:
    @routes.post("/v1/units/inspect", openapi_extra=_VIEWS_BODY)
    async def check_unit(request: Request, station: str = "", unit: str = "") -> Record:
        """Check a unit against its parts list. Without `unit`, its barcode must be in a view."""
        desk.station(station).require_room()  # before the upload
        views, typed = await _views_in(request)
        return await run_in_threadpool(desk.check, station, views, unit or typed)

    @routes.post("/v1/units/scan")
    def scan_unit(
        station: str = "", unit: Annotated[str, Form()] = "", photo: UploadFile | None = None
    ) -> Record:
        """The latest check of the unit whose barcode is typed or in the photo."""
        return desk.scan(station, unit, photo.file.read() if photo else None)

    @routes.get("/v1/checks")
    def list_checks(station: str = "", unit: str = "", limit: Limit = 50) -> list[Record]:
        return checks.recent_checks(home, station=station, unit=unit, limit=limit)

    @routes.get("/v1/checks/{number}")
    def get_check(number: int) -> Record:
        return checks.stored_check(home, number)

    @routes.get("/v1/checks/{number}/picture", response_class=Response)
    def get_part_picture(number: int, part: str, of: Literal["found", "listed"] = "found") -> Response:
        """The part as it was found, or the gallery's picture of the variant on the list."""
        check, pixels = checks.stored_check(home, number), None
        if finding := next((one for one in check["parts"] if one["part"] == part), None):
            if of == "found":
                pixels = checks.found_picture(home, check, finding)
            elif (
                example := desk.checker(check["station"])
                .gallery.variants(part)
                .get(name_key(finding["listed"] or ""))
            ):
                pixels = example.read()
        if pixels is None:
            raise NotFoundError("There is no such picture.")
        return answers.picture(encode(pixels))


def _reporting(routes: APIRouter, home: LineHome) -> None:
    @routes.post("/v1/checks/{number}/report")
    def submit_report(number: int, report: Report, who: Someone) -> Record:
        """Every part that is not `ok` needs a decision."""
        return reports.submit_report(home, number, report, who)

    @routes.get("/v1/reports")
    def list_reports(search: str = "", verdict: str = "", before: Id = 0, limit: Limit = 50) -> list[Record]:
        return reports.search_reports(home, search, verdict=verdict, before=before, limit=limit)

    @routes.get("/v1/reports/export", response_class=StreamingResponse)
    def export_reports(format: audit.Format = "csv", search: str = "", verdict: str = "") -> Response:
        return answers.export("reports", reports.report_lines(home, search, verdict), format, reports.COLUMNS)

    @routes.get("/v1/reports/{number}/photo", response_class=Response)
    def get_photo(number: int, part: str) -> Response:
        for entry in reports.stored_report(home, number)["entries"]:
            if entry["part"] == part and entry["photo"]:
                return answers.picture((home.folder / entry["photo"]).read_bytes())
        raise NotFoundError("There is no such photo.")

    @routes.get("/v1/faults")
    def list_faults(days: Annotated[float, Query(gt=0)] = 30, limit: Limit = 10) -> list[dict[str, Any]]:
        """The faults that inspectors reported most often."""
        return reports.frequent_faults(home, days, limit)

"""The inspector's pages, which send their work over REST."""

from fastapi import APIRouter, Request, Response

from fedinspect.client.line.conformity import checks, reports
from fedinspect.client.line.conformity.desk import Desk
from fedinspect.client.line.home import LineHome, NotFoundError
from fedinspect.client.line.interfaces.rest import Id
from fedinspect.client.line.pages.routes import StationPages
from fedinspect.errors import UserError
from fedinspect.usecase import name_key

_ON_A_PAGE = 24


def add_pages(routes: APIRouter, home: LineHome, desk: Desk, pages: StationPages) -> None:
    @routes.get("/units")
    def units(request: Request) -> Response:
        recent = checks.recent_checks(home, limit=_ON_A_PAGE)
        reported = {one["id"]: reports.search_reports(home, check=one["id"], limit=1) for one in recent}
        return pages.render(request, "units", stations=desk.names, checks=recent, reported=reported)

    @routes.get("/units/{number}")
    def unit(request: Request, number: int) -> Response:
        try:
            check = checks.stored_check(home, number)
            checker = desk.checker(check["station"])
        except UserError as error:
            return pages.render(request, "missing", 404, message=str(error))
        variants = {
            part["part"]: {key: one.variant for key, one in checker.gallery.variants(part["part"]).items()}
            for part in check["parts"]
        }
        listed = {part["part"] for part in check["parts"]}
        return pages.render(
            request,
            "unit",
            check=check,
            variants=variants,
            pictured=[
                p["part"] for p in check["parts"] if name_key(p["listed"] or "") in variants[p["part"]]
            ],
            others=[name for name in checker.classes if name not in listed],
            earlier=reports.search_reports(home, check=number, limit=1),
            frequent=reports.frequent_faults(home, limit=3),
        )

    @routes.get("/reports")
    def report_list(request: Request, search: str = "", verdict: str = "", before: Id = 0) -> Response:
        found = reports.search_reports(home, search, verdict=verdict, before=before, limit=_ON_A_PAGE)
        return pages.render(
            request,
            "reports",
            reports=found,
            asked={"search": search, "verdict": verdict},
            more=len(found) == _ON_A_PAGE,
            frequent=reports.frequent_faults(home),
        )

    @routes.get("/reports/{number}")
    def report(request: Request, number: int) -> Response:
        try:
            found = reports.stored_report(home, number)
        except NotFoundError as error:
            return pages.render(request, "missing", 404, message=str(error))
        views = checks.view_rows(home, checks.stored_check(home, found["check"]))
        undrawn = {name: row["id"] for name, row in views.items() if row["label"] and not row["boxes"]}
        return pages.render(request, "report", report=found, undrawn=undrawn)
